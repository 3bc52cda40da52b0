// The instructions that rearrange or multiply whole matrices.
#include "registers.h"

namespace covey {
namespace {

// The sums of a block must all stay in the processor's registers, of which AVX-512 has twice as many.
constexpr int kMostOutputs = kLanes == 16 ? 16 : kLanes == 8 ? 6 : 4, kMostRows = kLanes == 16 ? 8 : 6;

// Calls `block` with the largest even sizes up to kMost that add up to `count`, and with where each begins.
template <int kMost, class Block>
inline void in_blocks(int count, Block block, int first = 0) {
  for (; count - first >= kMost; first += kMost) block(std::integral_constant<int, kMost>{}, first);
  if constexpr (kMost > 2) in_blocks<(kMost > 8 ? 8 : kMost - 2)>(count, block, first);
}

template <int kVectors>
void add_products(Registers registers, Words pairs, const float* right, int column, int rows) {
  in_blocks<kMostRows>(pairs.size() / 2, [&](auto size, int first) {
    constexpr int kSize = size;
    FloatVec sums[kSize][kVectors];
    const float* left[kSize];
    UNROLL for (int i = 0; i < kSize; ++i) {
      left[i] = registers.floats(pairs[2 * (first + i) + 1]);
      UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] = FloatVec{};
    }
    for (int64_t row = 0; row < rows; ++row) {
      UNROLL for (int i = 0; i < kSize; ++i) {
        UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] += left[i][row] * read(right + (2 * row + v) * kLanes);
      }
    }
    UNROLL for (int i = 0; i < kSize; ++i) {
      UNROLL for (int v = 0; v < kVectors; ++v) registers[pairs[2 * (first + i)]][column / kLanes + v] += sums[i][v];
    }
  });
}

// Transposes up to kLanes registers into rows of a whole vector, which are written in order.
OUT_OF_LINE void store_square(Registers registers, const int32_t* columns, int count, float* to, int stride) {
  for (int part = 0; part < kParts; ++part) {
    FloatVec square[kLanes];
    UNROLL for (int i = 0; i < kLanes; ++i) square[i] = registers[columns[i < count ? i : 0]][part];
    transpose(square);
    UNROLL for (int i = 0; i < kLanes; ++i) write(to + int64_t{part * kLanes + i} * stride, square[i]);
  }
}

}  // namespace

// In both directions nothing may be touched past the end of an array. So rows that are narrower than a vector go by way
// of a spare buffer, and in wider ones the last square overlaps the one before it.
void load(Registers registers, Words columns, const float* from, int rows) {
  const int width = columns.size(), count = width < kLanes ? width : kLanes;
  if (width == 1 && rows == kTile) return void(std::memcpy(registers[columns[0]], from, sizeof(Register)));
  float spare[kTile * kLanes];
  if (width < kLanes) from = static_cast<float*>(std::memcpy(spare, from, rows * width * sizeof(float)));
  for (int next = 0; next < width; next += kLanes) {
    const int column = next + count > width ? width - count : next;
    for (int part = 0, row = 0; part < kParts; ++part) {
      FloatVec square[kLanes];
      UNROLL for (int i = 0; i < kLanes; ++i, row += row + 1 < rows) square[i] = read(from + row * width + column);
      transpose(square);
      UNROLL for (int i = 0; i < kLanes; ++i) {
        if (i < count) registers[columns[column + i]][part] = square[i];
      }
    }
  }
}

void store(Registers registers, Words columns, float* to, int rows) {
  const int width = columns.size();
  if (width == 1 && rows == kTile) return void(std::memcpy(to, registers[columns[0]], sizeof(Register)));
  float spare[kTile * kLanes];
  if (width < kLanes) {
    store_square(registers, columns.first, width, spare, width);
    return void(std::memcpy(to, spare, rows * width * sizeof(float)));
  }
  for (int next = 0; next < width; next += kLanes) {
    const int column = next + kLanes > width ? width - kLanes : next;
    const bool whole = rows == kTile;
    store_square(registers, columns.first + column, kLanes, whole ? to + column : spare, whole ? width : kLanes);
    for (int row = 0; row < rows && !whole; ++row) write(to + row * width + column, read(spare + row * kLanes));
  }
}

// (weights, the number of inputs, inputs..., (output, start)...): each output is its start plus the inputs' product
// with its column of the packed weights.
void dense(Registers registers, Words words) {
  const int inputs = words[1];
  const Words pairs = words.from(2 + inputs);
  const int64_t outputs = pairs.size() / 2;
  in_blocks<kMostOutputs>(outputs, [&](auto size, int first) {
    constexpr int kSize = size;
    FloatVec sums[kSize][kParts];
    UNROLL for (int i = 0; i < kSize; ++i) {
      UNROLL for (int part = 0; part < kParts; ++part) sums[i][part] = registers[pairs[2 * (first + i) + 1]][part];
    }
    const float* weights = registers.floats(words[0]) + first;
    for (const int32_t* input = words.first + 2; input < pairs.first; ++input, weights += outputs) {
      const FloatVec* x = registers[*input];
      UNROLL for (int i = 0; i < kSize; ++i) {
        UNROLL for (int part = 0; part < kParts; ++part) sums[i][part] += weights[i] * x[part];
      }
    }
    UNROLL for (int i = 0; i < kSize; ++i) {
      UNROLL for (int part = 0; part < kParts; ++part) registers[pairs[2 * (first + i)]][part] = sums[i][part];
    }
  });
}

// (the number of columns, columns..., (sums, factor)...): adds to each row of sums the columns times its factor,
// summed over the tile's rows.
void outer(Registers registers, Words words, int rows) {
  const int columns = words[0];
  for (int column = 0; column < columns; column += 2 * kLanes) {
    alignas(Register) float right[kTile * 2 * kLanes];
    const int left = columns - column;
    for (int at = 0; at < 2 * kLanes && at < left; at += kLanes)
      store_square(registers, words.first + 1 + column + at, left - at, right + at, 2 * kLanes);
    (left > kLanes ? add_products<2> : add_products<1>)(registers, words.from(1 + columns), right, column, rows);
  }
}

}  // namespace covey
