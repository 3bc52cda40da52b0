"""Batches for off-policy learning, in which each time step is followed by its real next observation and memory."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped

from covey.algorithms.rollout import Active, PerStep, Transition
from covey.algorithms.unrolling import step_head, unroll_head
from covey.nets.networks import Embedding, Inputs
from covey.nets.policy import Policy

ActionValues = Float[Array, "rows envs robots actions"]
Rows = Shaped[Array, "time+ends envs ..."]


class QBatch(NamedTuple):
    """A batch for off-policy learning, in which every time step has its real next observation.

    Attributes:
        inputs: The network's inputs. There is a row for each time step, followed by a few rows for the last
            observations of episodes and of the rollout.
        actions: `[time, envs, robots]`, with a last axis of 2 for continuous actions.
        reward: `[time, envs, robots]`, each robot's reward.
        terminated: `[time, envs]`, whether the episode reached a terminal state.
        truncated: `[time, envs]`, whether the episode reached its time limit.
        active: `[time, envs, robots]`, which robots played. It is `None` if the team's size does not vary.
    """

    hidden: Float[Array, "1 envs robots width"]  # before the first time step
    inputs: Float[Array, "time+ends envs robots inputs"]
    ends: Int[Array, "ends envs"]  # the time step that each of the extra rows follows
    successor: Int[Array, "time envs"]  # the row that follows each time step
    first: Bool[Array, "time envs"]
    actions: Shaped[Array, "time envs robots ..."]
    reward: PerStep
    terminated: Bool[Array, "time envs"]
    truncated: Bool[Array, "time envs"]
    active: Active = None

    @property
    def team_reward(self) -> Float[Array, "time envs"]:
        """The sum of the robots' rewards, `[time, envs]`."""
        return self.reward.sum(axis=-1)

    def of_active(self, values: Float[Array, "rows envs robots"]) -> Float[Array, "rows envs robots"]:
        """Set absent robots' values to 0. `values` has a row for each time step, or for each row of `inputs`."""
        if self.active is None:
            return values
        return jnp.where(jnp.concatenate([self.active, _take(self.active, self.ends)])[: len(values)], values, 0)

    def split(self, rows: Rows) -> tuple[Shaped[Array, "time envs ..."], Shaped[Array, "time envs ..."]]:
        """Split an array with the rows of `inputs` in two: its rows at each time step, and at the next observation."""
        return rows[: len(self.actions)], _take(rows, self.successor)


def q_batch(steps: Transition) -> QBatch:
    """Turn the result of `run_rollout` into a `QBatch`."""
    time, cut = len(steps.actions), steps.truncated.at[-1].set(True)
    inputs = jnp.concatenate([steps.inputs, _take(steps.final_inputs, steps.ends)])
    successor = jnp.where(cut, time + cut.cumsum(axis=0) - 1, jnp.arange(time)[:, None] + 1)
    rest = steps.reward, steps.terminated, steps.truncated, steps.active
    return QBatch(steps.hidden, inputs, steps.ends, successor, steps.first, steps.actions, *rest)


def embed(policy: Policy, batch: QBatch) -> Float[Array, "time+ends envs robots width"]:
    """Return the network's embedding of every row of `batch.inputs`, `[rows, envs, robots, width]`."""
    return at_every_row(policy, lambda embedding, inputs: embedding, batch)


def at_every_row(policy: Policy, function: Callable[[Embedding, Inputs], Array], batch: QBatch) -> Rows:
    """A function of each robot's embedding and inputs, for every row of `batch.inputs`."""

    def head(hidden: Array, embedding: Embedding, inputs: Inputs, _: None) -> tuple[Array, Array]:
        return jax.lax.stop_gradient(hidden), function(embedding, inputs)

    hidden, results = unroll_head(policy, head, batch)
    _, last = step_head(policy, head, _take(hidden, batch.ends), batch.inputs[len(batch.actions) :])
    return jnp.concatenate([results, last])


def q_values(policy: Policy, batch: QBatch) -> tuple[ActionValues, ActionValues]:
    """Return the network's outputs at each time step, and at its real next observation.

    Each of the two arrays is `[time, envs, robots, actions]`.
    """
    return batch.split(at_every_row(policy, policy.scores, batch))


def chosen(values: ActionValues, actions: Int[Array, "rows envs robots"]) -> Float[Array, "rows envs robots"]:
    """Return the value of each robot's action, from `values` whose last axis has an entry for every action."""
    return (values * jax.nn.one_hot(actions, values.shape[-1])).sum(axis=-1)


def _take(array: Rows, rows: Int[Array, "some envs"]) -> Shaped[Array, "some envs ..."]:
    return array[rows, jnp.arange(rows.shape[1])]
