// The guard and the rejection rule of safety.py.
#pragma once

#include "robot.h"
#include "robot_loops.h"

namespace covey {

constexpr float kCollisionReach = 0.025f, kCollisionDistance = 0.135f, kGuardMargin = 0.005f;
constexpr float kMostTravel = 1.1f * kTick * kTopSpeed;  // of a collision point in one tick, with room to spare

// If no two collision points end a tick this near, neither the guard nor the rule has anything to say about the pair.
constexpr float kClearance = kCollisionDistance + kGuardMargin + kMostTravel;

template <int kFixed>
class Safety {
 public:
  using Poses = typename RobotLoops<kFixed>::template PerRobot<Pose>;

  IntVec too_close{}, outside{}, guarded{};

  explicit Safety(RobotLoops<kFixed> team) : team_(team) {
    team.resize(held_, team.size());
    team.resize(was_, team.size());
    team.resize(will_be_, team.size());
  }

  // Positive in the lanes where every robot is further from the walls than the guard minds.
  FloatVec room(const Poses& poses) const {
    Vector furthest{};
    team_.each_robot(
        [&](int i) { furthest = {max(furthest.x, abs(poses[i].centre.x)), max(furthest.y, abs(poses[i].centre.y))}; });
    return min(kArenaX - kGuardMargin - furthest.x, kArenaY - kGuardMargin - furthest.y);
  }

  IntVec held(int robot) const { return held_[robot]; }

  // Takes back the moves that could break the rule.
  void guard(const Poses& old, Poses& moved, float allowance = 0) {
    const float margin = kGuardMargin + allowance;
    team_.each_robot([&](int i) {
      was_[i] = old[i].ahead(kCollisionReach), will_be_[i] = moved[i].ahead(kCollisionReach);
      const Vector before = old[i].centre, after = moved[i].centre;
      held_[i] = (abs(after.x) > max(abs(before.x), all(kArenaX - margin))) |
                 (abs(after.y) > max(abs(before.y), all(kArenaY - margin)));
    });
    team_.each_pair([&](Link link) {
      const int me = link.me, you = link.you;
      const FloatVec allowed =
          min((was_[me] - was_[you]).squared(), all(square(kCollisionDistance + margin + allowance)));
      const FloatVec both_move = (will_be_[me] - will_be_[you]).squared();
      held_[me] |= min(both_move, (will_be_[me] - was_[you]).squared()) < allowed;
      held_[you] |= min(both_move, (was_[me] - will_be_[you]).squared()) < allowed;
    });
    team_.each_robot([&](int i) {
      const IntVec held = held_[i];
      moved[i] = {where(held, old[i].centre, moved[i].centre), held ? old[i].heading : moved[i].heading,
                  where(held, old[i].forward, moved[i].forward)};
      guarded -= held;
    });
  }

  void count_violations(const Poses& poses) {
    IntVec pairs{}, robots{};
    team_.each_robot([&](int i) {
      will_be_[i] = poses[i].ahead(kCollisionReach);
      robots -= max(abs(poses[i].centre.x) - kArenaX, abs(poses[i].centre.y) - kArenaY) > 0;
    });
    team_.each_robot([&](int i) {
      team_.repeat(i, [&](int j) { pairs -= (will_be_[i] - will_be_[j]).squared() <= square(kCollisionDistance); });
    });
    too_close += pairs;
    outside += robots;
  }

 private:
  const RobotLoops<kFixed> team_;
  typename RobotLoops<kFixed>::template PerRobot<IntVec> held_{};
  typename RobotLoops<kFixed>::template PerRobot<Vector> was_{}, will_be_{};  // collision points
};

}  // namespace covey
