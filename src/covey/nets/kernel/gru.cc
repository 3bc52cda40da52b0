// The GRU of layers.py along whole sequences.
//
// A row of gates has four parts: the input's share of the candidate, the reset gate, the keep gate, and the state's
// share of the candidate. So the input's product fills the first three, and the state's fills the last three.
#include "matrix.h"

namespace covey {
namespace {

// Its relative error is under 2e-7. The order of the arguments to min and max lets a NaN through.
inline FloatVec exp(FloatVec x) {
  constexpr float kRounder = 1.5f * (1 << 23), kLog2e = 1.44269504f, kLn2 = 0.693147181f;
  x = min(all(80), max(all(-80), x));
  const FloatVec shifted = x * kLog2e + kRounder, r = x - (shifted - kRounder) * kLn2;
  const FloatVec series = 1 + r * (1 + r * (1 / 2.f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r / 720.f)))));
  using Bits = uint32_t __attribute__((vector_size(4 * kLanes)));
  return series * (FloatVec)(((Bits)shifted + 127) << 23);  // the low bits of `shifted` hold the power of 2
}

inline FloatVec sigmoid(FloatVec x) { return 1 / (1 + exp(-x)); }
inline FloatVec tanh(FloatVec x) { return 1 - 2 / (1 + exp(2 * x)); }

// The arguments that both passes begin with: (x, start, first, from_input, from_hidden).
struct Sequences {
  Matrix x, start;
  const bool* first;
  Matrix from_input, from_hidden;
  int64_t length, batch;
  int width, vectors;

  explicit Sequences(const Call& call)
      : x(Matrix::of(call.arg(0))),
        start(Matrix::of(call.arg(1))),
        first(call.arg(2).data<bool>()),
        from_input(Matrix::of(call.arg(3))),
        from_hidden(Matrix::of(call.arg(4))),
        length(call.arg(0).dim(0)),
        batch(start.rows),
        width(start.columns),
        vectors(vectors_for(width)) {}

  Matrix part(Matrix weights, int index) const { return weights.slice(index * width, width); }

  // The states that a tile of rows meets at one time, cleared where an episode begins.
  void load_previous(Matrix states, int64_t time, int64_t first_row, int count, Padded& previous) const {
    const Matrix from = time ? states.slice((time - 1) * batch + first_row, count) : start.slice(first_row, count);
    for (int row = 0; row < count; ++row) {
      const bool cleared = first[time * batch + first_row + row];
      for (int v = 0; v < vectors; ++v) previous[row][v] = cleared ? FloatVec{} : from.get(row, v);
    }
  }
};

// (..., biases) -> (states, gates). `gates` is for the backward pass, and has no rows if that is not needed.
void gru_forward(const Call& call) {
  const Sequences in(call);
  const Matrix states = Matrix::of(call.result(0)), kept = Matrix::of(call.result(1));
  const int n = in.vectors;
  Padded from_input(in.width, 3 * n), from_hidden(in.width, 3 * n), biases(1, 4 * n);
  Padded previous(kTileRows, n), gates(kTileRows, 4 * n);
  for (int part = 0; part < 3; ++part)
    from_input.load(in.part(in.from_input, part), part * n), from_hidden.load(in.part(in.from_hidden, part), part * n);
  for (int part = 0; part < 4; ++part) biases.load(Matrix::of(call.arg(5)).slice(part, 1), part * n);

  for (int64_t time = 0; time < in.length; ++time) {
    for (int64_t first_row = 0; first_row < in.batch; first_row += kTileRows) {
      const int count = std::min<int64_t>(kTileRows, in.batch - first_row);
      const int64_t at = time * in.batch + first_row;
      in.load_previous(states, time, first_row, count, previous);
      for (int row = 0; row < count; ++row)
        for (int v = 3 * n; v < 4 * n; ++v) gates[row][v] = biases[0][v];
      multiply_add(repeated(biases), left(in.x.slice(at, count)), rows(from_input), 3 * n, rows(gates));
      multiply_add(rows(gates).from(n), left(previous, count, in.width), rows(from_hidden), 3 * n, rows(gates).from(n));
      // Two loops, because the processor overlaps more rows when each has a shorter chain of operations.
      for (int row = 0; row < count; ++row)
        for (int v = n; v < 3 * n; ++v) gates[row][v] = sigmoid(gates[row][v]);
      for (int row = 0; row < count; ++row) {
        for (int v = 0; v < n; ++v) {
          FloatVec* gate = gates[row] + v;
          const FloatVec candidate = gate[0] = tanh(gate[0] + gate[n] * gate[3 * n]);
          states.set(at + row, v, candidate + gate[2 * n] * (previous[row][v] - candidate));
        }
      }
      for (int part = 0; kept.rows && part < 4; ++part)
        gates.store(kept.slice(part * states.rows + at, count), part * n);
    }
  }
}

// (..., states, gates, dstates) -> (dx, dstart, dfrom_input, dfrom_hidden, dbiases).
void gru_backward(const Call& call) {
  const Sequences in(call);
  const Matrix states = Matrix::of(call.arg(5)), kept = Matrix::of(call.arg(6)), dstates = Matrix::of(call.arg(7));
  const int n = in.vectors, padded = n * kLanes;
  Padded to_input(3 * padded, n), to_hidden(3 * padded, n), zeros(1, n);
  Padded dfrom_input(in.width, 3 * n), dfrom_hidden(in.width, 3 * n), dbiases(1, 4 * n);
  Padded previous(kTileRows, n), dgates(kTileRows, 4 * n), dx(kTileRows, n), carried(in.batch, n);
  for (int part = 0; part < 3; ++part) {
    to_input.load_transposed(in.part(in.from_input, part), part * padded);
    to_hidden.load_transposed(in.part(in.from_hidden, part), part * padded);
  }

  for (int64_t time = in.length - 1; time >= 0; --time) {
    for (int64_t first_row = 0; first_row < in.batch; first_row += kTileRows) {
      const int count = std::min<int64_t>(kTileRows, in.batch - first_row);
      const int64_t at = time * in.batch + first_row;
      const Rows dprevious{carried[first_row], n};
      in.load_previous(states, time, first_row, count, previous);
      for (int row = 0; row < count; ++row) {
        for (int v = 0; v < n; ++v) {
          auto gate = [&](int part) { return kept.get(part * states.rows + at + row, v); };
          const FloatVec candidate = gate(0), reset = gate(1), keep = gate(2), own = gate(3);
          FloatVec& dstate = carried[first_row + row][v];
          dstate += dstates.get(at + row, v);
          FloatVec* dgate = dgates[row] + v;
          const FloatVec dcandidate = dstate * (1 - keep) * (1 - candidate * candidate);
          dgate[0] = dcandidate;
          dgate[n] = dcandidate * own * reset * (1 - reset);
          dgate[2 * n] = dstate * (previous[row][v] - candidate) * keep * (1 - keep);
          dgate[3 * n] = dcandidate * reset;
          dstate *= keep;
        }
      }
      add_column_sums(dgates, count, dbiases);
      multiply_add(rows(dfrom_input), left(in.x.slice(at, count)).transposed(), rows(dgates), 3 * n, rows(dfrom_input));
      multiply_add(rows(dfrom_hidden), left(previous, count, in.width).transposed(), rows(dgates).from(n), 3 * n,
                   rows(dfrom_hidden));
      multiply_add(repeated(zeros), left(dgates, count, 3 * padded), rows(to_input), n, rows(dx));
      multiply_add(dprevious, left(dgates, count, 3 * padded, n), rows(to_hidden), n, dprevious);
      dx.store(Matrix::of(call.result(0)).slice(at, count));
      for (int row = 0; row < count; ++row)
        if (in.first[at + row]) std::fill_n(carried[first_row + row], n, FloatVec{});
    }
  }
  carried.store(Matrix::of(call.result(1)));
  for (int part = 0; part < 3; ++part) {
    dfrom_input.store(in.part(Matrix::of(call.result(2)), part), part * n);
    dfrom_hidden.store(in.part(Matrix::of(call.result(3)), part), part * n);
  }
  for (int part = 0; part < 4; ++part) dbiases.store(Matrix::of(call.result(4)).slice(part, 1), part * n);
}

}  // namespace
}  // namespace covey

HANDLER(gru_forward)
HANDLER(gru_backward)
