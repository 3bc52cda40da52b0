"""Motion, controllers and the single-integrator mappings, as public functions of arrays with a row for each robot.

Each checks its arguments, and then calls a compiled form of the definition that training runs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from covey.sim import motion
from covey.sim.control import controllers
from covey.sim.control.parameters import Parameters
from covey.sim.functions.arguments import number, rows
from covey.sim.motion import Command, Number, Pose, Vector
from covey.sim.robots import ROBOTARIUM_ROBOT

GivenPoses = Float[ArrayLike, "robots 3"]
GivenPairs = Float[ArrayLike, "robots 2"]
Pairs = Float[Array, "robots 2"]


def move(poses: GivenPoses, commands: GivenPairs) -> Float[Array, "robots 3"]:
    """Return the poses `[N, 3]` after one tick (0.033 s) of the commands `[N, 2]`.

    Each wheel's speed is clipped to its limit. No barrier or guard is applied.
    """
    poses = rows("poses", poses, 3)
    return _move(poses, rows("commands", commands, 2, robots=len(poses)))


def position_controller(
    poses: GivenPoses, goals: GivenPairs, *, gain: Number = Parameters.gain, turn_gain: Number = Parameters.turn_gain
) -> Pairs:
    """Return commands `[N, 2]` that drive the robots towards the goals `[N, 2]`. This is the `approach` controller.

    The linear velocity is `gain` times how far the goal lies ahead of the robot. The angular velocity is `turn_gain`
    times how far it lies to the left.
    """
    poses = rows("poses", poses, 3)
    goals = rows("goals", goals, 2, robots=len(poses))
    return _control(controllers.approach, poses, goals, **_gains(gain=gain, turn_gain=turn_gain))


def pose_controller(
    poses: GivenPoses,
    goals: GivenPoses,
    *,
    gain: Number = 1.0,
    turn_gain: Number = Parameters.pose_turn_gain,
    heading_gain: Number = 1.0,
) -> Pairs:
    """Return commands `[N, 2]` that drive the robots to the positions and headings in `goals`, `[N, 3]`.

    This is the `pose` controller.
    """
    poses = rows("poses", poses, 3)
    goals = rows("goals", goals, 3, robots=len(poses))
    gains = _gains(gain=gain, turn_gain=turn_gain, heading_gain=heading_gain)
    return _control(controllers.to_pose, poses, goals, **{f"pose_{name}": x for name, x in gains.items()})


def si_position_controller(
    positions: GivenPairs,
    goals: GivenPairs,
    *,
    gain: Number = Parameters.gain,
    speed_limit: Number = Parameters.point_speed,
) -> Pairs:
    """Return planar velocities `[N, 2]` that point straight at the goals `[N, 2]`.

    Each speed is `gain` times the distance to the goal, up to `speed_limit`.
    """
    positions = rows("positions", positions, 2)
    goals = rows("goals", goals, 2, robots=len(positions))
    return _planar(positions, goals, number("gain", gain), number("speed_limit", speed_limit))


def look_ahead(poses: GivenPoses, *, projection: Number = Parameters.point_reach) -> Pairs:
    """Return the look-ahead points `[N, 2]`, which lie `projection` metres ahead of the robots' centres.

    Unlike a robot's centre, such a point can move in any direction, as a single integrator does.
    """
    return _look_ahead(rows("poses", poses, 3), number("projection", projection, zero=True))


def si_to_uni(poses: GivenPoses, velocities: GivenPairs, *, projection: Number = Parameters.point_reach) -> Pairs:
    """Return the commands `[N, 2]` that give the look-ahead points these planar velocities."""
    poses = rows("poses", poses, 3)
    return _si_to_uni(poses, rows("velocities", velocities, 2, robots=len(poses)), number("projection", projection))


def uni_to_si(poses: GivenPoses, commands: GivenPairs, *, projection: Number = Parameters.point_reach) -> Pairs:
    """Return the planar velocities `[N, 2]` that these commands give the look-ahead points."""
    poses = rows("poses", poses, 3)
    commands = rows("commands", commands, 2, robots=len(poses))
    return _uni_to_si(poses, commands, number("projection", projection, zero=True))


def _gains(**gains: Number) -> dict[str, Number]:
    return {name: number(name, value, zero=True) for name, value in gains.items()}


@jax.jit
def _move(poses: Array, commands: Pairs) -> Array:
    return motion.move(Pose.unpack(poses), motion.limit_wheels(ROBOTARIUM_ROBOT, Command(*commands.T))).pack()


@partial(jax.jit, static_argnums=0)
def _control(controller: Callable[..., Command], poses: Array, goals: Array, **gains: Any) -> Pairs:
    goals = jnp.pad(goals, [(0, 0), (0, 3 - goals.shape[1])])
    return controller(Parameters(**gains), Pose.unpack(poses), Pose.unpack(goals)).pack()


@jax.jit
def _planar(positions: Pairs, goals: Pairs, gain: Number, speed_limit: Number) -> Pairs:
    return jnp.column_stack(controllers.planar_velocity(Vector(*positions.T), Vector(*goals.T), gain, speed_limit))


@jax.jit
def _look_ahead(poses: Array, projection: Number) -> Pairs:
    return jnp.column_stack(Pose.unpack(poses).ahead(projection))


@jax.jit
def _si_to_uni(poses: Array, velocities: Pairs, projection: Number) -> Pairs:
    return motion.steer(Pose.unpack(poses), Vector(*velocities.T), projection).pack()


@jax.jit
def _uni_to_si(poses: Array, commands: Pairs, projection: Number) -> Pairs:
    return jnp.column_stack(motion.point_velocity(Pose.unpack(poses), Command(*commands.T), projection))
