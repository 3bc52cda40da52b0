// Row-major matrices, and their product. A vector holds neighbouring columns of one row.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "ffi.h"
#include "lanes.h"

namespace covey {

// Rows are worked on in tiles of this many, so that everything between two layers' arrays stays in the fastest cache.
constexpr int kTileRows = 32;

// The vectors that a row of that many columns takes.
inline int vectors_for(int columns) { return (columns + kLanes - 1) / kLanes; }

// Holds in the first `count` lanes.
inline IntVec first_lanes(int count) {
  constexpr int32_t kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  IntVec indices;
  std::memcpy(&indices, kIndices, sizeof indices);
  return indices < count;
}

// A view of one of XLA's arrays, whose rows are not padded to whole vectors.
struct Matrix {
  float* data;
  int64_t rows;
  int columns;

  // Every axis but the last counts as rows.
  static Matrix of(Buffer buffer) {
    const int columns = buffer.dim(-1);
    return {buffer.data(), columns ? buffer.size() / columns : 0, columns};
  }

  Matrix slice(int64_t first, int64_t count) const { return {data + first * columns, count, columns}; }

  // The lanes past the row's end are 0.
  FloatVec get(int64_t row, int vector) const {
    const int64_t at = row * columns + vector * kLanes;
    const int count = columns - vector * kLanes;
    if (count < kLanes && at + kLanes > rows * columns) return get_last(at, count);
    FloatVec values;
    std::memcpy(&values, data + at, sizeof values);
    return first_lanes(count) ? values : FloatVec{};
  }

  // The lanes past the row's end spill into the following rows, so a matrix must be written in order.
  void set(int64_t row, int vector, FloatVec values) const {
    const int64_t at = row * columns + vector * kLanes;
    if (at + kLanes > rows * columns) return set_last(at, columns - vector * kLanes, values);
    std::memcpy(data + at, &values, sizeof values);
  }

  OUT_OF_LINE FloatVec get_last(int64_t at, int count) const {
    FloatVec values{};
    std::memcpy(&values, data + at, count * sizeof(float));
    return values;
  }

  OUT_OF_LINE void set_last(int64_t at, int count, FloatVec values) const {
    std::memcpy(data + at, &values, count * sizeof(float));
  }
};

// A scratch matrix whose rows are whole vectors. It starts as zeros.
struct Padded {
  int vectors;
  std::vector<FloatVec> storage;

  Padded(int rows, int vectors) : vectors(vectors), storage(int64_t{rows} * vectors) {}

  FloatVec* operator[](int row) { return storage.data() + int64_t{row} * vectors; }
  float* floats(int row, int vector = 0) { return reinterpret_cast<float*>((*this)[row] + vector); }
  int stride() const { return vectors * kLanes; }

  // These three work on the block whose corner is at the given row or vector.
  OUT_OF_LINE void load(Matrix from, int first_vector = 0) {
    for (int row = 0; row < from.rows; ++row)
      for (int v = 0; v < vectors_for(from.columns); ++v) (*this)[row][first_vector + v] = from.get(row, v);
  }

  OUT_OF_LINE void load_transposed(Matrix from, int first_row = 0) {
    for (int row = 0; row < from.rows; ++row)
      for (int column = 0; column < from.columns; ++column)
        std::memcpy(floats(first_row + column) + row, from.data + int64_t{row} * from.columns + column, sizeof(float));
  }

  OUT_OF_LINE void store(Matrix to, int first_vector = 0) {
    for (int row = 0; row < to.rows; ++row)
      for (int v = 0; v < vectors_for(to.columns); ++v) to.set(row, v, (*this)[row][first_vector + v]);
  }
};

// The left factor of a product. It is read one number at a time, so swapping its strides transposes it.
struct Left {
  const float* data;
  int rows, columns;
  int64_t row_stride, column_stride;

  Left transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

inline Left left(Matrix matrix) { return {matrix.data, int(matrix.rows), matrix.columns, matrix.columns, 1}; }

inline Left left(Padded& matrix, int rows, int columns, int first_vector = 0) {
  return {matrix.floats(0, first_vector), rows, columns, matrix.stride(), 1};
}

// Rows of whole vectors, `stride` floats apart. With a stride of 0, one row stands for all.
struct Rows {
  typedef float Unaligned __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));

  float* data;
  int64_t stride;

  Unaligned* operator[](int64_t row) const { return reinterpret_cast<Unaligned*>(data + row * stride); }
  Rows from(int vector) const { return {data + vector * kLanes, stride}; }
};

inline Rows rows(Padded& matrix, int first_row = 0) { return {matrix.floats(first_row), matrix.stride()}; }
inline Rows repeated(Padded& row) { return {row.floats(0), 0}; }

inline void add_column_sums(Padded& tile, int count, Padded& sums) {
  for (int v = 0; v < tile.vectors; ++v) {
    FloatVec sum{};
    for (int row = 0; row < count; ++row) sum += tile[row][v];
    sums[0][v] += sum;
  }
}

// out = max(floor, start + a * b), for `vectors` vectors of columns. `start` may be `out`.
void multiply_add(Rows start, Left a, Rows b, int vectors, Rows out, float floor = -INFINITY);

// The same into the rows of `out` from `first` on, which must be written in order. `spare` is a tile of its width.
void multiply_add(Rows start, Left a, Rows b, Matrix out, int64_t first, Padded& spare, float floor = -INFINITY);

}  // namespace covey
