// The barriers of barriers.py and the constraints of solver.py. Each velocity is in its own robot's frame, where the
// wheel limit is a constant and a command needs no rotation.
#pragma once

#include "solids.h"

namespace covey {

inline float wall_allowance(float allowance) { return allowance > kWallSlack ? 0.4f * allowance : 0; }
inline FloatVec approach_speed(FloatVec room) { return max(kLinearGain * room, all(-kMaxPush)); }

// Tracks convergence in one sweep. A change that is only rounding becomes exactly zero, so that further sweeps leave a
// converged lane as it is. Stopping once all lanes have converged then makes no lane's result depend on the others.
class Sweep {
 public:
  FloatVec threshold(FloatVec change) {
    change = abs(change) > 5e-7f ? change : FloatVec{};
    changed_ |= (IntVec)change;
    return change;
  }

  bool changed() const { return any(changed_ != 0); }

 private:
  IntVec changed_{};
};

// low <= normal . velocity <= high. The multiplier is set so that this is tight, or to zero if it is inactive.
inline void relax_interval(Sweep& sweep, Vector& velocity, FloatVec& multiplier, Vector normal, FloatVec low,
                           FloatVec high) {
  FloatVec along = normal.dot(velocity);
  FloatVec change = sweep.threshold(clip(-multiplier, low - along, high - along));
  multiplier += change;
  velocity = velocity.along(normal, change);
}

// The barrier condition of robots i and j: normal_i . velocity_i - normal_j . velocity_j >= bound.
class Pair {
 public:
  // Sets the constraint for this tick, and applies the last tick's multiplier.
  template <class Barrier>
  void warm_start(Vector offset, FloatVec squared, Vector forward_i, Vector forward_j, Vector& velocity_i,
                  Vector& velocity_j, float allowance) {
    FloatVec h = squared - square(Barrier::kRadius);
    normal_i_ = offset.in_frame(forward_i);
    normal_j_ = offset.in_frame(forward_j);
    IntVec near = squared < square(kCutoff);
    FloatVec bound = Barrier::margin(normal_i_, normal_j_) - kBarrierGain / 2 * cube(h);
    if constexpr (kCompensated)
      bound = max(bound, kLinearGain / 2 * (square(Barrier::kRadius + 2 * allowance) - squared));
    bound_ = near ? bound : all(-kInfinity);
    multiplier_ = near ? multiplier_ : FloatVec{};
    step_size_ = 0.5f / max(squared, all(square(kMinOffset)));
    apply(multiplier_, velocity_i, velocity_j);
  }

  // Where the points coincide h has no gradient, so the centres give the direction, or else the robots' order does.
  void separate(IntVec meet, const Pose& pose_i, const Pose& pose_j, bool i_is_first, Vector& velocity_i,
                Vector& velocity_j) {
    const Vector centres = pose_i.centre - pose_j.centre, order{all(i_is_first ? -kMinOffset : kMinOffset), FloatVec{}};
    const Vector normal = where(centres.squared() < square(kSamePlace), order, centres);
    const FloatVec applied = meet ? multiplier_ : FloatVec{};
    apply(-applied, velocity_i, velocity_j);
    normal_i_ = where(meet, normal.in_frame(pose_i.forward), normal_i_);
    normal_j_ = where(meet, normal.in_frame(pose_j.forward), normal_j_);
    step_size_ = meet ? 0.5f / max(normal.squared(), all(square(kMinOffset))) : step_size_;
    apply(applied, velocity_i, velocity_j);
  }

  void relax(Sweep& sweep, Vector& velocity_i, Vector& velocity_j) {
    FloatVec violation = (bound_ - normal_i_.x * velocity_i.x - normal_i_.y * velocity_i.y) + normal_j_.dot(velocity_j);
    FloatVec change = sweep.threshold(max(step_size_ * violation, -multiplier_));
    multiplier_ += change;
    apply(change, velocity_i, velocity_j);
  }

  void deactivate() { multiplier_ = FloatVec{}; }

 private:
  void apply(FloatVec multiplier, Vector& velocity_i, Vector& velocity_j) const {
    velocity_i = velocity_i.along(normal_i_, multiplier);
    velocity_j = velocity_j - normal_j_ * multiplier;
  }

  Vector normal_i_, normal_j_;
  FloatVec bound_, step_size_, multiplier_;
};

// Keeps the look-ahead point off the two nearest solids.
class SolidConstraints {
 public:
  // Returns the point's distance from the nearer one.
  FloatVec warm_start(const Nearest& nearest, Vector point, Vector forward, float clearance, Vector& velocity) {
    FloatVec distances[2];
    UNROLL for (int k = 0; k < 2; ++k) {
      distances[k] = nearest.planes[k].distance(point);
      normals_[k] = nearest.planes[k].normal.in_frame(forward);
      highs_[k] = approach_speed(distances[k] - clearance);
    }
    active_ = active_ && any(multipliers_[0] + multipliers_[1] > 0);
    if (active_) velocity = velocity.along(normals_[0], multipliers_[0]).along(normals_[1], multipliers_[1]);
    return min(distances[0], distances[1]);
  }

  void relax(Sweep& sweep, Vector& velocity) {
    // Usually neither binds in any lane. A branch then keeps them out of the chain of dependent operations.
    if (!active_ && !any(min(slack(0, velocity), slack(1, velocity)) < 0)) return;
    active_ = true;
    UNROLL for (int k = 0; k < 2; ++k) {
      const FloatVec change = sweep.threshold(-min(slack(k, velocity), multipliers_[k]));
      multipliers_[k] += change;
      velocity = velocity.along(normals_[k], change);
    }
  }

 private:
  FloatVec slack(int k, Vector velocity) const {
    return highs_[k] + normals_[k].x * velocity.x + normals_[k].y * velocity.y;
  }

  Vector normals_[2];
  FloatVec highs_[2], multipliers_[2];  // the fastest approach to each, and its multiplier
  bool active_;
};

// A barrier object holds one robot's speed and wall constraints, with a `warm_start` and a `relax` like a pair's.
class Robust {
 public:
  static constexpr float kReach = kRobustReach, kRadius = kRobustRadius;

  static FloatVec margin(Vector normal_i, Vector normal_j) {
    return kWheelRateError * kWheelRadius *
           (max(abs(normal_i.x), abs(normal_i.y) * (1 / kLever)) +
            max(abs(normal_j.x), abs(normal_j.y) * (1 / kLever)));
  }

  void warm_start(const Pose& pose, Vector& velocity, float allowance) {
    FloatVec room = min(kLastX - abs(pose.centre.x), kLastY - abs(pose.centre.y));
    if constexpr (kCompensated) allowance_ = wall_allowance(allowance), room -= allowance_;
    safe_speed_ = min(kWallGain * room, all(kMaxSpeed));
    active_ = active_ && any(abs(wall_multiplier_) + abs(left_multiplier_) + abs(right_multiplier_) > 0);
    if (!active_) return;
    find_walls(pose);
    velocity.x += wall_multiplier_ + kAhead * (left_multiplier_ + right_multiplier_);
    velocity.y += kAside * (right_multiplier_ - left_multiplier_);
  }

  void relax(Sweep& sweep, const Pose& pose, Vector& velocity) {
    if (!active_) {
      // Usually no lane is near a wall or a wheel's limit, and then the intervals would change nothing.
      if (!any(abs(velocity.x) + kLever * abs(velocity.y) > safe_speed_)) return;
      active_ = true;
      find_walls(pose);
    }
    relax_interval(sweep, velocity, wall_multiplier_, {all(1), FloatVec{}}, backwards_, forwards_);
    relax_interval(sweep, velocity, left_multiplier_, {all(kAhead), all(-kAside)}, all(-kRim), all(kRim));
    relax_interval(sweep, velocity, right_multiplier_, {all(kAhead), all(kAside)}, all(-kRim), all(kRim));
  }

 private:
  static constexpr float kLastX = kArenaX - kWallGap, kLastY = kArenaY - kWallGap;
  static constexpr float kWallGain = kMaxSpeed / (kLastX - kBoxX);
  static constexpr float kLever = kWheelBase / 2 / kReach, kAhead = kWheelCosine;  // 1 / hypot(1, kLever)
  static constexpr float kAside = kLever * kAhead, kRim = kMaxSpeed * kAhead;

  void find_walls(const Pose& pose) {
    Vector facing = pose.forward, at = pose.centre;
    FloatVec x = facing.x < 0 ? -at.x : at.x, gain_x = kWallGain / max(abs(facing.x), all(1e-6f));
    FloatVec y = facing.y < 0 ? -at.y : at.y, gain_y = kWallGain / max(abs(facing.y), all(1e-6f));
    if constexpr (kCompensated) {
      auto limit = [&](FloatVec room, FloatVec gain, FloatVec facing) {
        const FloatVec cosine = max(abs(facing), all(0.5f));
        room -= allowance_;
        return room < 0 ? approach_speed(room / (cosine * cosine) * abs(facing)) : gain * room;
      };
      const FloatVec forwards = min(limit(kLastX - x, gain_x, facing.x), limit(kLastY - y, gain_y, facing.y));
      const FloatVec backwards = min(limit(kLastX + x, gain_x, facing.x), limit(kLastY + y, gain_y, facing.y));
      const FloatVec conflict = 0.5f * min(backwards + forwards, FloatVec{});
      forwards_ = forwards - conflict, backwards_ = conflict - backwards;
      return;
    }
    forwards_ = max(min(gain_x * (kLastX - x), gain_y * (kLastY - y)), FloatVec{});
    backwards_ = -max(min(gain_x * (kLastX + x), gain_y * (kLastY + y)), FloatVec{});
  }

  FloatVec safe_speed_, backwards_, forwards_, wall_multiplier_, left_multiplier_, right_multiplier_;
  float allowance_;
  bool active_;
};

class Standard {
 public:
  static constexpr float kReach = kStandardReach, kRadius = kStandardRadius;

  static FloatVec margin(Vector, Vector) { return FloatVec{}; }

  void warm_start(const Pose& pose, Vector& velocity, float allowance) {
    auto towards_wall = [allowance](FloatVec distance) {
      FloatVec speed = kStandardWallShare * kBarrierGain * cube(distance - kRadius / 2);
      if constexpr (kCompensated)
        speed = min(speed, kLinearGain * (distance - kRadius / 2 - wall_allowance(allowance)));
      return clip(speed, kOctagon);
    };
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
  static constexpr float kDiagonal = 0.707106781f, kOctagon = kMaxSpeed * 0.923879533f;  // cos(pi / 8)

  struct IntervalConstraint {
    Vector normal;
    FloatVec low, high;
  } intervals_[4];
  FloatVec multipliers_[4];
};

}  // namespace covey
