// Loops over a team's robots and pairs.
#pragma once

#include <array>
#include <type_traits>
#include <vector>

#include "lanes.h"

namespace covey {

// Robots i and j, and the index of their pair in the order of visiting.
struct PairIndex {
  int pair, i, j;
};

// kFixed is the size of the team if that is known when compiling, or 0. A fixed team's loops unroll and its lists live
// on the stack, so that much of its solver runs in registers.
template <int kFixed>
struct RobotLoops {
  int robots;

  template <class T>
  using PerRobot = std::conditional_t<kFixed != 0, std::array<T, kFixed>, std::vector<T>>;
  template <class T>
  using PerPair = std::conditional_t<kFixed != 0, std::array<T, kFixed*(kFixed - 1) / 2>, std::vector<T>>;

  int size() const { return kFixed ? kFixed : robots; }
  int pairs() const { return size() * (size() - 1) / 2; }

  template <class List>
  static void resize(List& list, int count) {
    if constexpr (!kFixed) list.resize(count);
  }

  template <class Visit>
  static void repeat(int count, Visit visit) {
    if constexpr (kFixed) {
      UNROLL for (int i = 0; i < kFixed; ++i) {
        if (i < count) visit(i);
      }
    } else {
      for (int i = 0; i < count; ++i) visit(i);
    }
  }

  template <class Visit>
  void each_robot(Visit visit) const {
    repeat(size(), visit);
  }

  // In the round-robin order of solver.partners. The pairs of a round are independent, so the processor overlaps them.
  template <class Visit>
  void each_pair(Visit visit) const {
    const int rounds = size() - 1 + size() % 2;
    int pair = 0;
    repeat(rounds, [&](int round) {
      if (size() % 2 == 0) visit(PairIndex{pair++, round, rounds});
      repeat(rounds / 2, [&](int step) {
        const int up = round + step + 1, down = round - step - 1;
        visit(PairIndex{pair++, up < rounds ? up : up - rounds, down < 0 ? down + rounds : down});
      });
    });
  }
};

}  // namespace covey
