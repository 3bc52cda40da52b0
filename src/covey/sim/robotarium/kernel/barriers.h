// The barriers of barriers.py and the constraints of solver.py. Each velocity is in its own robot's frame, where the
// wheel limit is a constant and a command needs no turning.
#pragma once

#include "robot.h"

namespace covey {

constexpr float kBarrierGain = 150, kShortestOffset = 0.01f, kFar = 0.45f;

// Watches one sweep. A change that is only rounding becomes exactly zero, so that further sweeps leave a converged lane
// as it is. Stopping once all lanes have converged then changes no lane's result, whoever its neighbours are.
class Sweep {
 public:
  FloatVec admit(FloatVec change) {
    change = abs(change) > 5e-7f ? change : FloatVec{};
    changed_ |= (IntVec)change;
    return change;
  }

  bool changed() const { return any(changed_ != 0); }

 private:
  IntVec changed_{};
};

// low <= normal . velocity <= high. Changes the multiplier so that this just holds, or lets go.
inline void relax_interval(Sweep& sweep, Vector& velocity, FloatVec& multiplier, Vector normal, FloatVec low,
                           FloatVec high) {
  FloatVec along = normal.dot(velocity);
  FloatVec change = sweep.admit(clip(-multiplier, low - along, high - along));
  multiplier += change;
  velocity = velocity.along(normal, change);
}

// mine . (my velocity) - yours . (your velocity) >= least.
class Pair {
 public:
  // Sets the constraint for this tick, and applies the last tick's multiplier.
  template <class Barrier>
  void warm_start(Vector offset, Vector my_forward, Vector your_forward, Vector& me, Vector& you) {
    FloatVec squared = offset.squared(), h = squared - square(Barrier::kRadius);
    mine_ = offset.seen_from(my_forward);
    yours_ = offset.seen_from(your_forward);
    IntVec near = squared < square(kFar);
    least_ = near ? Barrier::margin(mine_, yours_) - kBarrierGain / 2 * cube(h) : all(-INFINITY);
    multiplier_ = near ? multiplier_ : FloatVec{};
    step_size_ = 0.5f / max(squared, all(square(kShortestOffset)));
    apply(multiplier_, me, you);
  }

  void relax(Sweep& sweep, Vector& me, Vector& you) {
    FloatVec shortfall = (least_ - mine_.x * me.x - mine_.y * me.y) + yours_.dot(you);
    FloatVec change = sweep.admit(max(step_size_ * shortfall, -multiplier_));
    multiplier_ += change;
    apply(change, me, you);
  }

  void release() { multiplier_ = FloatVec{}; }

 private:
  void apply(FloatVec multiplier, Vector& me, Vector& you) const {
    me = me.along(mine_, multiplier);
    you = you - yours_ * multiplier;
  }

  Vector mine_, yours_;
  FloatVec least_, step_size_, multiplier_;
};

// A barrier object holds one robot's own limits, with an `warm_start` and a `relax` like a pair's.
class Robust {
 public:
  static constexpr float kReach = 0.05f, kRadius = 0.2f;

  static FloatVec margin(Vector mine, Vector yours) {
    return 5 * kWheelRadius *
           (max(abs(mine.x), abs(mine.y) * (1 / kLever)) + max(abs(yours.x), abs(yours.y) * (1 / kLever)));
  }

  void warm_start(const Pose& pose, Vector& velocity) {
    FloatVec room = min(kLastX - abs(pose.centre.x), kLastY - abs(pose.centre.y));
    surely_allowed_ = min(kWallGain * room, all(kTopSpeed));
    engaged_ = engaged_ && any(abs(wall_multiplier_) + abs(left_multiplier_) + abs(right_multiplier_) > 0);
    if (!engaged_) return;
    find_walls(pose);
    velocity.x += wall_multiplier_ + kAhead * (left_multiplier_ + right_multiplier_);
    velocity.y += kAside * (right_multiplier_ - left_multiplier_);
  }

  void relax(Sweep& sweep, const Pose& pose, Vector& velocity) {
    if (!engaged_) {
      // Mostly no lane is near a wall or a wheel's limit, and then the intervals would change nothing.
      if (!any(abs(velocity.x) + kLever * abs(velocity.y) > surely_allowed_)) return;
      engaged_ = true;
      find_walls(pose);
    }
    relax_interval(sweep, velocity, wall_multiplier_, {all(1), FloatVec{}}, backwards_, forwards_);
    relax_interval(sweep, velocity, left_multiplier_, {all(kAhead), all(-kAside)}, all(-kRim), all(kRim));
    relax_interval(sweep, velocity, right_multiplier_, {all(kAhead), all(kAside)}, all(-kRim), all(kRim));
  }

 private:
  static constexpr float kWallGap = 0.05f, kLastX = kArenaX - kWallGap, kLastY = kArenaY - kWallGap;
  static constexpr float kWallGain = kTopSpeed / (kLastX - kBoxX);
  static constexpr float kLever = kWheelBase / 2 / kReach, kAhead = 0.672672794f;  // 1 / hypot(1, kLever)
  static constexpr float kAside = kLever * kAhead, kRim = kTopSpeed * kAhead;

  void find_walls(const Pose& pose) {
    Vector facing = pose.forward, at = pose.centre;
    FloatVec x = facing.x < 0 ? -at.x : at.x, gain_x = kWallGain / max(abs(facing.x), all(1e-6f));
    FloatVec y = facing.y < 0 ? -at.y : at.y, gain_y = kWallGain / max(abs(facing.y), all(1e-6f));
    forwards_ = max(min(gain_x * (kLastX - x), gain_y * (kLastY - y)), FloatVec{});
    backwards_ = -max(min(gain_x * (kLastX + x), gain_y * (kLastY + y)), FloatVec{});
  }

  FloatVec surely_allowed_, backwards_, forwards_, wall_multiplier_, left_multiplier_, right_multiplier_;
  bool engaged_;
};

class Standard {
 public:
  static constexpr float kReach = 0.03f, kRadius = 0.18f;

  static FloatVec margin(Vector, Vector) { return FloatVec{}; }

  void warm_start(const Pose& pose, Vector& velocity) {
    Vector point = pose.ahead(kReach), facing = pose.forward;
    FloatVec sum = kDiagonal * (facing.x + facing.y), difference = kDiagonal * (facing.x - facing.y);
    intervals_[0] = {{sum, difference}, all(-kOctagon), all(kOctagon)};
    intervals_[1] = {{difference, -sum}, all(-kOctagon), all(kOctagon)};
    intervals_[2] = {{facing.x, -facing.y}, -towards_wall(kArenaX + point.x), towards_wall(kArenaX - point.x)};
    intervals_[3] = {{facing.y, facing.x}, -towards_wall(kArenaY + point.y), towards_wall(kArenaY - point.y)};
    UNROLL for (int k = 0; k < 4; ++k) velocity = velocity.along(intervals_[k].normal, multipliers_[k]);
  }

  void relax(Sweep& sweep, const Pose&, Vector& velocity) {
    UNROLL for (int k = 0; k < 4; ++k)
        relax_interval(sweep, velocity, multipliers_[k], intervals_[k].normal, intervals_[k].low, intervals_[k].high);
  }

 private:
  static constexpr float kDiagonal = 0.707106781f, kOctagon = kTopSpeed * 0.923879533f;  // cos(pi / 8)

  static FloatVec towards_wall(FloatVec distance) {
    return clip(0.4f * kBarrierGain * cube(distance - kRadius / 2), kOctagon);
  }

  struct IntervalConstraint {
    Vector normal;
    FloatVec low, high;
  } intervals_[4];
  FloatVec multipliers_[4];
};

}  // namespace covey
