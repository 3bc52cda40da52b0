// The interface between the entry point (kernel.cc) and the simulator (decision.cc).
#pragma once

#include <cstdint>

namespace covey {

// The arrays of DisturbanceSample in disturbance.py.
struct DisturbanceArrays {
  int noise_ticks, max_latency;
  const float* pose_errors;           // [envs, noise_ticks, robots, 3]
  const float *action_noise, *gains;  // [envs, robots, 2]
  const int32_t* latency;             // [envs]
  const float* sent;                  // [envs, max_latency, robots, 2]
  float* final_sent;
};

struct Job {
  int64_t envs;
  int robots, ticks, sweeps;
  int controller;  // an index into ALL_CONTROLLERS
  bool held;
  const float *poses, *goals;  // [envs, robots, 3]
  float* final_poses;          // [envs, robots, 3]
  float* path;                 // [envs, ticks, robots, 3], or null
  int32_t* counts;             // [envs, 3]
  float allowance;             // the guard's extra margin, if the world is disturbed
  DisturbanceArrays disturbance;
};

using BlockFn = void (*)(const Job& job, int64_t first_env);

// Selects the function that runs one block. `barrier` is an index into BARRIERS.
BlockFn decider(int barrier, int robots, bool disturbed);

}  // namespace covey
