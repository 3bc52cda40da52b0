// The safety filter of solver.py: sweeps over a barrier's constraints, starting from the last tick's multipliers.
#pragma once

#include "barriers.h"
#include "presence.h"
#include "robot_loops.h"

namespace covey {

template <class Barrier, int kFixed>
class Solver {
 public:
  template <class T>
  using PerRobot = typename RobotLoops<kFixed>::template PerRobot<T>;

  Solver(RobotLoops<kFixed> team, const Presence& presence, float allowance)
      : team_(team), presence_(presence), allowance_(allowance) {
    team.resize(robots_, team.size());
    team.resize(pairs_, team.pairs());
    if constexpr (!kFixed) near_.resize(team.pairs());
  }

  // Solves the QP for safe commands. Returns the smallest squared gap between look-ahead points.
  FloatVec filter(const PerRobot<Pose>& poses, PerRobot<Command>& commands, int sweeps,
                  const PerRobot<Nearest>& nearest) {
    solid_gap_ = all(kInfinity);
    team_.each_robot([&](int i) {
      Robot& robot = robots_[i];
      robot.point = poses[i].ahead(Barrier::kReach);
      robot.velocity = {commands[i].speed, Barrier::kReach * commands[i].turn};
      if constexpr (kSolids) {
        const float clearance = Barrier::kReach + kSolidGap + allowance_;
        const FloatVec gap =
            robot.solids.warm_start(nearest[i], robot.point, poses[i].forward, clearance, robot.velocity);
        solid_gap_ = min(solid_gap_, min(gap, nearest[i].others));
      }
      robot.limits.warm_start(poses[i], robot.velocity, allowance_);
    });
    const FloatVec min_gap = warm_start_pairs(poses);
    if (__builtin_expect(any(min_gap < square(kMinOffset)), false)) separate_coincident_pairs(poses);

    while (sweeps--) {
      Sweep sweep;
      each_near_pair([&](PairIndex index) {
        pairs_[index.pair].relax(sweep, robots_[index.i].velocity, robots_[index.j].velocity);
      });
      team_.each_robot([&](int i) {
        if constexpr (kSolids) robots_[i].solids.relax(sweep, robots_[i].velocity);
        robots_[i].limits.relax(sweep, poses[i], robots_[i].velocity);
      });
      if (!sweep.changed()) break;
    }

    team_.each_robot(
        [&](int i) { commands[i] = {robots_[i].velocity.x, robots_[i].velocity.y * (1 / Barrier::kReach)}; });
    return min_gap;
  }

  // A lower bound on the latest tick's distance from any look-ahead point to a solid, if the poses are undisturbed.
  FloatVec solid_gap() const { return solid_gap_; }

 private:
  struct Robot {
    Vector point, velocity;  // of the look-ahead point
    Barrier limits;
    std::conditional_t<kSolids, SolidConstraints, std::nullptr_t> solids;
  };

  // If the team's size is not fixed, this lists the pairs that are near in any lane, and only those are swept.
  FloatVec warm_start_pairs(const PerRobot<Pose>& poses) {
    FloatVec min_gap = all(kInfinity);
    int listed = 0;
    team_.each_pair([&](PairIndex index) {
      Robot &first = robots_[index.i], &second = robots_[index.j];
      Pair& pair = pairs_[index.pair];
      const Vector offset = first.point - second.point;
      const FloatVec squared = presence_.squared_gap(index.i, index.j, offset);
      min_gap = min(min_gap, squared);
      if constexpr (!kFixed) {
        if (!any(squared < square(kCutoff))) return pair.deactivate();
        near_[listed++] = index;
      }
      pair.warm_start<Barrier>(offset, squared, poses[index.i].forward, poses[index.j].forward, first.velocity,
                               second.velocity, allowance_);
    });
    listed_ = listed;
    return min_gap;
  }

  void separate_coincident_pairs(const PerRobot<Pose>& poses) {
    each_near_pair([&](PairIndex index) {
      Robot &first = robots_[index.i], &second = robots_[index.j];
      const IntVec meet = presence_.squared_gap(index.i, index.j, first.point - second.point) < square(kMinOffset);
      pairs_[index.pair].separate(meet, poses[index.i], poses[index.j], index.i < index.j, first.velocity,
                                  second.velocity);
    });
  }

  template <class Visit>
  void each_near_pair(Visit visit) const {
    if constexpr (kFixed) return team_.each_pair(visit);
    for (int k = 0, listed = listed_; k < listed; ++k) visit(near_[k]);
  }

  const RobotLoops<kFixed> team_;
  const Presence& presence_;
  const float allowance_;
  FloatVec solid_gap_;
  PerRobot<Robot> robots_{};
  typename RobotLoops<kFixed>::template PerPair<Pair> pairs_{};
  std::vector<PairIndex> near_;
  int listed_ = 0;
};

}  // namespace covey
