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
  Real admit(Real change) {
    change = abs(change) > 5e-7f ? change : Real{};
    changed_ |= (Whole)change;
    return change;
  }

  bool changed() const { return any(changed_ != 0); }

 private:
  Whole changed_{};
};

// low <= normal . velocity <= high. Changes the push so that this just holds, or lets go.
inline void relax_slab(Sweep& sweep, Vector& velocity, Real& push, Vector normal, Real low, Real high) {
  Real along = normal.dot(velocity);
  Real change = sweep.admit(clip(-push, low - along, high - along));
  push += change;
  velocity = velocity.along(normal, change);
}

// mine . (my velocity) - yours . (your velocity) >= least.
class Pair {
 public:
  // Sets the constraint for this tick, and applies the last tick's push.
  template <class Barrier>
  void aim(Vector offset, Vector my_forward, Vector your_forward, Vector& me, Vector& you) {
    Real squared = offset.squared(), h = squared - square(Barrier::kRadius);
    mine_ = offset.seen_from(my_forward);
    yours_ = offset.seen_from(your_forward);
    Whole near = squared < square(kFar);
    least_ = near ? Barrier::margin(mine_, yours_) - kBarrierGain / 2 * cube(h) : all(-INFINITY);
    push_ = near ? push_ : Real{};
    give_ = 0.5f / max(squared, all(square(kShortestOffset)));
    apply(push_, me, you);
  }

  void relax(Sweep& sweep, Vector& me, Vector& you) {
    Real shortfall = (least_ - mine_.x * me.x - mine_.y * me.y) + yours_.dot(you);
    Real change = sweep.admit(max(give_ * shortfall, -push_));
    push_ += change;
    apply(change, me, you);
  }

  void release() { push_ = Real{}; }

 private:
  void apply(Real push, Vector& me, Vector& you) const {
    me = me.along(mine_, push);
    you = you - yours_ * push;
  }

  Vector mine_, yours_;
  Real least_, give_, push_;
};

// A barrier object holds one robot's own limits, with an `aim` and a `relax` like a pair's.
class Robust {
 public:
  static constexpr float kReach = 0.05f, kRadius = 0.2f;

  static Real margin(Vector mine, Vector yours) {
    return 5 * kWheelRadius *
           (max(abs(mine.x), abs(mine.y) * (1 / kLever)) + max(abs(yours.x), abs(yours.y) * (1 / kLever)));
  }

  void aim(const Pose& pose, Vector& velocity) {
    Real room = min(kLastX - abs(pose.centre.x), kLastY - abs(pose.centre.y));
    surely_allowed_ = min(kWallGain * room, all(kTopSpeed));
    engaged_ = engaged_ && any(abs(wall_push_) + abs(left_push_) + abs(right_push_) > 0);
    if (!engaged_) return;
    find_walls(pose);
    velocity.x += wall_push_ + kAhead * (left_push_ + right_push_);
    velocity.y += kAside * (right_push_ - left_push_);
  }

  void relax(Sweep& sweep, const Pose& pose, Vector& velocity) {
    if (!engaged_) {
      // Mostly no lane is near a wall or a wheel's limit, and then the slabs would change nothing.
      if (!any(abs(velocity.x) + kLever * abs(velocity.y) > surely_allowed_)) return;
      engaged_ = true;
      find_walls(pose);
    }
    relax_slab(sweep, velocity, wall_push_, {all(1), Real{}}, backwards_, forwards_);
    relax_slab(sweep, velocity, left_push_, {all(kAhead), all(-kAside)}, all(-kRim), all(kRim));
    relax_slab(sweep, velocity, right_push_, {all(kAhead), all(kAside)}, all(-kRim), all(kRim));
  }

 private:
  static constexpr float kWallGap = 0.05f, kLastX = kArenaX - kWallGap, kLastY = kArenaY - kWallGap;
  static constexpr float kWallGain = kTopSpeed / (kLastX - kBoxX);
  static constexpr float kLever = kWheelBase / 2 / kReach, kAhead = 0.672672794f;  // 1 / hypot(1, kLever)
  static constexpr float kAside = kLever * kAhead, kRim = kTopSpeed * kAhead;

  void find_walls(const Pose& pose) {
    Vector facing = pose.forward, at = pose.centre;
    Real x = facing.x < 0 ? -at.x : at.x, gain_x = kWallGain / max(abs(facing.x), all(1e-6f));
    Real y = facing.y < 0 ? -at.y : at.y, gain_y = kWallGain / max(abs(facing.y), all(1e-6f));
    forwards_ = max(min(gain_x * (kLastX - x), gain_y * (kLastY - y)), Real{});
    backwards_ = -max(min(gain_x * (kLastX + x), gain_y * (kLastY + y)), Real{});
  }

  Real surely_allowed_, backwards_, forwards_, wall_push_, left_push_, right_push_;
  bool engaged_;
};

class Standard {
 public:
  static constexpr float kReach = 0.03f, kRadius = 0.18f;

  static Real margin(Vector, Vector) { return Real{}; }

  void aim(const Pose& pose, Vector& velocity) {
    Vector point = pose.ahead(kReach), facing = pose.forward;
    Real sum = kDiagonal * (facing.x + facing.y), difference = kDiagonal * (facing.x - facing.y);
    slabs_[0] = {{sum, difference}, all(-kOctagon), all(kOctagon)};
    slabs_[1] = {{difference, -sum}, all(-kOctagon), all(kOctagon)};
    slabs_[2] = {{facing.x, -facing.y}, -towards_wall(kArenaX + point.x), towards_wall(kArenaX - point.x)};
    slabs_[3] = {{facing.y, facing.x}, -towards_wall(kArenaY + point.y), towards_wall(kArenaY - point.y)};
    UNROLL for (int k = 0; k < 4; ++k) velocity = velocity.along(slabs_[k].normal, pushes_[k]);
  }

  void relax(Sweep& sweep, const Pose&, Vector& velocity) {
    UNROLL for (int k = 0; k < 4; ++k)
        relax_slab(sweep, velocity, pushes_[k], slabs_[k].normal, slabs_[k].low, slabs_[k].high);
  }

 private:
  static constexpr float kDiagonal = 0.707106781f, kOctagon = kTopSpeed * 0.923879533f;  // cos(pi / 8)

  static Real towards_wall(Real distance) { return clip(0.4f * kBarrierGain * cube(distance - kRadius / 2), kOctagon); }

  struct Slab {
    Vector normal;
    Real low, high;
  } slabs_[4];
  Real pushes_[4];
};

}  // namespace covey
