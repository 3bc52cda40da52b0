// One decision for a block of kLanes environments: the ticks of world.py and drive.py.
#include "decision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

// Clang's `flatten` inlines only one level of calls, which halves the speed.
#ifdef __clang__
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#endif

#include "safety.h"
#include "solver.h"

namespace covey {

// Moves poses between lanes and XLA's arrays, where each environment's rows are `stride` floats after the last's.
struct Block {
  int64_t first_env;
  int used_lanes;

  // Spare lanes repeat the block's last environment.
  OUT_OF_LINE Pose load(const float* row, int64_t stride) const {
    Real x, y, heading;
    for (int lane = 0; lane < kLanes; ++lane) {
      const float* from = row + (first_env + std::min(lane, used_lanes - 1)) * stride;
      x[lane] = from[0], y[lane] = from[1], heading[lane] = from[2];
    }
    return Pose::at({x, y}, heading);
  }

  OUT_OF_LINE void store(Real x, Real y, Real heading, float* row, int64_t stride) const {
    heading = wrap(heading);
    for (int lane = 0; lane < used_lanes; ++lane) {
      float* to = row + (first_env + lane) * stride;
      to[0] = x[lane], to[1] = y[lane], to[2] = heading[lane];
    }
  }
};

// Barrier is void for none. Everything that this calls is inlined, so that a fixed team becomes straight-line code.
template <class Barrier, int kFixed>
__attribute__((flatten)) void decide(const Job& shared_job, int64_t first_env) {
  constexpr bool kFiltered = !std::is_void_v<Barrier>;
  const Job job = shared_job;
  const Roster<kFixed> team{job.robots};
  const Block block{first_env, static_cast<int>(std::min<int64_t>(kLanes, job.envs - first_env))};
  const int64_t row = 3 * team.size();

  typename Roster<kFixed>::template PerRobot<Pose> poses, goals, moved;
  typename Roster<kFixed>::template PerRobot<Command> commands{};
  for (auto* list : {&poses, &goals, &moved}) team.resize(*list, team.size());
  team.resize(commands, team.size());
  std::conditional_t<kFiltered, Solver<Barrier, kFixed>, Roster<kFixed>> solver(team);
  Safety<kFixed> safety(team);

  auto store = [&](float* rows, int64_t stride) {
    team.each_robot(
        [&](int i) { block.store(poses[i].centre.x, poses[i].centre.y, poses[i].heading, rows + 3 * i, stride); });
  };
  team.each_robot([&](int i) {
    poses[i] = block.load(job.poses + 3 * i, row);
    goals[i] = block.load(job.goals + 3 * i, row);
  });

  for (int tick = 0; tick < job.ticks; ++tick) {
    Real spare{};  // positive where every pair is sure to end this tick with its clearance
    if (!job.held || tick == 0) {
      team.each_robot(
          [&](int i) { commands[i] = control(static_cast<Controller>(job.controller), poses[i], goals[i]); });
      if constexpr (kFiltered) {
        // The barrier measures its gaps a little further ahead than the rule does, and before the move.
        constexpr float kEnough = kClearance + 2 * (Barrier::kReach - kCollisionReach + kMostTravel);
        spare = solver.filter(poses, commands, job.held ? job.sweeps * job.ticks : job.sweeps) - square(kEnough);
      }
      team.each_robot([&](int i) { commands[i] = limit_wheels(commands[i]); });
    }

    team.each_robot([&](int i) { moved[i] = move(poses[i], commands[i]); });
    if (any(min(spare, safety.room(moved)) <= 0)) {
      if (kFiltered && !job.held) safety.guard(poses, moved);
      safety.judge(moved);
    }
    const bool refresh = tick % 32 == 31;  // before rounding lets `forward` drift from the heading
    team.each_robot([&](int i) { poses[i] = refresh ? Pose::at(moved[i].centre, moved[i].heading) : moved[i]; });
    if (job.path) store(job.path + tick * row, job.ticks * row);
  }

  store(job.final_poses, row);
  for (int lane = 0; lane < block.used_lanes; ++lane) {
    int32_t* counts = job.counts + 3 * (first_env + lane);
    counts[0] = safety.too_close[lane], counts[1] = safety.outside[lane], counts[2] = safety.guarded[lane];
  }
}

}  // namespace covey

#ifdef __clang__
#pragma clang attribute pop
#endif

// The benchmark's teams get code of their own; each size adds to the build.
covey::Decider covey::decider(int barrier, int robots) {
  if (barrier == 1) return robots == 4 ? decide<Standard, 4> : decide<Standard, 0>;
  if (barrier == 2) return robots == 4 ? decide<void, 4> : decide<void, 0>;
  return robots == 3 ? decide<Robust, 3> : robots == 4 ? decide<Robust, 4> : decide<Robust, 0>;
}
