"""A user's network, written for one robot, and what makes it a network like the others."""

from abc import abstractmethod
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpy.random import Generator

from covey.errors import CoveyError
from covey.nets.layers import Hidden
from covey.nets.networks import Embedding, Inputs, NetSettings, Network, Scores, Sizes


class RobotNetwork(eqx.Module):
    """One robot's network. Its arrays are its weights."""

    name: ClassVar[str]  # its `net.name`

    @abstractmethod
    def __init__(self, key: PRNGKeyArray, inputs: int, width: int, outputs: int) -> None: ...

    @abstractmethod
    def step(self, hidden: Float[Array, " width"], inputs: Float[Array, " inputs"]) -> Float[Array, " width"]:
        """The next hidden state, which the critic also reads. An episode starts from zeros."""

    @abstractmethod
    def scores(self, hidden: Float[Array, " width"], inputs: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
        """From the state that `step` has just given."""


class UserNetwork(Network):
    weights: Any
    rest: Any = eqx.field(static=True)  # its other fields, such as activation functions
    width: int = eqx.field(static=True)

    def __init__(self, cls: type[RobotNetwork], rng: Generator, settings: NetSettings, sizes: Sizes) -> None:
        module = cls(jax.random.key(rng.integers(2**31)), sizes.inputs, settings.width, sizes.actions)
        self.weights, self.rest = eqx.partition(module, eqx.is_array)
        self.width = settings.width
        if not any(array.size for array in jax.tree.leaves(self.weights)):
            raise CoveyError(
                f"{cls.__name__} has no weights, so there is nothing to train. Keep its layers or arrays in fields, "
                "such as self.head = eqx.nn.Linear(width, outputs, key=key)."
            )
        if not all(map(eqx.is_inexact_array, jax.tree.leaves(self.weights))):
            raise CoveyError(
                f"The arrays of {cls.__name__} are trained, so they must be floats. Use tuples for others."
            )
        examples = [jax.ShapeDtypeStruct((size,), jnp.float32) for size in (self.width, sizes.inputs)]
        for method, size in (("step", self.width), ("scores", sizes.actions)):
            given = eqx.filter_eval_shape(getattr(module, method), *examples)
            if getattr(given, "shape", None) != (size,):
                raise CoveyError(f"{cls.__name__}.{method} must return one array of {size} numbers, not {given}.")

    def start(self, batch: tuple[int, ...]) -> Hidden:
        return jnp.zeros((*batch, self.width))

    def step(self, hidden: Hidden, inputs: Inputs) -> tuple[Hidden, Embedding]:
        hidden = self._each("step", hidden, inputs)
        return hidden, hidden

    def unroll(self, hidden: Hidden, inputs: Inputs, first: Bool[Array, "time *batch"]) -> Embedding:
        def step(hidden: Hidden, row: tuple[Inputs, Array]) -> tuple[Hidden, Embedding]:
            inputs, first = row
            return self.step(jnp.where(first[..., None], 0, hidden), inputs)

        return jax.lax.scan(step, hidden, (inputs, first))[1]

    def scores(self, embedding: Embedding, inputs: Inputs) -> Scores:
        return self._each("scores", embedding, inputs)

    def _each(self, method: str, hidden: Hidden, inputs: Inputs) -> Array:
        one = getattr(eqx.combine(self.weights, self.rest), method)
        return jnp.vectorize(lambda *arrays: one(*arrays), signature="(w),(i)->(o)")(hidden, inputs)
