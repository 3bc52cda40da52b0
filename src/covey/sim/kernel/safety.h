// The guard of guard.py, and the violations of safety.py.
#pragma once

#include "presence.h"
#include "robot_loops.h"
#include "solids.h"

namespace covey {

// If no two collision points end a tick this near, the guard holds no robot and no pair breaks the rule.
constexpr float kClearance = kCollisionDistance + kGuardMargin + kMaxTravel;

template <int kFixed>
class Safety {
 public:
  using Poses = typename RobotLoops<kFixed>::template PerRobot<Pose>;

  IntVec too_close{}, outside{}, guarded{}, touching{};

  Safety(RobotLoops<kFixed> team, const Presence& presence) : team_(team), presence_(presence) {
    team.resize(held_, team.size());
    team.resize(old_points_, team.size());
    team.resize(new_points_, team.size());
  }

  // Positive in the lanes where every robot is further from the walls than the guard's margin.
  FloatVec wall_clearance(const Poses& poses) const {
    Vector furthest{};
    team_.each_robot(
        [&](int i) { furthest = {max(furthest.x, abs(poses[i].centre.x)), max(furthest.y, abs(poses[i].centre.y))}; });
    return min(kArenaX - kGuardMargin - furthest.x, kArenaY - kGuardMargin - furthest.y);
  }

  IntVec held(int robot) const { return held_[robot]; }

  // Undoes the moves that could break the rejection rule.
  void guard(const Poses& old, Poses& moved, float allowance, const Solids& solids) {
    const float margin = kGuardMargin + allowance;
    team_.each_robot([&](int i) {
      old_points_[i] = old[i].ahead(kCollisionReach), new_points_[i] = moved[i].ahead(kCollisionReach);
      const Vector before = old[i].centre, after = moved[i].centre;
      held_[i] = (abs(after.x) > max(abs(before.x), all(kArenaX - margin))) |
                 (abs(after.y) > max(abs(before.y), all(kArenaY - margin)));
      if constexpr (kSolids) held_[i] |= solids.approaches(before, after, kBodyRadius + margin);
    });
    team_.each_pair([&](PairIndex index) {
      const int i = index.i, j = index.j;
      const FloatVec least =
          min((old_points_[i] - old_points_[j]).squared(), all(square(kCollisionDistance + margin + allowance)));
      const FloatVec allowed = presence_.if_both(i, j, least, FloatVec{});
      const FloatVec both_move = (new_points_[i] - new_points_[j]).squared();
      held_[i] |= min(both_move, (new_points_[i] - old_points_[j]).squared()) < allowed;
      held_[j] |= min(both_move, (old_points_[i] - new_points_[j]).squared()) < allowed;
    });
    team_.each_robot([&](int i) {
      const IntVec held = held_[i];
      moved[i] = {where(held, old[i].centre, moved[i].centre), held ? old[i].heading : moved[i].heading,
                  where(held, old[i].forward, moved[i].forward)};
      guarded -= presence_.only(i, held);
    });
  }

  void count_violations(const Poses& poses, const Solids& solids) {
    IntVec pairs{}, robots{};
    team_.each_robot([&](int i) {
      new_points_[i] = poses[i].ahead(kCollisionReach);
      robots -= presence_.only(i, max(abs(poses[i].centre.x) - kArenaX, abs(poses[i].centre.y) - kArenaY) > 0);
      if constexpr (kSolids) touching -= presence_.only(i, solids.touches(poses[i].centre));
    });
    team_.each_robot([&](int i) {
      team_.repeat(i, [&](int j) {
        pairs -= presence_.squared_gap(i, j, new_points_[i] - new_points_[j]) <= square(kCollisionDistance);
      });
    });
    too_close += pairs;
    outside += robots;
  }

 private:
  const RobotLoops<kFixed> team_;
  const Presence& presence_;
  typename RobotLoops<kFixed>::template PerRobot<IntVec> held_{};
  typename RobotLoops<kFixed>::template PerRobot<Vector> old_points_{}, new_points_{};  // collision points
};

}  // namespace covey
