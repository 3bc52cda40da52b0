// The interpreter's registers, and moving rows of XLA's arrays into and out of them.
#pragma once

#include <cstring>
#include <utility>

#include "lanes.h"

namespace covey {

constexpr int kTile = 16;  // the rows that are worked on at once
constexpr int kParts = kTile / kLanes;

// One number of each row of a tile.
struct alignas(4 * kTile) Register {
  FloatVec parts[kParts];

  Register() {}  // a program sets what it reads, so a vector of these need not be cleared
};

// An instruction names a register by its offset in bytes.
struct Registers {
  char* bytes;

  FloatVec* operator[](int32_t offset) const { return reinterpret_cast<FloatVec*>(bytes + offset); }
  float* floats(int32_t offset) const { return reinterpret_cast<float*>(bytes + offset); }
};

// An instruction's words, after its opcode and their count.
struct Words {
  const int32_t *first, *end;

  int32_t operator[](int index) const { return first[index]; }
  int size() const { return end - first; }
  Words from(int index) const { return {first + index, end}; }
};

inline FloatVec read(const float* from) {
  FloatVec values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

inline void write(float* to, FloatVec values) { std::memcpy(to, &values, sizeof values); }

// The even (or odd) blocks of kSize lanes, from a and from b in turn.
template <int kSize, bool kOdd, int... kLane>
inline FloatVec interleave(FloatVec a, FloatVec b, std::integer_sequence<int, kLane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, (kLane + (kLane & kSize ? kLanes - kSize : 0) + kOdd * kSize)...);
#else
  return __builtin_shuffle(a, b, IntVec{(kLane + (kLane & kSize ? kLanes - kSize : 0) + kOdd * kSize)...});
#endif
}

template <int kSize = kLanes / 2>
[[gnu::always_inline]] inline void transpose(FloatVec (&square)[kLanes]) {
  constexpr std::make_integer_sequence<int, kLanes> kEach;
  UNROLL for (int row = 0; row < kLanes; ++row) {
    if (row & kSize) continue;
    const FloatVec a = square[row], b = square[row + kSize];
    square[row] = interleave<kSize, false>(a, b, kEach), square[row + kSize] = interleave<kSize, true>(a, b, kEach);
  }
  if constexpr (kSize > 1) transpose<kSize / 2>(square);
}

// Fills a register for each column of `rows` rows. A short tile repeats its last row, so that it computes no NaN.
void load(Registers registers, Words columns, const float* from, int rows);

// The reverse.
void store(Registers registers, Words columns, float* to, int rows);

void dense(Registers registers, Words words);
void outer(Registers registers, Words words, int rows);

}  // namespace covey
