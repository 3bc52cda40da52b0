// The solids of solids.py, for one block.
#pragma once

#include <vector>

#include "block.h"
#include "job.h"

namespace covey {

constexpr int kRefreshTicks = REFRESH_TICKS;

struct HalfPlane {
  Vector normal;
  FloatVec offset;

  FloatVec distance(Vector point) const { return normal.dot(point) + offset; }
};

// The two solids that were nearest to a point, and how near the others can come before the next search.
struct Nearest {
  HalfPlane planes[2];
  FloatVec others;
};

class Solid {
 public:
  void load(int lane, const float* row) {
    centre_.x[lane] = row[0], centre_.y[lane] = row[1], axis_.x[lane] = row[2], axis_.y[lane] = row[3];
    half_.x[lane] = row[4], half_.y[lane] = row[5], radius_[lane] = row[6];
  }

  FloatVec distance(Vector point) const { return sqrt(beyond(point).squared()) - radius_; }

  // Also sets `away` to the vector from the box's nearest point, before its rounding, to `point`.
  FloatVec distance(Vector point, Vector& away) const {
    away = beyond(point).in_frame({axis_.x, -axis_.y});
    return sqrt(away.squared()) - radius_;
  }

 private:
  Vector beyond(Vector point) const {
    Vector local = (point - centre_).in_frame(axis_);
    return local - Vector{clip(local.x, -half_.x, half_.x), clip(local.y, -half_.y, half_.y)};
  }

  Vector centre_, axis_, half_;
  FloatVec radius_;
};

class Solids {
 public:
  Solids(const Job& job, Block block) : solids_(kSolids ? job.solid_count : 0) {
    for (int lane = 0; kSolids && lane < kLanes; ++lane) {
      const float* rows = job.solids + block.env(lane) * 7 * job.solid_count;
      for (int k = 0; k < job.solid_count; ++k) solids_[k].load(lane, rows + 7 * k);
    }
  }

  // The point moves by at most `travel` in a tick.
  Nearest nearest(Vector point, FloatVec travel) const {
    FloatVec gaps[3] = {all(kFar), all(kFar), all(kFar)};
    Vector aways[2]{};
    for (const Solid& solid : solids_) {
      Vector away;
      const FloatVec gap = solid.distance(point, away);
      const IntVec first = gap < gaps[0], second = gap < gaps[1];
      aways[1] = where(first, aways[0], where(second, away, aways[1]));
      aways[0] = where(first, away, aways[0]);
      gaps[2] = min(gaps[2], max(gaps[1], gap));
      gaps[1] = min(gaps[1], max(gaps[0], gap));
      gaps[0] = min(gaps[0], gap);
    }
    Nearest found{{}, gaps[2] - static_cast<float>(kRefreshTicks) * travel};
    UNROLL for (int k = 0; k < 2; ++k) {
      Vector normal = aways[k] * (1 / max(sqrt(aways[k].squared()), all(1e-6f)));
      found.planes[k] = {normal, gaps[k] - normal.dot(point)};
    }
    return found;
  }

  // Whether a disc's move ends within `margin` of a solid, and nearer to it than before.
  OUT_OF_LINE IntVec approaches(Vector before, FloatVec old_radius, Vector after, FloatVec radius,
                                FloatVec margin) const {
    IntVec found{};
    for (const Solid& solid : solids_)
      found |= solid.distance(after) - radius < min(solid.distance(before) - old_radius, margin);
    return found;
  }

  OUT_OF_LINE IntVec touches(Vector centre, FloatVec radius) const {
    IntVec found{};
    for (const Solid& solid : solids_) found |= solid.distance(centre) <= radius;
    return found;
  }

 private:
  std::vector<Solid> solids_;
};

}  // namespace covey
