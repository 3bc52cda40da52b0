"""Control that copes with noisy poses, drift and latency.

An alpha-beta filter tracks each robot's pose, and its drift: how much faster it drives and turns than it was told to.
The pose is then predicted through the commands still in flight, as in a Smith predictor, and the controller and the
safety filter act on that prediction. All this uses only measured poses, the commands sent and the world's settings.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from covey.sim.control.parameters import Parameters
from covey.sim.figures import Figure
from covey.sim.motion import Command, Pose, Vector, direction, move, wrap
from covey.sim.robots import TICK

Sent = Float[Array, "*batch max_latency robots parts"]  # the latest commands, newest first


class PoseEstimate(NamedTuple):
    poses: Float[Array, "*batch robots 3"]  # expected at the next measurement
    predicted: Float[Array, "*batch robots 3"]  # expected when the next command begins to act
    drift: Float[Array, "*batch robots parts"]
    latency: Int[Array, "*batch"]  # the assumed latency, in ticks

    def corrected(
        self, measured: Pose, alpha: float, beta: float, limits: Parameters, holonomic: Figure = 0.0
    ) -> "PoseEstimate":
        expected, parts = Pose.unpack(self.poses), self.drift.shape[-1]
        error, turned = measured.centre.minus(expected.centre), wrap(measured.heading - expected.heading)
        errors = error.dot(expected.forward), turned, holonomic * error.dot(expected.forward.left())
        pose = expected._replace(centre=expected.centre.along(error, alpha), heading=expected.heading + alpha * turned)
        most = limits.max_drift_speed, limits.max_drift_turn, limits.max_drift_speed
        most = jnp.stack(jnp.broadcast_arrays(*most[:parts])).T
        drift = jnp.clip(self.drift + beta / TICK * Command(*errors[:parts]).pack(), -most, most)
        return self._replace(poses=pose.pack(), drift=drift)

    def prediction(self, sent: Sent) -> Pose:
        """Where the robots will be once the commands in flight have acted, the oldest first."""
        in_flight = np.arange(sent.shape[-3]) < self.latency[..., None]
        speed, turn, *slides = (TICK * jnp.where(in_flight[..., None, None], sent + self.drift[..., None, :, :], 0)).T
        x, y, heading = self.poses.T
        forward = direction(wrap(heading[:, None] + jnp.cumsum(turn[:, ::-1], axis=1)[:, ::-1] - turn))
        centre = Vector(x + (speed * forward.x).sum(axis=1), y + (speed * forward.y).sum(axis=1))
        for slide in slides:
            centre = centre.minus(Vector((slide * forward.y).sum(axis=1), -(slide * forward.x).sum(axis=1)))
        return Pose.at(centre, wrap(heading + turn.sum(axis=1)))

    def cancelling_drift(self, command: Command) -> Command:
        """Return the command to send so that the robots, with their drift, carry out `command`."""
        return Command(*(command.pack() - self.drift).T)

    def advanced(self, sent: Sent, command: Command, predicted: Pose) -> "PoseEstimate":
        """Return the estimate one tick later, after `command` has been sent."""
        acting = Command(*(due(queued(command, sent), self.latency) + self.drift).T)
        return self._replace(poses=move(Pose.unpack(self.poses), acting).pack(), predicted=predicted.pack())

    def halted(self, sent: Sent, stop: Command) -> "PoseEstimate":
        """Return the estimate after an unmeasured tick in which `stop` is sent. No drift is added in that tick."""
        unchecked = self._replace(drift=jnp.zeros_like(self.drift))
        return unchecked.advanced(sent, stop, unchecked.prediction(sent))._replace(drift=self.drift)


def queued(command: Command, sent: Sent) -> Sent:
    """The queue with `command` in front, which makes it one longer."""
    return jnp.concatenate([command.pack()[..., None, :, :], sent], axis=-3)


def due(queue: Sent, latency: Int[Array, "*batch"]) -> Float[Array, "*batch robots parts"]:
    """Return the commands in the queue that are `latency` ticks old, and so act in this tick."""
    return jnp.where((latency[..., None] == np.arange(queue.shape[-3]))[..., None, None], queue, 0).sum(axis=-3)
