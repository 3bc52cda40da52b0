// The interface between the entry point (kernel.cc) and the simulator (ticks.cc).
#pragma once

#include <cstdint>

namespace covey {

constexpr bool kDisturbed = DISTURBED, kCompensated = COMPENSATED, kSolids = SOLIDS, kMasked = MASKED;

// The arrays of PoseEstimate in compensation.py, and the gains of its filter.
struct EstimateArrays {
  float alpha, beta;
  const float *poses, *drift;  // [envs, robots, 3] and [envs, robots, 2]
  const int32_t* latency;      // [envs]
  float *final_poses, *predicted, *final_drift;
};

// The arrays of DisturbanceSample in disturbances.py.
struct DisturbanceArrays {
  int max_latency;
  bool noisy;                         // whether any environment may have pose noise
  const uint32_t* seed;               // [envs]
  const float* pose_noise;            // [envs]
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
  int32_t* counts;             // [envs, 4]
  float allowance;             // the guard's extra margin, if the world is disturbed
  DisturbanceArrays disturbance;
  EstimateArrays estimate;
  int solid_count;
  const float* solids;  // [envs, solid_count, 7]
  const bool* active;   // [envs, robots]
};

// Runs one block.
void run_block(const Job& job, int64_t first_env);

}  // namespace covey
