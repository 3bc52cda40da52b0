"""The fields that `task.sensors` adds to any task's observation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from covey.sim.robotarium import sensors
from covey.sim.robotarium.robot import TICK, TOP_SPEED, WHEEL_BASE
from covey.sim.world import World
from covey.tasks.fields import MATE_KINDS, Field, Kind, numbers
from covey.tasks.task import Moment, Task

Readings = dict[str, Float[Array, "robots size"]]


def needs_path(task: Task) -> bool:
    return "encoders" in task.sensors or "gyro" in task.sensors


def read(task: Task, world: World, now: Moment, path: sensors.Path, key: PRNGKeyArray) -> Readings:
    """At the end of a path. In an exported script, the testbed's own readings take their place."""
    keys, readings = jax.random.split(key, 3), {}
    if "ranges" in task.sensors:
        exact = sensors.ranges(path[-1], jnp.asarray(task.obstacles(now), float))
        readings["ranges"] = sensors.noisy(exact, world.ray_dropout, keys[0])
    if "encoders" in task.sensors:
        readings["encoders"] = sensors.encoders(path, keys[1])
    if "gyro" in task.sensors:
        readings["gyro"] = sensors.gyro(path, keys[2])
    return readings


def added(task: Task, now: Moment, readings: Readings, seen: dict[str, Field]) -> dict[str, Field]:
    """What follows the fields that the task has `seen` itself."""
    fields = {}
    if "ranges" in readings:
        fields["ranges"] = Field(Kind.RANGES, readings["ranges"])
    most = {"encoders": TOP_SPEED * task.ticks * TICK * sensors.COUNTS_PER_METRE, "gyro": 2 * TOP_SPEED / WHEEL_BASE}
    fields |= {name: numbers(readings[name], -limit, limit) for name, limit in most.items() if name in readings}
    if "mates" in task.sensors and not any(field.kind in MATE_KINDS for field in seen.values()):
        fields["mates"] = Field(Kind.MATE_POSES, jnp.asarray(now.poses)[task.order[:, 1:]])
    return fields
