// The robots of each lane's episode: their figures, and which of them play. A whole team of one model costs nothing.
#pragma once

#include <cstring>
#include <vector>

#include "block.h"
#include "job.h"

namespace covey {

class Robots {
 public:
  Robots(const Job& job, Block block) : active_(kMasked ? job.robots : 0), bodies_(kColumns ? job.robots : 0) {
    for (int i = 0; kMasked && i < job.robots; ++i)
      for (int lane = 0; lane < kLanes; ++lane) active_[i][lane] = -job.active[block.env(lane) * job.robots + i];
    share(common_.allowance, kDisturbed ? job.allowance : 0);
    for (int i = 0; kColumns && i < job.robots; ++i) {
      bodies_[i] = common_;
      for (int column = 0; column < kColumns; ++column) {
        const FloatVec figure = block.gather(job.figures + i * kColumns + column, job.robots * kColumns);
        std::memcpy(reinterpret_cast<char*>(&bodies_[i]) + column * sizeof figure, &figure, sizeof figure);
      }
    }
  }

  const Body& operator[](int i) const { return kColumns ? bodies_[i] : common_; }

  IntVec only(int i, IntVec flags) const { return kMasked ? flags & active_[i] : flags; }

  FloatVec if_both(int i, int j, FloatVec value, FloatVec otherwise) const {
    if constexpr (kMasked) return (active_[i] & active_[j]) ? value : otherwise;
    return value;
  }

  // An absent robot is infinitely far from every other.
  FloatVec squared_gap(int i, int j, Vector offset) const { return if_both(i, j, offset.squared(), all(kInfinity)); }

 private:
  // A shared allowance is no constant, so that one build serves every size of disturbance.
  static void share(float& allowance, float value) { allowance = value; }
  static void share(FloatVec&, float) {}

  std::vector<IntVec> active_;
  std::vector<Body> bodies_;
  Body common_{};
};

}  // namespace covey
