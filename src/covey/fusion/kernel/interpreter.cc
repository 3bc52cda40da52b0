// Runs the words of program.py. Each tile of rows goes through all of its time steps before the next one begins.
#include <vector>

#include "ffi.h"
#include "functions.h"
#include "registers.h"

namespace covey {
namespace {

// In the order of OPCODES in program.py.
// clang-format off
enum Opcode {
  kCopy, kRound, kAbs, kSqrt, kExp, kLog, kTanh, kLogistic, kAdd, kSub, kMul, kDiv, kMax, kMin, kLt, kLe, kEq, kNe,
  kFma, kSelect, kDot, kDense, kOuter, kAccumulate, kLoad, kStore, kRestore, kSave, kFill, kBroadcast, kPack, kClear,
  kTotal,
};
// clang-format on

// (result, operands...)...
template <int kOperands, class Function>
inline void elementwise(Registers registers, Words words, Function function) {
  for (const int32_t* at = words.first; at < words.end; at += 1 + kOperands) {
    FloatVec* result = registers[at[0]];
    const FloatVec *a = registers[at[1]], *b = registers[at[kOperands > 1 ? 2 : 1]], *c = registers[at[kOperands]];
    UNROLL for (int part = 0; part < kParts; ++part) result[part] = function(a[part], b[part], c[part]);
  }
}

#define ELEMENTWISE(opcode, operands, expression) \
  case opcode:                                    \
    return elementwise<operands>(registers, words, [](FloatVec a, FloatVec b, FloatVec c) { return expression; })

// (length, (result, first factors..., second factors...)...). Two partial sums halve the wait for each addition.
void dot(Registers registers, Words words) {
  const int length = words[0];
  for (const int32_t* at = words.first + 1; at < words.end; at += 1 + 2 * length) {
    const int32_t *a = at + 1, *b = a + length;
    FloatVec even[kParts]{}, odd[kParts]{};
    auto add = [&](FloatVec* sum, int term) {
      UNROLL for (int part = 0; part < kParts; ++part) sum[part] += registers[a[term]][part] * registers[b[term]][part];
    };
    for (int term = 1; term < length; term += 2) add(even, term - 1), add(odd, term);
    if (length % 2) add(even, length - 1);
    UNROLL for (int part = 0; part < kParts; ++part) registers[at[0]][part] = even[part] + odd[part];
  }
}

// (sum, term)... The lanes past the tile's rows add nothing.
void accumulate(Registers registers, Words words, int rows) {
  constexpr float kRows[kTile] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  UNROLL for (int part = 0; part < kParts; ++part) {
    const IntVec counted = read(kRows + part * kLanes) < float(rows);
    for (const int32_t* at = words.first; at < words.end; at += 2)
      registers[at[0]][part] += counted ? registers[at[1]][part] : FloatVec{};
  }
}

// (argument, offset, input stride, output stride, inputs, outputs, first register). A row is padded to an even length.
void pack(Registers registers, Words words, const float* weights) {
  const int outputs = words[5];
  float* to = registers.floats(words[6]);
  for (int input = 0; input < words[4]; ++input, to += outputs + outputs % 2) {
    const float* from = weights + words[1] + input * words[2];
    if (words[3] == 1) {
      std::memcpy(to, from, outputs * sizeof(float));
    } else {
      for (int output = 0; output < outputs; ++output) to[output] = from[output * words[3]];
    }
    if (outputs % 2) to[outputs] = 0;
  }
}

struct Interpreter {
  const Call& call;
  Registers registers;
  int64_t first_row = 0;  // in the arrays [time * rows, ...]
  int64_t tape_row = 0;   // in the tape [tiles * time, ...]
  int rows = 0;           // in this tile

  void run(Words section) {
    for (const int32_t* at = section.first; at < section.end; at += 2 + at[1])
      execute(Opcode(at[0]), {at + 2, at + 2 + at[1]});
  }

  void fill(int32_t offset, float value) const {
    UNROLL for (int part = 0; part < kParts; ++part) registers[offset][part] = all(value);
  }

  [[gnu::always_inline]] void execute(Opcode opcode, Words words) const {
    const Registers registers = this->registers;
    const Words rest = words.from(1);
    switch (opcode) {
      ELEMENTWISE(kCopy, 1, a);
      ELEMENTWISE(kAbs, 1, abs(a));
      ELEMENTWISE(kSqrt, 1, sqrt(a));
      ELEMENTWISE(kRound, 1, round(a));
      ELEMENTWISE(kExp, 1, exp(a));
      ELEMENTWISE(kLog, 1, log(a));
      ELEMENTWISE(kTanh, 1, tanh(a));
      ELEMENTWISE(kLogistic, 1, logistic(a));
      ELEMENTWISE(kAdd, 2, a + b);
      ELEMENTWISE(kSub, 2, a - b);
      ELEMENTWISE(kMul, 2, a * b);
      ELEMENTWISE(kDiv, 2, a / b);
      ELEMENTWISE(kMax, 2, max_or_nan(a, b));
      ELEMENTWISE(kMin, 2, min_or_nan(a, b));
      ELEMENTWISE(kLt, 2, flag(a < b));
      ELEMENTWISE(kLe, 2, flag(a <= b));
      ELEMENTWISE(kEq, 2, flag(a == b));
      ELEMENTWISE(kNe, 2, flag(a != b));
      ELEMENTWISE(kFma, 3, a * b + c);
      ELEMENTWISE(kSelect, 3, a != 0 ? c : b);
      case kDot:
        return dot(registers, words);
      case kDense:
        return dense(registers, words);
      case kOuter:
        return outer(registers, words, rows);
      case kAccumulate:
        return accumulate(registers, words, rows);
      case kLoad:  // (argument, columns...)
        return load(registers, rest, call.arg(words[0]).data() + first_row * rest.size(), rows);
      case kStore:  // (result, columns...)
        return store(registers, rest, call.result(words[0]).data() + first_row * rest.size(), rows);
      case kRestore: {  // (argument, registers...)
        const float* tape = call.arg(words[0]).data() + tape_row * rest.size() * kTile;
        for (const int32_t* at = rest.first; at < rest.end; ++at)
          UNROLL for (int part = 0; part < kParts; ++part, tape += kLanes) registers[*at][part] = read(tape);
        return;
      }
      case kSave: {  // (result, registers...)
        float* tape = call.result(words[0]).data() + tape_row * rest.size() * kTile;
        for (const int32_t* at = rest.first; at < rest.end; ++at)
          UNROLL for (int part = 0; part < kParts; ++part, tape += kLanes) write(tape, registers[*at][part]);
        return;
      }
      case kFill:  // (register, a float's bits)...
        for (const int32_t* at = words.first; at < words.end; at += 2)
          UNROLL for (int part = 0; part < kParts; ++part) registers[at[0]][part] = (FloatVec)(IntVec{} + at[1]);
        return;
      case kBroadcast: {  // (argument, (register, position)...)
        const float* shared = call.arg(words[0]).data();
        for (const int32_t* at = rest.first; at < rest.end; at += 2) fill(at[0], shared[at[1]]);
        return;
      }
      case kPack:
        return pack(registers, words, call.arg(words[0]).data());
      case kClear:  // results...
        for (const int32_t* at = words.first; at < words.end; ++at)
          if (const Buffer sums = call.result(*at); sums.size()) std::memset(sums.data(), 0, 4 * sums.size());
        return;
      case kTotal: {  // (result, count, (first float, position)...): adds that many floats to each position
        float* sums = call.result(words[0]).data();
        for (const int32_t* at = words.first + 2; at < words.end; at += 2)
          for (int lane = 0; lane < words[1]; ++lane) sums[at[1]] += registers.floats(at[0])[lane];
        return;
      }
    }
  }
};

// (program, arrays...) -> arrays. The program begins (registers, time steps, rows, backwards, 5 sections' lengths).
void interpret(const Call& call) {
  const int32_t* header = call.arg(0).data<int32_t>();
  const int64_t steps = header[1], rows = header[2];
  Words sections[5];
  for (int i = 0, at = 9; i < 5; at += header[4 + i++]) sections[i] = {header + at, header + at + header[4 + i]};
  const auto [setup, enter, step, leave, finish] = sections;
  std::vector<Register> storage(header[0]);
  Interpreter interpreter{call, {reinterpret_cast<char*>(storage.data())}};
  interpreter.run(setup);
  for (int64_t first = 0; first < rows; first += kTile) {
    interpreter.rows = rows - first < kTile ? rows - first : kTile;
    interpreter.first_row = first;
    interpreter.run(enter);
    for (int64_t done = 0; done < steps; ++done) {
      const int64_t time = header[3] ? steps - 1 - done : done;
      interpreter.first_row = time * rows + first, interpreter.tape_row = first / kTile * steps + time;
      interpreter.run(step);
    }
    interpreter.first_row = first;
    interpreter.run(leave);
  }
  interpreter.run(finish);
}

}  // namespace
}  // namespace covey

HANDLER(interpret)
