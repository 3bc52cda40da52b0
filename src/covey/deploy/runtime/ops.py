"""XLA's operations that take more than one line of NumPy."""

from collections.abc import Sequence

import numpy as np

f32, i32 = np.float32, np.int32


def window(shape: Sequence[int], starts: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    """Slices that are shifted, where need be, to lie inside the array."""
    starts = [min(max(int(start), 0), full - size) for start, full, size in zip(starts, shape, sizes, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def update_slice(array: np.ndarray, update: np.ndarray, *starts: int) -> np.ndarray:
    array = np.array(array)
    array[window(array.shape, starts, update.shape)] = update
    return array


def addresses(
    shape: Sequence[int], indices: np.ndarray, result: Sequence[int], numbers: Sequence[Sequence[int]]
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """For a gather or scatter: where each entry of the result lies in the array, and whether its window is inside."""
    window_axes, collapsed, indexed, batch_axes, index_batch_axes = numbers
    grid = np.indices(result, sparse=True)
    other_axes = [axis for axis in range(len(result)) if axis not in window_axes]
    where, sizes = [np.zeros(result, int) for _ in shape], [1] * len(shape)
    windowed = [axis for axis in range(len(shape)) if axis not in (*collapsed, *batch_axes)]
    for axis, result_axis in zip(windowed, window_axes, strict=True):
        where[axis] += grid[result_axis]
        sizes[axis] = result[result_axis]
    for axis, index_axis in zip(batch_axes, index_batch_axes, strict=True):
        where[axis] += grid[other_axes[index_axis]]
    inside = np.ones(result, bool)
    for column, axis in enumerate(indexed):
        start = np.expand_dims(indices[..., column], tuple(window_axes)).astype(int)
        clipped = np.clip(start, 0, shape[axis] - sizes[axis])
        where[axis] += clipped
        inside &= start == clipped
    return tuple(where), inside


def gather(
    array: np.ndarray, indices: np.ndarray, result: Sequence[int], numbers: Sequence[Sequence[int]], fill: object
) -> np.ndarray:
    where, inside = addresses(array.shape, indices, result, numbers)
    return array[where] if fill is None else np.where(inside, array[where], np.array(fill, array.dtype))


def scatter(
    array: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    numbers: Sequence[Sequence[int]],
    combine: np.ufunc | None,
    clip: bool,
) -> np.ndarray:
    array, updates = np.array(array), np.asarray(updates)
    where, inside = addresses(array.shape, indices, updates.shape, numbers)
    kept = inside | clip
    where = tuple(axis[kept] for axis in where)
    if combine is None:
        array[where] = updates[kept]
    else:
        combine.at(array, where, updates[kept])
    return array


def sort_by(axis: int, keys: int, *arrays: np.ndarray) -> list[np.ndarray]:
    order = np.lexsort(arrays[:keys][::-1], axis=axis)
    return [np.take_along_axis(array, order, axis) for array in arrays]


def top_k(array: np.ndarray, k: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-array.astype(float), axis, stable=True).take(range(k), axis)
    return np.take_along_axis(array, order, axis), order.astype(i32)
