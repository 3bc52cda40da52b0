// The Newton-Schulz iterations of Muon, which optax defines. XLA spends most of their time between its small products.
#include <algorithm>
#include <vector>

#include "ffi.h"
#include "lanes.h"

namespace covey {
namespace {

constexpr int kRows = 4, kVectors = 2;  // of a block of sums

// Its sides are padded with zeros to whole blocks.
struct Matrix {
  int rows, columns;
  std::vector<FloatVec> vectors;

  Matrix(int rows, int columns) : rows(padded(rows)), columns(padded(columns)), vectors(size() / kLanes) {}

  static int padded(int side) { return (side + kVectors * kLanes - 1) / (kVectors * kLanes) * (kVectors * kLanes); }
  int64_t size() const { return int64_t{rows} * columns; }
  FloatVec* row(int index) { return vectors.data() + int64_t{index} * columns / kLanes; }
  float& at(int index, int column) { return reinterpret_cast<float*>(row(index))[column]; }
};

// out = kept * start + scale * left * right, for the first `rows` rows and `depth` terms.
void multiply_add(Matrix& out, float kept, Matrix& start, float scale, Matrix& left, Matrix& right, int rows,
                  int depth) {
  for (int row = 0; row < rows; row += kRows) {
    for (int vector = 0; vector < out.columns / kLanes; vector += kVectors) {
      FloatVec sums[kRows][kVectors]{};
      for (int term = 0; term < depth; ++term) {
        UNROLL for (int i = 0; i < kRows; ++i) {
          UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] += left.at(row + i, term) * right.row(term)[vector + v];
        }
      }
      UNROLL for (int i = 0; i < kRows; ++i) {
        UNROLL for (int v = 0; v < kVectors; ++v) out.row(row + i)[vector + v] =
            kept * start.row(row + i)[vector + v] + scale * sums[i][v];
      }
    }
  }
}

// (matrices [count, rows, columns], coefficients [3]) -> matrices, which have no more rows than columns.
void newton_schulz(const Call& call) {
  const int rows = call.arg(0).dim(-2), columns = call.arg(0).dim(-1);
  const float *from = call.arg(0).data(), *end = from + call.arg(0).size(), *coefficients = call.arg(1).data();
  Matrix x(rows, columns), next(x), transposed(columns, rows), gram(rows, rows), factor(gram), zeros(gram);
  for (float* to = call.result(0).data(); from < end;) {
    for (int row = 0; row < rows; ++row, from += columns) std::copy_n(from, columns, &x.at(row, 0));
    for (int step = call.attribute<int32_t>("steps"); step > 0; --step) {
      for (int row = 0; row < rows; ++row)
        for (int column = 0; column < columns; ++column) transposed.at(column, row) = x.at(row, column);
      multiply_add(gram, 0, zeros, 1, x, transposed, rows, columns);
      multiply_add(factor, coefficients[1], gram, coefficients[2], gram, gram, rows, rows);
      multiply_add(next, coefficients[0], x, 1, factor, x, rows, rows);
      x.vectors.swap(next.vectors);
    }
    for (int row = 0; row < rows; ++row) to = std::copy_n(&x.at(row, 0), columns, to);
  }
}

}  // namespace
}  // namespace covey

HANDLER(newton_schulz)
