// The safety filter of solver.py: sweeps over a barrier's constraints, starting from the last tick's multipliers.
#pragma once

#include "barriers.h"
#include "robot_loops.h"

namespace covey {

template <class Barrier, int kFixed>
class Solver {
 public:
  template <class T>
  using PerRobot = typename RobotLoops<kFixed>::template PerRobot<T>;

  explicit Solver(RobotLoops<kFixed> team) : team_(team) {
    team.resize(robots_, team.size());
    team.resize(pairs_, team.pairs());
    if constexpr (!kFixed) near_.resize(team.pairs());
  }

  // Makes the commands safe. Returns the least squared gap between the points that the barrier steers.
  FloatVec filter(const PerRobot<Pose>& poses, PerRobot<Command>& commands, int sweeps) {
    team_.each_robot([&](int i) {
      Robot& robot = robots_[i];
      robot.point = poses[i].ahead(Barrier::kReach);
      robot.velocity = {commands[i].speed, Barrier::kReach * commands[i].turn};
      robot.limits.warm_start(poses[i], robot.velocity);
    });
    const FloatVec least_gap = warm_start_pairs(poses);

    while (sweeps--) {
      Sweep sweep;
      each_near_pair(
          [&](Link link) { pairs_[link.pair].relax(sweep, robots_[link.me].velocity, robots_[link.you].velocity); });
      team_.each_robot([&](int i) { robots_[i].limits.relax(sweep, poses[i], robots_[i].velocity); });
      if (!sweep.changed()) break;
    }

    team_.each_robot(
        [&](int i) { commands[i] = {robots_[i].velocity.x, robots_[i].velocity.y * (1 / Barrier::kReach)}; });
    return least_gap;
  }

 private:
  struct Robot {
    Vector point, velocity;  // of the point that the barrier steers
    Barrier limits;
  };

  // A team that is not fixed lists the pairs that are near in any lane, and sweeps only those.
  FloatVec warm_start_pairs(const PerRobot<Pose>& poses) {
    FloatVec least_gap = all(INFINITY);
    int listed = 0;
    team_.each_pair([&](Link link) {
      Robot &me = robots_[link.me], &you = robots_[link.you];
      Pair& pair = pairs_[link.pair];
      const Vector offset = me.point - you.point;
      least_gap = min(least_gap, offset.squared());
      if constexpr (!kFixed) {
        if (!any(offset.squared() < square(kFar))) return pair.release();
        near_[listed++] = link;
      }
      pair.warm_start<Barrier>(offset, poses[link.me].forward, poses[link.you].forward, me.velocity, you.velocity);
    });
    listed_ = listed;
    return least_gap;
  }

  template <class Visit>
  void each_near_pair(Visit visit) const {
    if constexpr (kFixed) return team_.each_pair(visit);
    for (int k = 0, listed = listed_; k < listed; ++k) visit(near_[k]);
  }

  const RobotLoops<kFixed> team_;
  PerRobot<Robot> robots_{};
  typename RobotLoops<kFixed>::template PerPair<Pair> pairs_{};
  std::vector<Link> near_;
  int listed_ = 0;
};

}  // namespace covey
