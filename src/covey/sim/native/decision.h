// What the entry point knows of the simulator.
#pragma once

#include <cstdint>

namespace covey {

// The environments in a block: one in each lane of a vector.
#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;  // NEON, SSE
#endif

struct Job {
  int64_t envs;
  int robots, ticks, sweeps;
  int controller;  // counting in the order of CONTROLLERS
  bool held;
  const float *poses, *goals;  // [envs, robots, 3]
  float* final_poses;          // [envs, robots, 3]
  float* path;                 // [envs, ticks, robots, 3], or null
  int32_t* counts;             // [envs, 3]
};

using Decider = void (*)(const Job& job, int64_t first_env);

// What runs one block. `barrier` counts in the order of BARRIERS.
Decider decider(int barrier, int robots);

}  // namespace covey
