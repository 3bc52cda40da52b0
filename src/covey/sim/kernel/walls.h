// The walls of walls.py: the sides of the arena's rectangle, or those of its map.
#pragma once

#include "solids.h"

namespace covey {

class Walls {
 public:
  explicit Walls(const Job& job) : map_(job.map) {}

  FloatVec distance(Vector point) const {
    if constexpr (!kMap) return min(kArenaX - abs(point.x), kArenaY - abs(point.y));
    Vector unused;
    return interpolated(point, unused);
  }

  Nearest nearest(Vector point, FloatVec step) const {
    if constexpr (kMap) {
      HalfPlane first = tangent(point);
      return {{first, tangent(point.along(first.normal, step))}, all(kFar)};
    }
    const FloatVec x = point.x < 0 ? all(1) : all(-1), y = point.y < 0 ? all(1) : all(-1);
    return {{{{x, FloatVec{}}, all(kArenaX)}, {{FloatVec{}, y}, all(kArenaY)}}, all(kFar)};
  }

  // A robot's latest look-up. Along each axis the field changes no faster than the point moves.
  struct Known {
    Vector point;
    FloatVec distance;
  };

  // The distance, unless it is sure to be above `wanted` in every lane. The result is then a lower bound on it.
  FloatVec distance_if_within(FloatVec wanted, Vector point, Known& known) const {
    if constexpr (!kMap) return distance(point);
    const FloatVec bound = known.distance - 1.001f * (abs(point.x - known.point.x) + abs(point.y - known.point.y));
    if (!any(bound <= wanted)) return bound;
    known = {point, distance(point)};
    return known.distance;
  }

 private:
  HalfPlane tangent(Vector point) const {
    Vector gradient;
    const FloatVec gap = interpolated(point, gradient), slope = sqrt(gradient.squared());
    Vector normal = where(slope < kRidge, Vector{}, gradient * (1 / max(slope, all(kRidge))));
    return {normal, slope < kRidge ? all(kFar) : gap - normal.dot(point)};
  }

  // NaN is clipped to 0, so no point can lie outside the array.
  OUT_OF_LINE FloatVec interpolated(Vector point, Vector& gradient) const {
    const FloatVec x = clip((point.x - map_.x) * map_.per_metre, FloatVec{}, all(map_.columns - 1.5f));
    const FloatVec y = clip((point.y - map_.y) * map_.per_metre, FloatVec{}, all(map_.rows - 1.5f));
    const IntVec column = __builtin_convertvector(x, IntVec), row = __builtin_convertvector(y, IntVec);
    const IntVec index = row * map_.columns + column;
    FloatVec a, b, c, d;
    UNROLL for (int lane = 0; lane < kLanes; ++lane) {
      const float *below = map_.values + index[lane], *above = below + map_.columns;
      a[lane] = below[0], b[lane] = below[1], c[lane] = above[0], d[lane] = above[1];
    }
    const FloatVec across = x - to_float(column), up = y - to_float(row);
    const FloatVec low = a + across * (b - a), high = c + across * (d - c);
    gradient = {(b - a + up * (d - c - b + a)) * map_.per_metre, (high - low) * map_.per_metre};
    return low + up * (high - low);
  }

  const MapArrays map_;
};

}  // namespace covey
