// Which robots play in each lane's episode. Unless the build is MASKED, all do, and this costs nothing.
#pragma once

#include <vector>

#include "block.h"
#include "job.h"

namespace covey {

class Presence {
 public:
  Presence(const Job& job, Block block) : active_(kMasked ? job.robots : 0) {
    for (int i = 0; kMasked && i < job.robots; ++i)
      for (int lane = 0; lane < kLanes; ++lane) active_[i][lane] = -job.active[block.env(lane) * job.robots + i];
  }

  IntVec only(int i, IntVec flags) const { return kMasked ? flags & active_[i] : flags; }

  FloatVec if_both(int i, int j, FloatVec value, FloatVec otherwise) const {
    if constexpr (kMasked) return (active_[i] & active_[j]) ? value : otherwise;
    return value;
  }

  // An absent robot is infinitely far from every other.
  FloatVec squared_gap(int i, int j, Vector offset) const { return if_both(i, j, offset.squared(), all(kInfinity)); }

 private:
  std::vector<IntVec> active_;
};

}  // namespace covey
