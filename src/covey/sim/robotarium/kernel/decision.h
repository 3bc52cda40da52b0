// What the entry point knows of the simulator.
#pragma once

#include <cstdint>

namespace covey {

// The arrays of DisturbanceSample in disturbance.py.
struct DisturbanceArrays {
  int noise_ticks, most_latency;
  const float* pose_errors;           // [envs, noise_ticks, robots, 3]
  const float *action_noise, *gains;  // [envs, robots, 2]
  const int32_t* latency;             // [envs]
  const float* sent;                  // [envs, most_latency, robots, 2]
  float* final_sent;
};

struct Job {
  int64_t envs;
  int robots, ticks, sweeps;
  int controller;  // counting in the order of ALL_CONTROLLERS
  bool held;
  const float *poses, *goals;  // [envs, robots, 3]
  float* final_poses;          // [envs, robots, 3]
  float* path;                 // [envs, ticks, robots, 3], or null
  int32_t* counts;             // [envs, 3]
  float allowance;             // the guard's, if the world is disturbed
  DisturbanceArrays disturbance;
};

using Decider = void (*)(const Job& job, int64_t first_env);

// What runs one block. `barrier` counts in the order of BARRIERS.
Decider decider(int barrier, int robots, bool disturbed);

}  // namespace covey
