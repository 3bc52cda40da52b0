// A robot's figures and motion. The definitions, and the reasons for them, are in motion.py and motors.py.
#pragma once

#include "job.h"
#include "lanes.h"

namespace covey {

constexpr float CONSTANTS;

// A robot's figures and the parameters of its control, which `_figures` in __init__.py lists. One that the whole team
// shares is a static float, and any other is a FloatVec, so code that reads them declares its variables `auto`.
struct Body {
  FIGURES;
};

template <class A, class B>
inline auto mean(A a, B b) {
  return 0.5f * (a + b);
}

// No local struct is `const` in these headers: GCC would keep it in memory, and stall on loading it.
struct Pose {
  Vector centre;
  FloatVec heading;
  Vector forward;

  static Pose at(Vector centre, FloatVec heading) { return {centre, wrap(heading), direction(wrap(heading))}; }
  template <class Figure>
  Vector ahead(Figure distance) const {
    return centre.along(forward, all(distance));
  }
  Vector left() const { return {-forward.y, forward.x}; }
};

// A velocity in the robot's own frame. It has a slide only if some robot is holonomic.
struct Command {
  FloatVec speed, turn;
#if SLIDES
  FloatVec slide;
  static Command of(FloatVec speed, FloatVec turn, FloatVec slide = FloatVec{}) { return {speed, turn, slide}; }
#else
  static constexpr FloatVec slide{};
  static Command of(FloatVec speed, FloatVec turn, FloatVec = FloatVec{}) { return {speed, turn}; }
#endif

  FloatVec squared_speed() const { return kSlides ? square(speed) + square(slide) : square(speed); }
  FloatVec ground_speed() const { return kSlides ? sqrt(squared_speed()) : abs(speed); }

  Command operator+(Command b) const { return of(speed + b.speed, turn + b.turn, slide + b.slide); }
  Command operator-(Command b) const { return of(speed - b.speed, turn - b.turn, slide - b.slide); }
  Command operator*(FloatVec scale) const { return of(scale * speed, scale * turn, scale * slide); }
};

inline Command where(IntVec mask, Command a, Command b) {
  return Command::of(mask ? a.speed : b.speed, mask ? a.turn : b.turn, mask ? a.slide : b.slide);
}

// The rim speeds of the left and right wheels.
inline Vector wheel_speeds(const Body& body, Command command) {
  FloatVec spin = command.turn * (body.track / 2);
  return {command.speed - spin, command.speed + spin};
}

inline Command from_wheel_speeds(const Body& body, Vector speeds, FloatVec slide) {
  FloatVec left = clip(speeds.x, body.wheel_limit), right = clip(speeds.y, body.wheel_limit);
  return Command::of(0.5f * (left + right), (right - left) * (1 / body.track), slide);
}

inline Command limit_wheels(const Body& body, Command command) {
  if constexpr (kCapped) {
    const FloatVec asked = max(command.squared_speed() * square(body.per_speed), square(command.turn * body.per_turn));
    const FloatVec allowed = max(all(square(body.throttle)), all(1e-12f));
    command = command * (body.throttle / sqrt(max(asked, allowed)));
  }
  return from_wheel_speeds(body, wheel_speeds(body, command), command.slide);
}

// Where a velocity takes a robot's centre in this many seconds, without turning.
inline Vector shifted(const Pose& pose, Command velocity, FloatVec seconds) {
  Vector ahead = pose.centre.along(pose.forward, seconds * velocity.speed);
  return kSlides ? ahead.along(pose.left(), seconds * velocity.slide) : ahead;
}

// A tick turns a robot by a small angle, so a short series rotates `forward`. The heading is left unwrapped.
inline Pose move(const Pose& pose, Command velocity) {
  FloatVec turn = kTick * velocity.turn, squared = turn * turn;
  FloatVec cos_less_one = squared * (squared * (1 / 24.f) - 0.5f),
           sin = turn + turn * squared * (squared * (1 / 120.f) - 1 / 6.f);
  Vector forward = pose.forward.along(pose.forward, cos_less_one).along(pose.left(), sin);
  return {shifted(pose, velocity, all(kTick)), pose.heading + turn, forward};
}

inline Command respond(const Body& body, Command velocity, Command command) {
  if constexpr (!kCoasts) return command;
  Command change = (command - velocity) * all(body.response);
  const FloatVec turn = velocity.turn + clip(change.turn, kTick * body.max_turn_acceleration);
  if constexpr (!kSlides) return Command::of(velocity.speed + clip(change.speed, kTick * body.max_acceleration), turn);
  Command next = velocity + change * (kTick / max(change.ground_speed() * (2 * body.braking), all(kTick)));
  return Command::of(next.speed, turn, next.slide);
}

inline FloatVec braking_seconds(const Body& body, Command velocity) {
  return body.lag + velocity.ground_speed() * body.braking;
}

inline FloatVec braking_turn(const Body& body, Command velocity) {
  return (body.lag + abs(velocity.turn) * body.turn_braking) * velocity.turn;
}

inline Pose at_rest(const Body& body, const Pose& pose, Command velocity) {
  const FloatVec turn = braking_turn(body, velocity), scale = 1 / (1 + 0.25f * turn * turn);
  Vector forward = (pose.forward * (2 * scale - 1)).along(pose.left(), turn * scale);
  return {shifted(pose, velocity, braking_seconds(body, velocity)), pose.heading + turn, forward};
}

}  // namespace covey
