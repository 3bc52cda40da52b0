#include "matrix.h"

namespace covey {
namespace {

// A block of sums, the vectors of one row of b, and one number of a must all fit in the registers.
constexpr int kBlockRows = kLanes == 16 ? 8 : 4;

template <int kVectors>
void multiply_columns(Rows start, Left a, Rows b, Rows out, float floor) {
  for (int first = 0; first < a.rows; first += kBlockRows) {
    FloatVec sums[kBlockRows][kVectors];
    const float* a_rows[kBlockRows];
    UNROLL for (int i = 0; i < kBlockRows; ++i) {
      const int64_t row = std::min(first + i, a.rows - 1);  // a short last block repeats its last row
      a_rows[i] = a.data + row * a.row_stride;
      UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] = start[row][v];
    }
    Rows b_row = b;
    for (int64_t at = 0, end = a.columns * a.column_stride; at < end; at += a.column_stride, b_row.data += b.stride) {
      UNROLL for (int i = 0; i < kBlockRows; ++i) {
        UNROLL for (int v = 0; v < kVectors; ++v) sums[i][v] += a_rows[i][at] * b_row[0][v];
      }
    }
    UNROLL for (int i = 0; i < kBlockRows; ++i) {
      const int64_t row = std::min(first + i, a.rows - 1);
      UNROLL for (int v = 0; v < kVectors; ++v) out[row][v] = max(all(floor), sums[i][v]);  // so a NaN stays
    }
  }
}

}  // namespace

// The last columns come first, so that what spills past the end of a row that is not padded is then overwritten.
void multiply_add(Rows start, Left a, Rows b, int vectors, Rows out, float floor) {
  constexpr decltype(&multiply_columns<1>) kByWidth[] = {multiply_columns<1>, multiply_columns<2>, multiply_columns<3>};
  while (vectors) {
    const int width = vectors == 4 ? 2 : std::min(vectors, 3);  // a single vector would wait on memory
    vectors -= width;
    kByWidth[width - 1](start.from(vectors), a, b.from(vectors), out.from(vectors), floor);
  }
}

void multiply_add(Rows start, Left a, Rows b, Matrix out, int64_t first, Padded& spare, float floor) {
  const Matrix part = out.slice(first, a.rows);
  const bool fits = (out.rows - first - a.rows + 1) * out.columns >= spare.stride();
  multiply_add(start, a, b, spare.vectors, fits ? Rows{part.data, out.columns} : rows(spare), floor);
  if (!fits) spare.store(part);
}

}  // namespace covey
