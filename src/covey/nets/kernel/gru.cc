// The GRU and the minimal GRU of layers.py, along whole sequences.
//
// A row of gates has four parts: the input's share of the candidate, the reset gate, the keep gate, and the state's
// share of the candidate. So the input's product fills the first three, and the state's fills the last three.
#include "matrix.h"

namespace covey {
namespace {

// 1 + 2^x, with a relative error under 3e-7. Two of them can be multiplied without overflow.
inline FloatVec one_plus_exp2(FloatVec x) {
  constexpr float kRounder = 1.5f * (1 << 23) + 127;  // so that the low bits of `shifted` are a float's exponent
  x = min(all(60), max(all(-60), x));                 // in this order, a NaN stays
  const FloatVec shifted = x + kRounder, r = x - (shifted - kRounder);
  const FloatVec fit =
      1 + r * (0.693146978f + r * (0.240222421f + r * (0.0555073375f + r * (0.00967151286f + r * 0.00132647271f))));
  return 1 + fit * (FloatVec)((WordVec)shifted << 23);
}

constexpr float kLog2e = 1.44269504f;

// Replaces two vectors by their sigmoids. They share a division, which is the slowest step.
inline void sigmoids(FloatVec& a, FloatVec& b) {
  const FloatVec under_a = one_plus_exp2(-kLog2e * a), under_b = one_plus_exp2(-kLog2e * b);
  const FloatVec inverse = 1 / (under_a * under_b);
  a = under_b * inverse, b = under_a * inverse;
}

inline FloatVec tanh(FloatVec x) { return 1 - 2 / one_plus_exp2(2 * kLog2e * x); }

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
        for (int v = n; v < 2 * n; ++v) sigmoids(gates[row][v], gates[row][v + n]);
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
      const Rows dprevious = rows(carried, first_row);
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

// The arguments that both passes of the minimal GRU begin with: (keep, candidate, start, first), before the sigmoid.
struct MinimalSequences {
  Matrix keep, candidate, start;
  const bool* first;
  int64_t length, batch;
  int vectors;

  explicit MinimalSequences(const Call& call)
      : keep(Matrix::of(call.arg(0))),
        candidate(Matrix::of(call.arg(1))),
        start(Matrix::of(call.arg(2))),
        first(call.arg(3).data<bool>()),
        length(call.arg(0).dim(0)),
        batch(start.rows),
        vectors(vectors_for(start.columns)) {}

  FloatVec kept_share(int64_t at, int v) const { return 1 / one_plus_exp2(-kLog2e * keep.get(at, v)); }

  FloatVec previous(Matrix states, int64_t at, int v) const {
    return first[at] ? FloatVec{} : at < batch ? start.get(at, v) : states.get(at - batch, v);
  }
};

// (...) -> (states).
void mingru_forward(const Call& call) {
  const MinimalSequences in(call);
  const Matrix states = Matrix::of(call.result(0));
  for (int64_t at = 0; at < states.rows; ++at) {
    for (int v = 0; v < in.vectors; ++v) {
      const FloatVec candidate = in.candidate.get(at, v);
      states.set(at, v, candidate + in.kept_share(at, v) * (in.previous(states, at, v) - candidate));
    }
  }
}

// (..., states, dstates) -> (dkeep, dcandidate, dstart).
void mingru_backward(const Call& call) {
  const MinimalSequences in(call);
  const Matrix states = Matrix::of(call.arg(4)), dstates = Matrix::of(call.arg(5));
  Padded carried(in.batch, in.vectors);
  for (int64_t time = in.length - 1; time >= 0; --time) {
    const Matrix dkeep = Matrix::of(call.result(0)).slice(time * in.batch, in.batch);
    const Matrix dcandidate = Matrix::of(call.result(1)).slice(time * in.batch, in.batch);
    for (int64_t row = 0, at = time * in.batch; row < in.batch; ++row, ++at) {
      for (int v = 0; v < in.vectors; ++v) {
        const FloatVec keep = in.kept_share(at, v), dstate = carried[row][v] + dstates.get(at, v);
        dkeep.set(row, v, dstate * (in.previous(states, at, v) - in.candidate.get(at, v)) * keep * (1 - keep));
        dcandidate.set(row, v, dstate * (1 - keep));
        carried[row][v] = in.first[at] ? FloatVec{} : dstate * keep;
      }
    }
  }
  carried.store(Matrix::of(call.result(2)));
}

}  // namespace
}  // namespace covey

HANDLER(gru_forward)
HANDLER(gru_backward)
HANDLER(mingru_forward)
HANDLER(mingru_backward)
