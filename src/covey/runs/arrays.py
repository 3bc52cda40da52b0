"""Trees of arrays in safetensors, with each array named by its path in the tree."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np
import safetensors.numpy

Tree = TypeVar("Tree")
Arrays = Mapping[str, np.ndarray]


def named(tree: Any) -> dict[str, Any]:
    """A cooperative task's side has no name, so it adds nothing to a path."""
    unnamed = jax.tree_util.DictKey("")
    paths = [(tuple(key for key in path if key != unnamed), x) for path, x in jax.tree.leaves_with_path(tree)]
    return {jax.tree_util.keystr(path, simple=True, separator="."): x for path, x in paths}


def under(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """The arrays whose names begin with `prefix`, named without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def encode(arrays: Arrays) -> bytes:
    # safetensors writes an array's memory as it lies, so a transposed view would be scrambled.
    return safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def decode(content: bytes) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load(content)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from error


def fill(blank: Tree, arrays: Arrays) -> Tree | None:
    """`blank` with its leaves replaced by the arrays, or None if their names or shapes differ."""
    shapes = {name: leaf.shape for name, leaf in named(blank).items()}
    if shapes != {name: array.shape for name, array in arrays.items()}:
        return None
    return jax.tree.unflatten(jax.tree.structure(blank), [arrays[name] for name in shapes])
