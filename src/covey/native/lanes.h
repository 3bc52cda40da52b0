// Arithmetic on one number from each of several environments or rows at once, in the compiler's own vector types.
#pragma once

#include <cstdint>  // and not <cmath>, which takes a quarter of a second to compile

namespace covey {

// How many floats a vector register holds.
#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;  // NEON, SSE
#endif

using FloatVec = float __attribute__((vector_size(4 * kLanes)));
using IntVec = int32_t __attribute__((vector_size(4 * kLanes)));  // a comparison gives -1 where it holds, else 0
using WordVec = uint32_t __attribute__((vector_size(4 * kLanes)));

constexpr float kPi = 3.14159265358979f, kInfinity = __builtin_inff(), kNan = __builtin_nanf("");

#define OUT_OF_LINE __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 16")

inline FloatVec all(float x) { return x - FloatVec{}; }
inline FloatVec all(FloatVec x) { return x; }
inline FloatVec to_float(IntVec x) { return __builtin_convertvector(x, FloatVec); }
inline FloatVec min(FloatVec a, FloatVec b) { return a < b ? a : b; }
inline FloatVec max(FloatVec a, FloatVec b) { return a > b ? a : b; }
inline FloatVec abs(FloatVec x) { return (FloatVec)((IntVec)x & INT32_MAX); }
inline FloatVec clip(FloatVec x, FloatVec low, FloatVec high) { return min(max(x, low), high); }
inline FloatVec clip(FloatVec x, FloatVec limit) { return clip(x, -limit, limit); }
inline FloatVec clip(FloatVec x, float limit) { return clip(x, all(-limit), all(limit)); }
inline FloatVec cube(FloatVec x) { return x * x * x; }
inline FloatVec square(FloatVec x) { return x * x; }
constexpr float square(float x) { return x * x; }

inline FloatVec sqrt(FloatVec x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);  // compiles to one instruction
  return x;
}

// Whether a comparison holds in any lane.
inline bool any(IntVec mask) {
#if defined(__AVX__) && !defined(__AVX512F__)  // GCC would narrow the lanes one by one, in 30 instructions
  return __builtin_ia32_movmskps256((FloatVec)mask);
#else
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  Bytes bytes = __builtin_convertvector(mask, Bytes), none{};
  return __builtin_memcmp(&bytes, &none, sizeof bytes) != 0;
#endif
}

struct Vector {
  FloatVec x, y;

  Vector operator-(Vector other) const { return {x - other.x, y - other.y}; }
  Vector operator*(FloatVec scale) const { return {x * scale, y * scale}; }
  FloatVec dot(Vector other) const { return x * other.x + y * other.y; }
  FloatVec squared() const { return dot(*this); }
  Vector along(Vector direction, FloatVec amount) const { return {x + amount * direction.x, y + amount * direction.y}; }
  // Its components in the frame whose x axis is the unit vector `forward`.
  Vector in_frame(Vector forward) const { return {dot(forward), y * forward.x - x * forward.y}; }
};

inline Vector where(IntVec mask, Vector a, Vector b) { return {mask ? a.x : b.x, mask ? a.y : b.y}; }

inline FloatVec wrap(FloatVec angle) {
  constexpr float kRounder = 1.5f * (1 << 23);  // a float this large has no fraction
  return angle - 2 * kPi * ((angle * (0.5f / kPi) + kRounder) - kRounder);
}

// The Taylor series of cos x, or with kOrder = 1 of sin x / x, given x squared. Exact in float32 up to pi / 2.
template <int kOrder>
inline FloatVec taylor(FloatVec squared) {
  float terms[7] = {1};
  UNROLL for (int k = 1; k < 7; ++k) terms[k] = -terms[k - 1] / ((2 * k + kOrder) * (2 * k + kOrder - 1));
  FloatVec sum = all(terms[6]);
  UNROLL for (int k = 5; k >= 0; --k) sum = sum * squared + terms[k];
  return sum;
}

// Cosine and sine of an angle in [-pi, pi].
inline Vector direction(FloatVec angle) {
  FloatVec half = 0.5f * angle;
  FloatVec cos = taylor<0>(half * half), sin = half * taylor<1>(half * half);
  return {(cos - sin) * (cos + sin), 2 * sin * cos};
}

// atan2, which is 0 for the zero vector.
inline FloatVec bearing(Vector v) {
  FloatVec across = abs(v.x), up = abs(v.y);
  FloatVec tangent = min(across, up) / max(max(across, up), all(1e-30f));
  for (int halving = 0; halving < 2; ++halving) tangent /= 1 + sqrt(1 + tangent * tangent);
  FloatVec t2 = tangent * tangent;  // at most 0.04, so five terms of the series are enough
  FloatVec angle = 4 * tangent * (1 + t2 * (-1 / 3.f + t2 * (1 / 5.f + t2 * (-1 / 7.f + t2 * (1 / 9.f)))));
  angle = up > across ? kPi / 2 - angle : angle;
  angle = v.x < 0 ? kPi - angle : angle;
  return v.y < 0 ? -angle : angle;
}

}  // namespace covey
