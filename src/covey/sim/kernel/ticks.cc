// One time step for a block of kLanes environments: the ticks of tick.py and drive.py.
// `library` in __init__.py defines the macros. BARRIER is an index into BARRIERS, and ROBOTS is 0 for any team size.
#include <algorithm>
#include <array>
#include <optional>
#include <tuple>
#include <vector>

#include "job.h"

// Clang's `flatten` inlines only one level of calls, which halves the speed.
#ifdef __clang__
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#endif

#include "compensation.h"
#include "safety.h"
#include "solver.h"

namespace covey {

// Barrier is void for no filter. Every call is inlined, so that a team of fixed size becomes straight-line code.
template <class Barrier, int kFixed>
__attribute__((flatten)) void run_ticks(const Job& shared_job, int64_t first_env) {
  constexpr bool kFiltered = !std::is_void_v<Barrier>;
  const Job job = shared_job;
  const RobotLoops<kFixed> team{job.robots};
  const Block block{first_env, static_cast<int>(std::min<int64_t>(kLanes, job.envs - first_env))};
  const int64_t row = 3 * team.size();

  typename RobotLoops<kFixed>::template PerRobot<Pose> poses, goals, moved, measured;
  typename RobotLoops<kFixed>::template PerRobot<Command> commands{};
  for (auto* list : {&poses, &goals, &moved}) team.resize(*list, team.size());
  team.resize(commands, team.size());
  const float allowance = kDisturbed ? job.allowance : 0;
  const Presence presence(job, block);
  auto solver = [&] {
    if constexpr (kFiltered)
      return Solver<Barrier, kFixed>(team, presence, kCompensated ? allowance : 0);
    else
      return nullptr;
  }();
  Safety<kFixed> safety(team, presence);
  std::optional<Disturbance<kFixed>> disturbance;
  if constexpr (kDisturbed) disturbance.emplace(job, block, team), team.resize(measured, team.size());
  std::optional<Compensator<kFixed>> compensator;
  if constexpr (kCompensated) compensator.emplace(job, block, team);
  const auto& observed = kDisturbed ? measured : poses;
  const Solids solids(job, block);
  typename RobotLoops<kFixed>::template PerRobot<Nearest> nearest;
  if constexpr (kSolids) team.resize(nearest, team.size());

  auto store = [&](float* rows, int64_t stride) {
    team.each_robot(
        [&](int i) { block.store(poses[i].centre.x, poses[i].centre.y, poses[i].heading, rows + 3 * i, stride); });
  };
  team.each_robot([&](int i) {
    poses[i] = block.load(job.poses + 3 * i, row);
    goals[i] = block.load(job.goals + 3 * i, row);
  });

  for (int tick = 0; tick < job.ticks; ++tick) {
    if constexpr (kDisturbed) disturbance->measure(poses, tick, measured);
    if constexpr (kCompensated) compensator->predict(measured, *disturbance);
    // Positive where every pair is sure to end this tick at least kClearance apart, and off the solids.
    FloatVec slack{};
    if (!job.held || tick == 0) {
      team.each_robot(
          [&](int i) { commands[i] = control(static_cast<Controller>(job.controller), observed[i], goals[i]); });
      if constexpr (kFiltered) {
        // The barrier measures its gaps from other points than the collision rule does, and before the move.
        constexpr float kShift = std::max(Barrier::kReach - kCollisionReach, kCollisionReach - Barrier::kReach);
        constexpr float kSafeGap = kClearance + 2 * (kShift + kMaxTravel);
        const int sweeps = job.held ? job.sweeps * job.ticks : job.sweeps;
        if (kSolids && tick % kRefreshTicks == 0)
          team.each_robot([&](int i) { nearest[i] = solids.nearest(observed[i].ahead(Barrier::kReach)); });
        slack = solver.filter(observed, commands, sweeps, nearest) - square(kSafeGap + 2 * allowance);
        constexpr float kSafeSolidGap = kBodyRadius + kGuardMargin + Barrier::kReach + kMaxTravel;
        if constexpr (kSolids) slack = kDisturbed ? FloatVec{} : min(slack, solver.solid_gap() - kSafeSolidGap);
      }
      team.each_robot([&](int i) { commands[i] = limit_wheels(commands[i]); });
    }

    team.each_robot([&](int i) { moved[i] = move(observed[i], commands[i]); });
    const bool near_trouble = any(min(slack, safety.wall_clearance(moved) - allowance) <= 0);
    const bool guarding = near_trouble && kFiltered && !job.held;
    if (guarding) safety.guard(observed, moved, allowance, solids);
    if constexpr (kDisturbed) {
      team.each_robot([&](int i) {
        const IntVec held = guarding ? safety.held(i) : IntVec{};
        Vector command = where(held, Vector{}, Vector{commands[i].speed, commands[i].turn});
        if constexpr (kCompensated) command = compensator->advance(i, command, moved[i], *disturbance);
        moved[i] = move(poses[i], disturbance->send(command, i));
      });
    }
    if (near_trouble || kDisturbed) safety.count_violations(moved, solids);
    const bool refresh = tick % 32 == 31;  // before rounding lets `forward` drift from the heading
    team.each_robot([&](int i) { poses[i] = refresh ? Pose::at(moved[i].centre, moved[i].heading) : moved[i]; });
    if (job.path) store(job.path + tick * row, job.ticks * row);
  }

  store(job.final_poses, row);
  if constexpr (kDisturbed) disturbance->store();
  if constexpr (kCompensated) compensator->store();
  for (int lane = 0; lane < block.used_lanes; ++lane) {
    int32_t* counts = job.counts + 4 * (first_env + lane);
    counts[0] = safety.too_close[lane], counts[1] = safety.outside[lane], counts[2] = safety.guarded[lane];
    counts[3] = safety.touching[lane];
  }
}

}  // namespace covey

#ifdef __clang__
#pragma clang attribute pop
#endif

void covey::run_block(const Job& job, int64_t first_env) {
  using Barriers = std::tuple<Robust, Standard, void>;
  run_ticks<std::tuple_element_t<BARRIER, Barriers>, ROBOTS>(job, first_env);
}
