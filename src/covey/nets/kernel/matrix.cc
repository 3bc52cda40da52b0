#include "matrix.h"

namespace covey {
namespace {

// A block of sums, the vectors of one row of b, and one number of a must all fit in the registers.
constexpr int kBlockRows = kLanes == 16 ? 8 : 4;

template <int kVectors>
void multiply_columns(Rows start, Left a, Rows b, Rows out) {
  for (int first = 0; first < a.rows; first += kBlockRows) {
    FloatVec sums[kBlockRows][kVectors];
    const float* a_rows[kBlockRows];
    UNROLL for (int i = 0; i < kBlockRows; ++i) {
      const int64_t row = std::min(first + i, a.rows - 1);  // a short last block repeats its last row
      a_rows[i] = a.data + row * a.row_stride;
      UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] = start.data[row * start.stride + v];
    }
    const FloatVec* b_row = b.data;
    for (int64_t at = 0, end = a.columns * a.column_stride; at < end; at += a.column_stride, b_row += b.stride) {
      UNROLL for (int i = 0; i < kBlockRows; ++i) {
        UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] += a_rows[i][at] * b_row[v];
      }
    }
    UNROLL for (int i = 0; i < kBlockRows; ++i) {
      const int64_t row = std::min(first + i, a.rows - 1);
      UNROLL for (int v = 0; v < kVectors; ++v) out.data[row * out.stride + v] = sums[i][v];
    }
  }
}

}  // namespace

void multiply_add(Rows start, Left a, Rows b, int vectors, Rows out) {
  constexpr decltype(&multiply_columns<1>) kByWidth[] = {multiply_columns<1>, multiply_columns<2>, multiply_columns<3>};
  for (int done = 0, width; done < vectors; done += width) {
    // A single vector waits on memory, so four are taken as two and two.
    width = vectors - done == 4 ? 2 : std::min(vectors - done, 3);
    kByWidth[width - 1](start.from(done), a, b.from(done), out.from(done));
  }
}

}  // namespace covey
