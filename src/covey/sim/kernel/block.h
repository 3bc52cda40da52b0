// A block of environments, one in each lane of a SIMD vector.
#pragma once

#include <algorithm>

#include "robot.h"

namespace covey {

// Moves numbers between lanes and XLA's arrays, where each environment's rows are `stride` floats after the last's.
struct Block {
  int64_t first_env;
  int used_lanes;

  // Spare lanes repeat the block's last environment.
  int64_t env(int lane) const { return first_env + std::min(lane, used_lanes - 1); }

  OUT_OF_LINE FloatVec gather(const float* first, int64_t stride) const {
    FloatVec values;
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = first[env(lane) * stride];
    return values;
  }

  OUT_OF_LINE void scatter(FloatVec values, float* first, int64_t stride) const {
    for (int lane = 0; lane < used_lanes; ++lane) first[env(lane) * stride] = values[lane];
  }

  Vector gather_pair(const float* first, int64_t stride) const {
    return {gather(first, stride), gather(first + 1, stride)};
  }

  // Row `row` of an array [envs, rows, parts].
  Command load_command(const float* array, int row, int rows) const {
    const float* first = array + row * kParts;
    return Command::of(gather(first, rows * kParts), gather(first + 1, rows * kParts),
                       kSlides ? gather(first + 2, rows * kParts) : FloatVec{});
  }

  void store_command(Command command, float* array, int row, int rows) const {
    float* first = array + row * kParts;
    scatter(command.speed, first, rows * kParts), scatter(command.turn, first + 1, rows * kParts);
    if constexpr (kSlides) scatter(command.slide, first + 2, rows * kParts);
  }

  OUT_OF_LINE Pose load(const float* row, int64_t stride) const {
    FloatVec x, y, heading;
    for (int lane = 0; lane < kLanes; ++lane) {
      const float* from = row + env(lane) * stride;
      x[lane] = from[0], y[lane] = from[1], heading[lane] = from[2];
    }
    return Pose::at({x, y}, heading);
  }

  OUT_OF_LINE void store(FloatVec x, FloatVec y, FloatVec heading, float* row, int64_t stride) const {
    heading = wrap(heading);
    for (int lane = 0; lane < used_lanes; ++lane) {
      float* to = row + (first_env + lane) * stride;
      to[0] = x[lane], to[1] = y[lane], to[2] = heading[lane];
    }
  }
};

}  // namespace covey
