// A dense layer of layers.py, with the layer norm and the ReLU that may follow it, and its MatVec.
#include "matrix.h"

namespace covey {
namespace {

constexpr float kNormEpsilon = 1e-6f;

template <int kCount>
struct Floats {
  typedef float Type __attribute__((vector_size(4 * kCount)));
};

// The sum of a vector's lanes, by adding its halves.
template <int kCount = kLanes>
float total(typename Floats<kCount>::Type values) {
  if constexpr (kCount == 4) {
    return (values[0] + values[2]) + (values[1] + values[3]);
  } else {
    typename Floats<kCount / 2>::Type halves[2];
    std::memcpy(halves, &values, sizeof values);
    return total<kCount / 2>(halves[0] + halves[1]);
  }
}

// Each step goes over the whole tile, so that one row's chain of dependent operations overlaps the next one's.
void normalise(Padded& tile, int count, int columns, float* inverse_stds) {
  const float share = 1.f / columns;
  float sums[kTileRows];
  for (int row = 0; row < count; ++row) {
    FloatVec sum{};
    for (int v = 0; v < tile.vectors; ++v) sum += tile[row][v];
    sums[row] = total(sum);
  }
  for (int row = 0; row < count; ++row) {
    FloatVec sum{};
    for (int v = 0; v < tile.vectors; ++v) {
      const FloatVec centred = first_lanes(columns - v * kLanes) ? tile[row][v] - sums[row] * share : FloatVec{};
      tile[row][v] = centred, sum += centred * centred;
    }
    sums[row] = total(sum);
  }
  for (int row = 0; row < count; ++row) inverse_stds[row] = 1 / std::sqrt(sums[row] * share + kNormEpsilon);
  for (int row = 0; row < count; ++row)
    for (int v = 0; v < tile.vectors; ++v) tile[row][v] *= inverse_stds[row];
}

// Turns the gradient of the normalised rows into that of the rows before the norm.
void normalise_backward(Padded& tile, Matrix normalised, const float* inverse_stds) {
  float means[kTileRows], slopes[kTileRows];
  for (int row = 0; row < normalised.rows; ++row) {
    FloatVec sum{}, along{};
    for (int v = 0; v < tile.vectors; ++v) sum += tile[row][v], along += tile[row][v] * normalised.get(row, v);
    means[row] = total(sum) / normalised.columns, slopes[row] = total(along) / normalised.columns;
  }
  for (int row = 0; row < normalised.rows; ++row)
    for (int v = 0; v < tile.vectors; ++v)
      tile[row][v] = (tile[row][v] - means[row] - slopes[row] * normalised.get(row, v)) * inverse_stds[row];
}

// (x, weight, bias, norm) -> (y, normalised, inverse_stds). `norm` has the gain less 1 and the bias, or no rows.
// The last two results are for the backward pass, and have no rows if it does not need them.
void dense_forward(const Call& call) {
  const Matrix x = Matrix::of(call.arg(0)), norm = Matrix::of(call.arg(3));
  const Matrix y = Matrix::of(call.result(0)), normalised = Matrix::of(call.result(1));
  const float floor = call.attribute<bool>("relu") ? 0 : -INFINITY;
  const int vectors = vectors_for(y.columns);
  Padded weight(x.columns, vectors), bias(1, vectors), affine(2, vectors), tile(kTileRows, vectors);
  weight.load(Matrix::of(call.arg(1))), bias.load(Matrix::of(call.arg(2))), affine.load(norm);

  for (int64_t first = 0; first < y.rows; first += kTileRows) {
    const int count = std::min<int64_t>(kTileRows, y.rows - first);
    if (!norm.rows) {
      multiply_add(repeated(bias), left(x.slice(first, count)), rows(weight), y, first, tile, floor);
      continue;
    }
    float unkept[kTileRows];
    multiply_add(repeated(bias), left(x.slice(first, count)), rows(weight), vectors, rows(tile));
    normalise(tile, count, y.columns, normalised.rows ? call.result(2).data() + first : unkept);
    if (normalised.rows) tile.store(normalised.slice(first, count));
    for (int row = 0; row < count; ++row)
      for (int v = 0; v < vectors; ++v)
        y.set(first + row, v, max(all(floor), tile[row][v] * (1 + affine[0][v]) + affine[1][v]));  // so a NaN stays
  }
}

// (dy, x, weight, norm, y, normalised, inverse_stds) -> (dx, dweight, dbias, dnorm).
// `y` has no rows if there is no ReLU, and `dx` has none if it is not wanted.
void dense_backward(const Call& call) {
  const Matrix dy = Matrix::of(call.arg(0)), x = Matrix::of(call.arg(1)), norm = Matrix::of(call.arg(3));
  const Matrix y = Matrix::of(call.arg(4)), normalised = Matrix::of(call.arg(5)), dx = Matrix::of(call.result(0));
  const int vectors = vectors_for(dy.columns), x_vectors = dx.rows ? vectors_for(x.columns) : 0;
  Padded transposed(dy.columns, x_vectors), zeros(1, x_vectors), dx_tile(kTileRows, x_vectors);
  Padded affine(2, vectors), tile(kTileRows, vectors), dweight(x.columns, vectors), dbias(1, vectors),
      dnorm(2, vectors);
  if (dx.rows) transposed.load_transposed(Matrix::of(call.arg(2)));
  affine.load(norm);

  for (int64_t first = 0; first < dy.rows; first += kTileRows) {
    const int count = std::min<int64_t>(kTileRows, dy.rows - first);
    FloatVec* value = tile[0];
    for (int64_t row = first; row < first + count; ++row)
      for (int v = 0; v < vectors; ++v) *value++ = y.rows ? y.get(row, v) > 0 ? dy.get(row, v) : 0 : dy.get(row, v);
    if (norm.rows) {
      for (int v = 0; v < vectors; ++v) {
        FloatVec dgain{}, dshift{}, gain = 1 + affine[0][v];
        for (int row = 0; row < count; ++row)
          dgain += tile[row][v] * normalised.get(first + row, v), dshift += tile[row][v], tile[row][v] *= gain;
        dnorm[0][v] += dgain, dnorm[1][v] += dshift;
      }
      normalise_backward(tile, normalised.slice(first, count), call.arg(6).data() + first);
    }
    add_column_sums(tile, count, dbias);
    multiply_add(rows(dweight), left(x.slice(first, count)).transposed(), rows(tile), vectors, rows(dweight));
    if (dx.rows) multiply_add(repeated(zeros), left(tile, count, dy.columns), rows(transposed), dx, first, dx_tile);
  }
  dweight.store(Matrix::of(call.result(1))), dbias.store(Matrix::of(call.result(2)));
  dnorm.store(Matrix::of(call.result(3)));
}

// (matrices, x) -> (y). Each row of x has a matrix of its own.
void matvec_forward(const Call& call) {
  const Matrix matrices = Matrix::of(call.arg(0)), x = Matrix::of(call.arg(1)), y = Matrix::of(call.result(0));
  for (int64_t row = 0, at = 0; row < y.rows; ++row) {
    for (int output = 0; output < y.columns; ++output, ++at) {
      FloatVec sum{};
      for (int v = 0; v < vectors_for(x.columns); ++v) sum += matrices.get(at, v) * x.get(row, v);
      y.data[at] = total(sum);
    }
  }
}

// (matrices, x, dy) -> (dmatrices, dx).
void matvec_backward(const Call& call) {
  const Matrix matrices = Matrix::of(call.arg(0)), x = Matrix::of(call.arg(1)), dy = Matrix::of(call.arg(2));
  const Matrix dmatrices = Matrix::of(call.result(0)), dx = Matrix::of(call.result(1));
  for (int64_t row = 0; row < dy.rows; ++row) {
    const int64_t first = row * dy.columns, end = first + dy.columns;
    for (int64_t at = first; at < end; ++at)
      for (int v = 0; v < vectors_for(x.columns); ++v) dmatrices.set(at, v, dy.data[at] * x.get(row, v));
    for (int v = 0; v < vectors_for(x.columns); ++v) {
      FloatVec sum{};
      for (int64_t at = first; at < end; ++at) sum += dy.data[at] * matrices.get(at, v);
      dx.set(row, v, sum);
    }
  }
}

}  // namespace
}  // namespace covey

HANDLER(dense_forward)
HANDLER(dense_backward)
HANDLER(matvec_forward)
HANDLER(matvec_backward)
