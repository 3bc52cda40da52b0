"""The fields that `task.sensors` adds to any task's observation."""

import jax.numpy as jnp

from covey.sim.constants import COUNTS_PER_METRE, TICK, TOP_SPEED, WHEEL_BASE
from covey.sim.dynamics import Readings
from covey.tasks.fields import MATE_KINDS, Field, Kind, numbers
from covey.tasks.task import Moment, Task


def added(task: Task, now: Moment, readings: Readings, seen: dict[str, Field]) -> dict[str, Field]:
    """What follows the fields that the task has `seen` itself."""
    fields = {}
    if "ranges" in readings:
        fields["ranges"] = Field(Kind.RANGES, readings["ranges"])
    most = {"encoders": TOP_SPEED * task.ticks * TICK * COUNTS_PER_METRE, "gyro": 2 * TOP_SPEED / WHEEL_BASE}
    fields |= {name: numbers(readings[name], -limit, limit) for name, limit in most.items() if name in readings}
    if "mates" in task.sensors and not any(field.kind in MATE_KINDS for field in seen.values()):
        fields["mates"] = Field(Kind.MATE_POSES, jnp.asarray(now.poses)[task.order[:, 1:]])
    return fields
