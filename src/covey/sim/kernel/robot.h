// The robot and its controllers. The definitions, and the reasons for them, are in motion.py and controllers.py.
#pragma once

#include <algorithm>

#include "lanes.h"

namespace covey {

// The robot's and the arena's measurements, and the parameters of control. `_constants` in __init__.py lists them.
constexpr float CONSTANTS;

// How far a look-ahead point or a collision point can move in one tick, by driving or by turning.
constexpr float kMaxReach = std::max({kRobustReach, kStandardReach, kCollisionReach});
constexpr float kMaxTravel = 1.1f * kTick * kMaxSpeed * std::max(1.f, 2 * kMaxReach / kWheelBase);

struct Pose {
  Vector centre;
  FloatVec heading;
  Vector forward;

  static Pose at(Vector centre, FloatVec heading) { return {centre, wrap(heading), direction(wrap(heading))}; }
  Vector ahead(float distance) const { return centre.along(forward, all(distance)); }
};

struct Command {
  FloatVec speed, turn;
};

// The rim speeds of the left and right wheels.
inline Vector wheel_speeds(Command command) {
  FloatVec spin = command.turn * (kWheelBase / 2);
  return {command.speed - spin, command.speed + spin};
}

inline Command from_wheel_speeds(Vector speeds) {
  FloatVec left = clip(speeds.x, kMaxSpeed), right = clip(speeds.y, kMaxSpeed);
  return {0.5f * (left + right), (right - left) * (1 / kWheelBase)};
}

inline Command limit_wheels(Command command) { return from_wheel_speeds(wheel_speeds(command)); }

// A tick turns a robot by a small angle, so a short series rotates `forward`. The heading is left unwrapped.
inline Pose move(const Pose& pose, Command command) {
  FloatVec turn = kTick * command.turn, squared = turn * turn;
  FloatVec cos_less_one = squared * (squared * (1 / 24.f) - 0.5f),
           sin = turn + turn * squared * (squared * (1 / 120.f) - 1 / 6.f);
  Vector forward = pose.forward.along(pose.forward, cos_less_one).along({-pose.forward.y, pose.forward.x}, sin);
  return {pose.centre.along(pose.forward, kTick * command.speed), pose.heading + turn, forward};
}

enum class Controller { kApproach, kPoint, kProjected, kPose, kDirect };

inline Command towards_point(Vector forward, Vector error) {
  Vector velocity = error.in_frame(forward) * (kPointSpeed / max(sqrt(error.squared()), all(kPointSpeed / kGain)));
  return {velocity.x, velocity.y * (1 / kPointReach)};
}

OUT_OF_LINE inline Command towards_pose(Pose pose, Pose goal) {
  constexpr float kRimSpeed = kPoseWheelRate * kWheelRadius;
  Vector error = goal.centre - pose.centre;
  FloatVec goal_bearing = bearing(error.in_frame(goal.forward));
  FloatVec heading_error = wrap(goal_bearing - (pose.heading - goal.heading));
  Vector facing = direction(heading_error);
  FloatVec sinc = abs(heading_error) < 1e-6f ? all(1) : facing.y / heading_error;
  FloatVec speed = kPoseGain * sqrt(error.squared()) * facing.x,
           turn = kPoseTurnGain * heading_error +
                  kPoseGain * facing.x * sinc * (heading_error + kPoseHeadingGain * goal_bearing);
  FloatVec scale = kRimSpeed / max(abs(speed) + abs(turn) * (kPoseWheelBase / 2), all(kRimSpeed));
  return {scale * speed, scale * turn};
}

inline Command control(Controller controller, const Pose& pose, const Pose& goal) {
  switch (controller) {
    case Controller::kPoint:
      return towards_point(pose.forward, goal.centre - pose.centre);
    case Controller::kProjected:
      return towards_point(pose.forward, goal.centre - pose.ahead(kPointReach));
    case Controller::kPose:
      return towards_pose(pose, goal);
    case Controller::kDirect:
      return {goal.centre.x, goal.centre.y};
    case Controller::kApproach:
      break;
  }
  Vector error = (goal.centre - pose.centre).in_frame(pose.forward);
  return {kGain * error.x, kTurnGain * error.y};
}

}  // namespace covey
