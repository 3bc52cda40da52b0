// JAX's random bits, bit for bit: Threefry-2x32 with 20 rounds (Salmon et al., 2011).
#include "ffi.h"
#include "lanes.h"

namespace covey {
namespace {

// Encrypts the counter (0, y) into (x, y).
void encrypt(WordVec high, WordVec low, WordVec& x, WordVec& y) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const WordVec schedule[3] = {high, low, high ^ low ^ 0x1BD11BDA};
  x = high, y += low;
  UNROLL for (uint32_t group = 1; group <= 5; ++group) {
    UNROLL for (const int rotation : kRotations[(group - 1) % 2]) x += y,
        y = (y << rotation | y >> (32 - rotation)) ^ x;
    x += schedule[group % 3], y += schedule[(group + 1) % 3] + group;
  }
}

// (keys [..., 2], first counters [...]) -> [..., counters, words]. Two words are a new key, and one is their xor.
void threefry(const Call& call) {
  const uint32_t *key = call.arg(0).data<uint32_t>(), *first = call.arg(1).data<uint32_t>();
  const int64_t counters = call.result(0).dim(-2), words = call.result(0).dim(-1);
  uint32_t *to = call.result(0).data<uint32_t>(), counter = 0;
  for (int64_t left = call.result(0).size() / words; left > 0; left -= kLanes) {
    const int count = left < kLanes ? left : kLanes;
    WordVec high{}, low{}, x, y{};
    if (counter + kLanes < counters) {
      high += key[0], low += key[1];
      UNROLL for (int lane = 0; lane < kLanes; ++lane) y[lane] = lane;
      y += *first + counter, counter += kLanes;
    } else {
      for (int lane = 0; lane < count; ++lane) {
        high[lane] = key[0], low[lane] = key[1], y[lane] = *first + counter;
        if (++counter == counters) counter = 0, key += 2, ++first;
      }
    }
    encrypt(high, low, x, y);
    if (words == 1) x ^= y;
    for (int lane = 0; lane < count; ++lane, to += words) to[words - 1] = y[lane], to[0] = x[lane];
  }
}

}  // namespace
}  // namespace covey

HANDLER(threefry)
