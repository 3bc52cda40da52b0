"""What an algorithm is: the mathematics of one learner. The trainer owns the optimiser, shards and target network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple

import jax.numpy as jnp
from annotated_types import Interval
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.random import Generator

from covey.algorithms.buffers import Batch, Buffer, Count, Minibatches, Replay
from covey.algorithms.returns import RunningMeanStd
from covey.algorithms.rollout import MAX_ENVS, Rollout
from covey.nets.policy import Policy
from covey.ranges import Range

Share = Annotated[float, Interval(ge=0, le=1)]
Scalar = Float[Array, ""]
Diagnostics = dict[str, Scalar]


class Params(NamedTuple):
    """Everything that training changes.

    Attributes:
        policy: The team's policy.
        critic: Any tree of float arrays, such as an Equinox module. It is trained, but is not saved with the policy.
    """

    policy: Policy
    critic: Any = None


class TrainContext(NamedTuple):
    """What an algorithm's methods may know about the run.

    Attributes:
        remaining: The fraction of the updates that is still to come. It is 1 at the first update.
        updates: The number of updates that are done.
        return_stats: The running `mean`, `std` and `rms` of the samples that `Algorithm.returns` gives.
        target_params: An earlier copy of the `Params`, if the algorithm has a `target_period`.
        key: In `loss`, a fresh random key for each gradient step and shard.
        state: The algorithm's own state, if it has `init_state`.
    """

    remaining: Scalar
    updates: Int[Array, ""]
    return_stats: RunningMeanStd
    target_params: Any = None
    key: PRNGKeyArray | None = None
    state: Any = None


@dataclass(frozen=True, kw_only=True)
class Algorithm(ABC, Generic[Batch]):
    """The base class of learning algorithms.

    Subclass it under `@dataclass(frozen=True, kw_only=True)`, and give it a `name` of small letters, digits and
    hyphens. Each dataclass field is an `algo` setting. A recipe sets the inherited fields to which you give no default
    of your own.
    """

    discrete_only: ClassVar[bool] = False
    """Set this to true to refuse continuous actions."""
    continuous_only: ClassVar[bool] = False
    """Set this to true to refuse discrete actions."""
    squashes_actions: ClassVar[bool] = False
    """Set this to true to make `net.squashed` true by default. An algorithm whose values include entropy needs that."""
    any_team_size: ClassVar[bool] = False
    """Set this to true if the batch keeps `active` and the loss leaves absent robots out. The algorithm can then train
    on a range of team sizes."""
    native_layers: ClassVar[bool] = True
    """Set this to false if `collect` or `loss` takes a second or forward-mode derivative of a network. It then trains
    in JAX, because its C++ version has neither. The simulator's kernel is not affected."""
    target_period: ClassVar[int] = 0
    """The number of updates between copies of the weights to `context.target_params`. At 0 there is no copy."""

    name: str
    """The algorithm: `ippo`, `mappo`, `pqn`, `qmix`, `vdn`, `iql`, `masac`, `dagger`, `ppo-lagrangian` or the name
    of your own. The flag is `--algo`."""
    envs: Annotated[int, Interval(ge=1, le=MAX_ENVS)] = 64
    """The number of parallel environments. It must be a multiple of `shards`, or of `shards` times `minibatches` if the
    algorithm has minibatches."""
    shards: Annotated[int, Interval(ge=1, le=256)] = 2
    """The number of groups into which the environments are divided, each on its own core or device. Use 1 on a single
    GPU."""
    rollout: Annotated[int, Interval(ge=1, le=10_000)] = 64
    """The number of time steps that each environment plays in one update. `"episode"` stands for the task's
    horizon, or for a multiple or an equal part of it from 24 to 104. If the horizon has no such part, it is 64."""
    optimiser: Literal["adam", "radam", "muon"] = "adam"
    """The optimiser of all the weights."""
    learning_rate: Annotated[float, Interval(gt=0, le=1), Range(5e-4, 3e-2, log=True)] = 3e-3
    """The learning rate at the start of training."""
    final_rate: Share = 0.0
    """The fraction of the learning rate that is left at the end of training. The rate falls linearly."""
    max_grad_norm: Annotated[float, Interval(gt=0, le=1000)] = 0.5
    """The norm to which gradients are clipped."""
    gamma: Annotated[Share, Range(0.9, 0.995)] = 0.97
    """The discount factor for one time step."""
    scale_returns: bool = True
    """Whether values are learnt in units of the running size of returns, so that the scale of rewards does not matter.
    """
    roaming_bonus: Annotated[float, Interval(ge=0, le=1000)] = 0.0
    """An exploration reward that a robot gets for entering a new cell of the arena."""
    relative_bonus: Annotated[float, Interval(ge=0, le=100), Range(0, 1.5)] = 0.0
    """An addition to `roaming_bonus`, in units of the mean absolute deviation of the rollout's rewards. One value
    therefore suits rewards of any size, and does not drown those that are rare."""
    bonus_decay: Annotated[float, Interval(gt=0, le=1)] = 0.5
    """The fraction of training over which both bonuses fall to 0."""

    @abstractmethod
    def init(self, rng: Generator, policy: Policy) -> Params:
        """Return `Params(policy, critic)`. The policy is already built, and `rng` is a NumPy generator."""

    @abstractmethod
    def buffer(self) -> Buffer:
        """Return an `OnPolicy` or a `Replay`, which says how batches are stored and divided into minibatches."""

    @abstractmethod
    def collect(self, params: Params, context: TrainContext, run_rollout: Rollout) -> Batch:
        """Call `run_rollout` once, and return what `loss` needs as any tree of arrays `[time, envs, ...]`."""

    @abstractmethod
    def loss(self, params: Params, context: TrainContext, batch: Batch) -> tuple[Scalar, Diagnostics]:
        """Return the scalar loss of a minibatch, and a dict of scalars to log.

        `batch` has the structure that `collect` returned. It holds some of the stored sequences, each of a whole team.
        """

    def returns(self, batch: Batch) -> Float[Array, "..."] | None:
        """Return the samples that `context.return_stats` follows.

        This method is optional. Without it, the mean stays 0 and the standard deviation stays 1.
        """
        return None

    def init_state(self) -> Any:
        """Return the first `context.state`: any tree of arrays that the optimiser must not train, such as a multiplier.

        This method is optional. The state is saved in checkpoints, and each learning side has its own.
        """
        return None

    def update_state(self, context: TrainContext, batch: Batch, logged: Diagnostics) -> Any:
        """Return the next `context.state`. This is called once in each update, after its gradient steps.

        Args:
            batch: What `collect` returned in this update, for all the environments.
            logged: This update's row of the log: the number of `episodes` that ended, their mean `return` and metrics,
                which are NaN if none did, and the means of what `loss` logged.
        """
        return context.state

    def lr_schedule(self, context: TrainContext) -> Scalar:
        """Return the learning rate.

        This method is optional. Without it, the rate falls linearly from `learning_rate` to `final_rate` times that.
        """
        return self.learning_rate * anneal(self.final_rate, context.remaining)


@dataclass(frozen=True, kw_only=True)
class ReplayAlgorithm(Algorithm[Batch]):
    """An algorithm with a replay buffer, whose sizes are settings."""

    replay: Count = 512
    """The capacity of the replay buffer, in sequences of `rollout` time steps. It must be a multiple of `envs`."""
    batch: Count = 8
    """The number of sequences in one gradient step. It must be a multiple of `shards`."""
    gradient_steps: Annotated[Minibatches, Range(4, 24, log=True)] = 8
    """The number of gradient steps in one update."""

    def buffer(self) -> Replay:
        return Replay(self.replay, self.batch, self.gradient_steps)


def linear_decay(context: TrainContext, share: float) -> Scalar:
    """Return a number that falls from 1 to 0 over the first `share` of training, and then stays at 0."""
    return jnp.maximum(1 - (1 - context.remaining) / share, 0)


def anneal(final: float, remaining: Scalar) -> Scalar:
    """Return a number that falls from 1 to `final` as `remaining` falls from 1 to 0."""
    return final + (1 - final) * remaining
