"""A user's network, written for one robot, and the adapter that gives it the `Network` interface."""

from abc import abstractmethod
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.random import Generator

from covey.env import Env
from covey.errors import CoveyError, place_of
from covey.nets import neighbours
from covey.nets.distributions import Scores
from covey.nets.features import Parts
from covey.nets.layers import First, Hidden, scan_cell
from covey.nets.networks import Embedding, Inputs, NetSettings, Network, Sizes
from covey.tasks.fields import Layout


class RobotNetwork(eqx.Module):
    """The base class of your own networks: an Equinox module for one robot, whose arrays are its weights.

    Its `inputs` are the robot's features, as one vector. It works with every algorithm.
    """

    name: ClassVar[str]
    """The network's `net.name`, of small letters, digits and hyphens."""

    @abstractmethod
    def __init__(self, key: PRNGKeyArray, inputs: int, width: int, outputs: int) -> None:
        """Create the weights.

        Args:
            key: A random key.
            inputs: The number of features.
            width: The size of the hidden state, which is the setting `net.width`.
            outputs: The number of outputs that `scores` must return.
        """

    @abstractmethod
    def step(self, hidden: Float[Array, " width"], inputs: Float[Array, " inputs"]) -> Float[Array, " width"]:
        """Return the next hidden state, `[width]`.

        The state is zero at the start of an episode, and the critic reads it as the robot's embedding. A network with
        no memory ignores the old state.
        """

    @abstractmethod
    def scores(self, hidden: Float[Array, " width"], inputs: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        """Return the network's outputs, `[outputs]`, from the state that `step` has just returned.

        The outputs are logits or Q-values for discrete actions. For continuous actions they are two means and two
        spreads, which Covey squashes into their ranges.
        """


class FieldInputs(NamedTuple):
    """The `inputs` of a `FieldNetwork`."""

    features: Float[Array, " inputs"]  # the usual features, without those of team-mates
    fields: dict[str, Array]  # the robot's observation by name, in the task's own units


class FieldNetwork(RobotNetwork):
    """A `RobotNetwork` that can read each field of the observation, and each team-mate, separately.

    Its `inputs` have two attributes. `inputs.features` is the robot's features without those of its team-mates.
    `inputs.fields` holds the observation's fields by name, in the task's own units. In `__init__`, each of these arrays
    is only a shape.
    """

    any_team_size: ClassVar[bool] = False
    """Set this to true if no weight's shape depends on the number of team-mates. The network is then given every
    team-mate's row in a team of any size."""


class UserNetwork(Network):
    """Runs a user's `RobotNetwork` on batches. `adapted` makes a subclass for each user's class."""

    user_class: ClassVar[Any]

    weights: Any
    rest: Any = eqx.field(static=True)  # the module's other fields, such as activation functions
    width: int = eqx.field(static=True)
    sizes: Sizes = eqx.field(static=True)

    def __init__(self, rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        cls, self.width, self.sizes = self.user_class, settings.width, sizes
        hidden, inputs = (jax.ShapeDtypeStruct((size,), jnp.float32) for size in (self.width, sizes.inputs))
        inputs = jax.eval_shape(lambda inputs: self._unpacked(inputs), inputs)
        described = inputs if isinstance(inputs, FieldInputs) else sizes.inputs
        module = cls(jax.random.key(rng.integers(2**31)), described, settings.width, sizes.actions)
        self.weights, self.rest = eqx.partition(module, eqx.is_array)
        arrays, title = jax.tree.leaves(self.weights), f"{place_of(cls)}: {cls.__name__}"
        if not all(map(eqx.is_inexact_array, arrays)):
            raise CoveyError(f"{title}'s arrays are trained, so they must be floats. Keep other data in tuples.")
        if not any(array.size for array in arrays):
            raise CoveyError(
                f"{title} has no weights, so there is nothing to train. Keep its layers or arrays in fields, "
                "such as self.head = eqx.nn.Linear(width, outputs, key=key)."
            )
        for method, size in (("step", self.width), ("scores", sizes.actions)):
            given = eqx.filter_eval_shape(getattr(module, method), hidden, inputs)
            if getattr(given, "shape", None) != (size,):
                place = place_of(getattr(cls, method))
                raise CoveyError(
                    f"{place}: {cls.__name__}.{method} must return one array of {size} numbers, not {given}."
                )

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, self.width))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        hidden = self._each("step", hidden, inputs)
        return hidden, hidden

    def unroll(self, hidden: Hidden, inputs: Inputs, first: First) -> tuple[Hidden, Embedding]:
        hidden = scan_cell(partial(self._each, "step"), hidden, inputs, first)
        return hidden, hidden

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self._each("scores", embedding, inputs)

    def _each(self, method: str, hidden: Hidden, inputs: Inputs) -> Array:
        one = getattr(eqx.combine(self.weights, self.rest), method)
        return jnp.vectorize(lambda x, y: one(x, self._unpacked(y)), signature="(w),(i)->(o)")(hidden, inputs)

    def _unpacked(self, inputs: Float[Array, " inputs"]) -> Any:
        return inputs


class UserFieldNetwork(UserNetwork):
    """Runs a user's `FieldNetwork`. The flat inputs are the robot's own features, and then its whole observation."""

    reads_observation = True

    @staticmethod
    def extra_inputs(settings: NetSettings, trained: Env, seen: Layout, parts: Parts, batch: tuple[int, ...]) -> Array:
        read = trained.layout.with_mates(seen.mate_count)
        return read.join(neighbours.view(seen, read, parts, batch))

    def _unpacked(self, inputs: Float[Array, " inputs"]) -> FieldInputs:
        features, observation, layout = inputs[: self.sizes.own], inputs[self.sizes.own :], self.sizes.layout
        alone, each = layout.with_mates(0).size, layout.with_mates(1).size - layout.with_mates(0).size
        return FieldInputs(features, layout.with_mates((observation.size - alone) // max(each, 1)).split(observation))


@cache
def adapted(cls: type[RobotNetwork]) -> type[UserNetwork]:
    base: Any = UserFieldNetwork if issubclass(cls, FieldNetwork) else UserNetwork

    class Adapted(base):
        user_class = cls
        any_team_size = issubclass(cls, FieldNetwork) and cls.any_team_size

    return Adapted
