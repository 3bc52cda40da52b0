// One decision for a block of kLanes environments: the ticks of world.py and drive.py.
#include "decision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

// Clang's `flatten` inlines only one level of calls, which halves the speed.
#ifdef __clang__
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#endif

#include "disturbance.h"
#include "safety.h"
#include "solver.h"

namespace covey {

// Barrier is void for no filter. Every call is inlined, so that a team of fixed size becomes straight-line code.
template <class Barrier, int kFixed, bool kDisturbed = false>
__attribute__((flatten)) void decide(const Job& shared_job, int64_t first_env) {
  constexpr bool kFiltered = !std::is_void_v<Barrier>;
  const Job job = shared_job;
  const RobotLoops<kFixed> team{job.robots};
  const Block block{first_env, static_cast<int>(std::min<int64_t>(kLanes, job.envs - first_env))};
  const int64_t row = 3 * team.size();

  typename RobotLoops<kFixed>::template PerRobot<Pose> poses, goals, moved, measured;
  typename RobotLoops<kFixed>::template PerRobot<Command> commands{};
  for (auto* list : {&poses, &goals, &moved}) team.resize(*list, team.size());
  team.resize(commands, team.size());
  std::conditional_t<kFiltered, Solver<Barrier, kFixed>, RobotLoops<kFixed>> solver(team);
  Safety<kFixed> safety(team);
  std::optional<Disturbance> disturbance;
  if constexpr (kDisturbed) disturbance.emplace(job, block), team.resize(measured, team.size());
  const auto& observed = kDisturbed ? measured : poses;

  auto store = [&](float* rows, int64_t stride) {
    team.each_robot(
        [&](int i) { block.store(poses[i].centre.x, poses[i].centre.y, poses[i].heading, rows + 3 * i, stride); });
  };
  team.each_robot([&](int i) {
    poses[i] = block.load(job.poses + 3 * i, row);
    goals[i] = block.load(job.goals + 3 * i, row);
  });

  for (int tick = 0; tick < job.ticks; ++tick) {
    if constexpr (kDisturbed) team.each_robot([&](int i) { measured[i] = disturbance->measure(poses[i], i, tick); });
    FloatVec slack{};  // positive where every pair is sure to end this tick at least kClearance apart
    if (!job.held || tick == 0) {
      team.each_robot(
          [&](int i) { commands[i] = control(static_cast<Controller>(job.controller), observed[i], goals[i]); });
      if constexpr (kFiltered) {
        // The barrier measures its gaps a little further ahead than the collision rule does, and before the move.
        constexpr float kSafeGap = kClearance + 2 * (Barrier::kReach - kCollisionReach + kMaxTravel);
        slack = solver.filter(observed, commands, job.held ? job.sweeps * job.ticks : job.sweeps) - square(kSafeGap);
      }
      team.each_robot([&](int i) { commands[i] = limit_wheels(commands[i]); });
    }

    team.each_robot([&](int i) { moved[i] = move(observed[i], commands[i]); });
    if constexpr (kDisturbed) {
      if (kFiltered && !job.held) safety.guard(observed, moved, job.allowance);
      team.each_robot([&](int i) {
        const Vector command = where(safety.held(i), Vector{}, {commands[i].speed, commands[i].turn});
        moved[i] = move(poses[i], disturbance->send(command, i));
      });
      safety.count_violations(moved);
    } else if (any(min(slack, safety.wall_clearance(moved)) <= 0)) {
      if (kFiltered && !job.held) safety.guard(poses, moved);
      safety.count_violations(moved);
    }
    const bool refresh = tick % 32 == 31;  // before rounding lets `forward` drift from the heading
    team.each_robot([&](int i) { poses[i] = refresh ? Pose::at(moved[i].centre, moved[i].heading) : moved[i]; });
    if (job.path) store(job.path + tick * row, job.ticks * row);
  }

  store(job.final_poses, row);
  if constexpr (kDisturbed) disturbance->store();
  for (int lane = 0; lane < block.used_lanes; ++lane) {
    int32_t* counts = job.counts + 3 * (first_env + lane);
    counts[0] = safety.too_close[lane], counts[1] = safety.outside[lane], counts[2] = safety.guarded[lane];
  }
}

}  // namespace covey

#ifdef __clang__
#pragma clang attribute pop
#endif

// Only the benchmark's team sizes are specialised, because each specialisation lengthens the build.
covey::BlockFn covey::decider(int barrier, int robots, bool disturbed) {
  constexpr BlockFn kWithDisturbance[] = {decide<Robust, 0, true>, decide<Standard, 0, true>, decide<void, 0, true>};
  if (disturbed) return kWithDisturbance[barrier];
  if (barrier == 1) return robots == 4 ? decide<Standard, 4> : decide<Standard, 0>;
  if (barrier == 2) return robots == 4 ? decide<void, 4> : decide<void, 0>;
  return robots == 3 ? decide<Robust, 3> : robots == 4 ? decide<Robust, 4> : decide<Robust, 0>;
}
