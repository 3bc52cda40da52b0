// Elementary functions, to within a few units in the last place. Infinities and NaN give what they give in XLA.
#pragma once

#include "lanes.h"

namespace covey {

constexpr float kRounder = 1.5f * (1 << 23);                         // a float this large has no fraction
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;  // the first times an exponent is exact

inline FloatVec flag(IntVec holds) { return holds ? all(1) : all(0); }
inline FloatVec max_or_nan(FloatVec a, FloatVec b) { return a != a ? a : max(a, b); }
inline FloatVec min_or_nan(FloatVec a, FloatVec b) { return a != a ? a : min(a, b); }

inline FloatVec round(FloatVec x) {
  const FloatVec shift = x < 0 ? all(-(1 << 23)) : all(1 << 23);
  return abs(x) < float(1 << 23) ? (x + shift) - shift : x;
}

// At the two limits the power of 2 has the bits of 0 and of infinity.
inline FloatVec exp(FloatVec x) {
  x = min(all(88.8f), max(all(-88.1f), x));  // in this order, a NaN stays
  const FloatVec shifted = x * 1.44269504f + (kRounder + 127), whole = shifted - (kRounder + 127);
  const FloatVec r = (x - whole * kLn2High) - whole * kLn2Low;
  const FloatVec taylor = 1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
  return taylor * (FloatVec)((WordVec)shifted << 23);
}

inline FloatVec logistic(FloatVec x) { return 1 / (1 + exp(-x)); }
inline FloatVec tanh(FloatVec x) { return 1 - 2 / (1 + exp(2 * x)); }

// x is a power of 2 times a number m within a factor of sqrt 2 of 1, and log m = 2 atanh((m - 1) / (m + 1)).
inline FloatVec log(FloatVec x) {
  constexpr int32_t kRootHalf = 0x3F3504F3;
  const IntVec exponent = ((IntVec)x - kRootHalf) >> 23;
  const FloatVec m = (FloatVec)((WordVec)x - ((WordVec)exponent << 23)), s = (m - 1) / (m + 1), s2 = s * s;
  const FloatVec of_m = 2 * s * (1 + s2 * (1 / 3.f + s2 * (1 / 5.f + s2 * (1 / 7.f + s2 * (1 / 9.f)))));
  const FloatVec value = to_float(exponent) * kLn2High + (to_float(exponent) * kLn2Low + of_m);
  return x > 0 ? (x < kInfinity ? value : x) : (x == 0 ? all(-kInfinity) : all(kNan));
}

}  // namespace covey
