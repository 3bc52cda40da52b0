// Multiply-adds that wait on nothing and touch no memory, which is the most arithmetic that a core can do.
#include "lanes.h"

// Returns the number of floating-point operations that it has done.
extern "C" [[gnu::visibility("default")]] double multiply_adds(int rounds, float factor, float* result) {
  using namespace covey;
  constexpr int kSums = 12;
  FloatVec sums[kSums], total{};
  UNROLL for (int i = 0; i < kSums; ++i) sums[i] = all(i);
  for (int round = 0; round < rounds; ++round) {
    UNROLL for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + factor;
  }
  UNROLL for (int i = 0; i < kSums; ++i) total += sums[i];
  __builtin_memcpy(result, &total, sizeof total);
  return 2.0 * rounds * kSums * kLanes;
}
