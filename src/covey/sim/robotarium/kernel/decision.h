// What the entry point knows of the simulator.
#pragma once

#include <cstdint>

namespace covey {

// The arrays of Upset in disturbance.py.
struct UpsetArrays {
  int misread_ticks, most_latency;
  const float* misreadings;   // [envs, misread_ticks, robots, 3]
  const float *push, *gains;  // [envs, robots, 2]
  const int32_t* latency;     // [envs]
  const float* sent;          // [envs, most_latency, robots, 2]
  float* final_sent;
};

struct Job {
  int64_t envs;
  int robots, ticks, sweeps;
  int controller;  // counting in the order of LAWS
  bool held;
  const float *poses, *goals;  // [envs, robots, 3]
  float* final_poses;          // [envs, robots, 3]
  float* path;                 // [envs, ticks, robots, 3], or null
  int32_t* counts;             // [envs, 3]
  float allowance;             // the guard's, if the world is upset
  UpsetArrays upset;
};

using Decider = void (*)(const Job& job, int64_t first_env);

// What runs one block. `barrier` counts in the order of BARRIERS.
Decider decider(int barrier, int robots, bool upset);

}  // namespace covey
