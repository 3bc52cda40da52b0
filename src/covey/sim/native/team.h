// One decision for a block of kLanes environments: the ticks of world.py, and the guard and counts of safety.py.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <vector>

#include "barriers.h"

namespace covey {

constexpr float kCollisionReach = 0.025f, kCollisionDistance = 0.135f, kGuardMargin = 0.005f;

struct Job {
  int64_t envs;
  int robots, ticks, sweeps;
  Controller controller;
  bool held;
  const float *poses, *goals;  // [envs, robots, 3]
  float *final_poses, *path;   // path: [envs, ticks, robots, 3], or null
  int32_t* counts;             // [envs, 3]
};

struct NoBarrier {
  static constexpr float kReach = 0;
};

// kFixed is the size of the team if it is known when compiling, or 0. A small team's loops then unroll, and its solver
// runs in registers.
template <class Barrier, int kFixed>
class Team {
 public:
  Team(const Job& job, int64_t first_env)
      : job_(job), first_env_(first_env), used_lanes_(std::min<int64_t>(kLanes, job.envs - first_env)) {
    if constexpr (!kFixed) {
      robots_.resize(size());
      if constexpr (kFiltered) pairs_.resize(size() * (size() - 1) / 2), near_.resize(pairs_.size());
    }
    for (int i = 0; i < size(); ++i) robots_[i].pose = load(job.poses, i), robots_[i].goal = load(job.goals, i);
  }

  INLINE void run() {
    for (int tick = 0; tick < job_.ticks; ++tick) {
      if (!job_.held || tick == 0) choose_commands(job_.held ? job_.sweeps * job_.ticks : job_.sweeps);
      advance();
      // Before rounding lets `forward` drift from the heading.
      if (tick % 32 == 31)
        each_robot([](Robot& robot) LAMBDA { robot.pose = Pose::at(robot.pose.centre, robot.pose.heading); });
      if (job_.path) store(job_.path + tick * size() * 3, int64_t{job_.ticks} * size() * 3);
    }
    store(job_.final_poses, size() * 3);
    for (int lane = 0; lane < used_lanes_; ++lane) {
      int32_t* counts = job_.counts + 3 * (first_env_ + lane);
      counts[0] = too_close_[lane], counts[1] = outside_[lane], counts[2] = guarded_[lane];
    }
  }

 private:
  static constexpr bool kFiltered = !std::is_same_v<Barrier, NoBarrier>;

  struct Robot {
    Pose pose, goal, moved;
    Command command;
    Vector point, velocity;  // of the point that the barrier steers
    Barrier limits;
    Whole held;
  };

  struct Link {
    int pair, me, you;
  };

  template <class T, int kCount>
  using List = std::conditional_t<kFixed != 0, std::array<T, kCount>, std::vector<T>>;

  INLINE int size() const { return kFixed ? kFixed : job_.robots; }

  template <class Visit>
  INLINE void each_robot(Visit visit) {
    if constexpr (kFixed) {
      UNROLL for (int i = 0; i < kFixed; ++i) visit(robots_[i]);
    } else {
      for (Robot& robot : robots_) visit(robot);
    }
  }

  // In the round-robin order of solver.partners. The pairs of a round are independent, so the processor overlaps them.
  template <class Visit>
  INLINE void each_pair(Visit visit) {
    const int rounds = size() - 1 + size() % 2;
    int pair = 0;
    auto meet = [&](int round, int step) LAMBDA {
      int up = round + step, down = round - step;
      if (step > 0)
        visit(Link{pair++, up < rounds ? up : up - rounds, down < 0 ? down + rounds : down});
      else if (size() % 2 == 0)
        visit(Link{pair++, round, rounds});
    };
    if constexpr (kFixed) {
      UNROLL for (int round = 0; round < rounds; ++round) UNROLL for (int step = 0; 2 * step < rounds; ++step)
          meet(round, step);
    } else {
      for (int round = 0; round < rounds; ++round)
        for (int step = 0; 2 * step < rounds; ++step) meet(round, step);
    }
  }

  INLINE void choose_commands(int sweeps) {
    each_robot([&](Robot& robot) LAMBDA { robot.command = control(job_.controller, robot.pose, robot.goal); });
    if constexpr (kFiltered) filter(sweeps);
    each_robot([&](Robot& robot) LAMBDA { robot.command = limit_wheels(robot.command); });
  }

  INLINE void filter(int sweeps) {
    each_robot([&](Robot& robot) LAMBDA {
      robot.point = robot.pose.ahead(Barrier::kReach);
      robot.velocity = {robot.command.speed, Barrier::kReach * robot.command.turn};
      robot.limits.aim(robot.pose, robot.velocity);
    });
    // A large team lists the pairs that are near in any lane, and sweeps only those.
    int listed = 0;
    Real least_gap = all(INFINITY);
    each_pair([&](Link link) LAMBDA {
      Robot &me = robots_[link.me], &you = robots_[link.you];
      Vector offset = me.point - you.point;
      least_gap = min(least_gap, offset.squared());
      if constexpr (!kFixed) {
        if (!any(offset.squared() < square(kFar))) return pairs_[link.pair].release();
        near_[listed++] = link;
      }
      pairs_[link.pair].template aim<Barrier>(offset, me.pose.forward, you.pose.forward, me.velocity, you.velocity);
    });
    least_gap_ = least_gap;
    while (sweeps--) {
      Sweep sweep;
      auto relax = [&](Link link) LAMBDA {
        pairs_[link.pair].relax(sweep, robots_[link.me].velocity, robots_[link.you].velocity);
      };
      if constexpr (kFixed)
        each_pair(relax);
      else
        for (int k = 0; k < listed; ++k) relax(near_[k]);
      each_robot([&](Robot& robot) LAMBDA { robot.limits.relax(sweep, robot.pose, robot.velocity); });
      if (!sweep.changed()) break;
    }
    each_robot([](Robot& robot) LAMBDA {
      robot.command = {robot.velocity.x, robot.velocity.y * (1 / Barrier::kReach)};
    });
  }

  INLINE void advance() {
    each_robot([](Robot& robot) LAMBDA { robot.moved = move(robot.pose, robot.command); });
    bool clear = all_clear();
    if (!clear && kFiltered && !job_.held) guard();
    each_robot([](Robot& robot) LAMBDA { robot.pose = robot.moved; });
    if (!clear) judge();
  }

  // Whether every lane ends the tick so far from trouble that the guard and the counts have nothing to do.
  INLINE bool all_clear() {
    constexpr float kMostTravel = 1.1f * kTick * kTopSpeed;  // of a collision point in a tick, with room to spare
    float clearance = kCollisionDistance + kGuardMargin + kMostTravel;
    if (kFiltered && !job_.held) {
      // The barrier has measured the gaps already, between nearby points and a tick earlier.
      clearance += 2 * (Barrier::kReach - kCollisionReach) + kMostTravel;
    } else {
      least_gap_ = all(INFINITY);
      each_pair([&](Link link) LAMBDA {
        least_gap_ = min(least_gap_, squared_gap(robots_[link.me].moved, robots_[link.you].moved));
      });
    }
    Vector furthest{};
    each_robot([&](Robot& robot) LAMBDA {
      furthest = {max(furthest.x, abs(robot.moved.centre.x)), max(furthest.y, abs(robot.moved.centre.y))};
    });
    Real room = min(kArenaX - kGuardMargin - furthest.x, kArenaY - kGuardMargin - furthest.y);
    return !any(min(least_gap_ - square(clearance), room) <= 0);
  }

  INLINE void guard() {
    each_robot([](Robot& robot) LAMBDA {
      Vector before = robot.pose.centre, after = robot.moved.centre;
      robot.held = (abs(after.x) > max(abs(before.x), all(kArenaX - kGuardMargin))) |
                   (abs(after.y) > max(abs(before.y), all(kArenaY - kGuardMargin)));
    });
    each_pair([&](Link link) LAMBDA {
      Robot &me = robots_[link.me], &you = robots_[link.you];
      Real allowed = min(squared_gap(me.pose, you.pose), all(square(kCollisionDistance + kGuardMargin)));
      Real both_move = squared_gap(me.moved, you.moved);
      me.held |= min(both_move, squared_gap(me.moved, you.pose)) < allowed;
      you.held |= min(both_move, squared_gap(me.pose, you.moved)) < allowed;
    });
    each_robot([&](Robot& robot) LAMBDA {
      robot.moved = {where(robot.held, robot.pose.centre, robot.moved.centre),
                     robot.held ? robot.pose.heading : robot.moved.heading,
                     where(robot.held, robot.pose.forward, robot.moved.forward)};
      guarded_ -= robot.held;
    });
  }

  INLINE void judge() {
    each_pair([&](Link link) LAMBDA {
      too_close_ -= squared_gap(robots_[link.me].pose, robots_[link.you].pose) <= square(kCollisionDistance);
    });
    each_robot([&](Robot& robot)
                   LAMBDA { outside_ -= (abs(robot.pose.centre.x) > kArenaX) | (abs(robot.pose.centre.y) > kArenaY); });
  }

  INLINE static Real squared_gap(const Pose& a, const Pose& b) {
    return (a.ahead(kCollisionReach) - b.ahead(kCollisionReach)).squared();
  }

  // Spare lanes repeat the block's last environment.
  Pose load(const float* rows, int robot) const {
    Real x, y, heading;
    for (int lane = 0; lane < kLanes; ++lane) {
      const float* row = rows + ((first_env_ + std::min(lane, used_lanes_ - 1)) * size() + robot) * 3;
      x[lane] = row[0], y[lane] = row[1], heading[lane] = row[2];
    }
    return Pose::at({x, y}, heading);
  }

  INLINE void store(float* rows, int64_t env_stride) {
    float* first = rows + first_env_ * env_stride;
    each_robot([&](Robot& robot) LAMBDA {
      store_pose(robot.pose.centre.x, robot.pose.centre.y, wrap(robot.pose.heading), first, env_stride, used_lanes_);
      first += 3;
    });
  }

  static void store_pose(Real x, Real y, Real heading, float* row, int64_t env_stride, int lanes) {
    for (int lane = 0; lane < lanes; ++lane, row += env_stride)
      row[0] = x[lane], row[1] = y[lane], row[2] = heading[lane];
  }

  const Job job_;
  const int64_t first_env_;
  const int used_lanes_;
  List<Robot, kFixed> robots_{};
  List<Pair, kFixed*(kFixed - 1) / 2> pairs_{};
  List<Link, 0> near_;
  Real least_gap_{};  // squared
  Whole too_close_{}, outside_{}, guarded_{};
};

using BlockRunner = void (*)(const Job& job, int64_t first_env);

template <class Barrier, int kFixed>
void run_block(const Job& job, int64_t first_env) {
  Team<Barrier, kFixed>(job, first_env).run();
}

// `barrier` counts in the order of BARRIERS. The benchmark's teams get code of their own; each size adds to the build.
inline BlockRunner block_runner(int barrier, int robots) {
  if (barrier == 0)
    return robots == 3 ? run_block<Robust, 3> : robots == 4 ? run_block<Robust, 4> : run_block<Robust, 0>;
  return barrier == 1 ? run_block<Standard, 0> : run_block<NoBarrier, 0>;
}

}  // namespace covey
