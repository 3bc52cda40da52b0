// The robot and its controllers. The definitions, and the reasons for them, are in robot.py and controllers.py.
#pragma once

#include "lanes.h"

namespace covey {

constexpr float kTick = 0.033f, kArenaX = 1.6f, kArenaY = 1.0f, kBoxX = 1.5f;
constexpr float kWheelRadius = 0.016f, kWheelBase = 0.11f, kTopSpeed = 0.2f;
constexpr float kMaxTravel = 1.1f * kTick * kTopSpeed;  // of any point that is steered or judged in one tick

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
  FloatVec left = clip(speeds.x, kTopSpeed), right = clip(speeds.y, kTopSpeed);
  return {0.5f * (left + right), (right - left) * (1 / kWheelBase)};
}

inline Command limit_wheels(Command command) { return from_wheel_speeds(wheel_speeds(command)); }

// A tick turns a robot by at most 0.12 rad, so a short series rotates `forward`. The heading is left unwrapped.
inline Pose move(const Pose& pose, Command command) {
  FloatVec turn = kTick * command.turn, squared = turn * turn;
  FloatVec cos_less_one = squared * (squared * (1 / 24.f) - 0.5f),
           sin = turn + turn * squared * (squared * (1 / 120.f) - 1 / 6.f);
  Vector forward = pose.forward.along(pose.forward, cos_less_one).along({-pose.forward.y, pose.forward.x}, sin);
  return {pose.centre.along(pose.forward, kTick * command.speed), pose.heading + turn, forward};
}

enum class Controller { kApproach, kPoint, kProjected, kPose, kDirect };

inline Command towards_point(Vector forward, Vector error) {
  constexpr float kGain = 0.8f, kSpeed = 0.15f, kReach = 0.03f;
  Vector velocity = error.in_frame(forward) * (kSpeed / max(sqrt(error.squared()), all(kSpeed / kGain)));
  return {velocity.x, velocity.y * (1 / kReach)};
}

OUT_OF_LINE inline Command towards_pose(Pose pose, Pose goal) {
  constexpr float kTurnGain = 2.7f, kRimSpeed = 10 * kWheelRadius, kAssumedWheelBase = 0.105f;
  Vector error = goal.centre - pose.centre;
  FloatVec goal_bearing = bearing(error.in_frame(goal.forward));
  FloatVec heading_error = wrap(goal_bearing - (pose.heading - goal.heading));
  Vector facing = direction(heading_error);
  FloatVec sinc = abs(heading_error) < 1e-6f ? all(1) : facing.y / heading_error;
  FloatVec speed = sqrt(error.squared()) * facing.x,
           turn = kTurnGain * heading_error + facing.x * sinc * (heading_error + goal_bearing);
  FloatVec scale = kRimSpeed / max(abs(speed) + abs(turn) * (kAssumedWheelBase / 2), all(kRimSpeed));
  return {scale * speed, scale * turn};
}

inline Command control(Controller controller, const Pose& pose, const Pose& goal) {
  switch (controller) {
    case Controller::kPoint:
      return towards_point(pose.forward, goal.centre - pose.centre);
    case Controller::kProjected:
      return towards_point(pose.forward, goal.centre - pose.ahead(0.03f));
    case Controller::kPose:
      return towards_pose(pose, goal);
    case Controller::kDirect:
      return {goal.centre.x, goal.centre.y};
    case Controller::kApproach:
      break;
  }
  Vector error = (goal.centre - pose.centre).in_frame(pose.forward);
  return {0.8f * error.x, 3.0f * error.y};
}

}  // namespace covey
