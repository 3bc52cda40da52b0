"""XLA's operations that take more than one line of NumPy."""

import base64
import zlib
from collections.abc import Sequence

import numpy as np

f32, i32 = np.float32, np.int32


def unpacked(text: str, dtype: str, shape: Sequence[int]) -> np.ndarray:
    """A large array, such as a map, which would take ten times the space as numbers."""
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).reshape(shape)


def saturate(values: np.ndarray, dtype: type) -> np.ndarray:
    """Floats as integers: NaN is 0, and what is out of range is the nearest limit."""
    limits, wide = np.iinfo(dtype), values.astype(float)
    whole = np.where(np.isnan(wide), 0, np.maximum(wide, limits.min)).astype(dtype)
    return np.where(wide >= limits.max, dtype(limits.max), whole)


def quotient(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integer division, rounded towards zero. Dividing by zero sets every bit."""
    return np.where(b == 0, ~np.zeros_like(a), (a - np.fmod(a, b)) // b)


def round_away(values: np.ndarray) -> np.ndarray:
    whole = np.trunc(values)
    return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)


def rank(values: np.ndarray) -> np.ndarray:
    """Integers in the total order of IEEE 754: -NaN, -inf, ..., -0, 0, ..., inf, NaN."""
    if values.dtype.kind != "f":
        return values
    bits = np.asarray(values).view(f"i{values.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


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
    order = np.argsort(~rank(array), axis, stable=True).take(np.arange(k), axis)
    return np.take_along_axis(array, order, axis), order.astype(i32)


def lu(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """LU with partial pivoting: both factors in one matrix, the row that each step swapped in, and the rows' order."""
    *batch, rows, columns = matrices.shape
    factors, pivots = np.array(matrices), np.zeros((*batch, min(rows, columns)), i32)
    orders = np.zeros((*batch, rows), i32) + np.arange(rows, dtype=i32)
    for index in np.ndindex(*batch):
        matrix, order = factors[index], orders[index]
        for k in range(min(rows, columns)):
            pivots[index][k] = pivot = k + np.argmax(np.abs(matrix[k:, k]))
            matrix[[k, pivot]], order[[k, pivot]] = matrix[[pivot, k]], order[[pivot, k]]
            if matrix[k, k] != 0:
                matrix[k + 1 :, k] /= matrix[k, k]
            matrix[k + 1 :, k + 1 :] -= np.outer(matrix[k + 1 :, k], matrix[k, k + 1 :])
    return factors, pivots, orders


def triangular_solve(a: np.ndarray, b: np.ndarray, left: bool, lower: bool, transpose: bool, unit: bool) -> np.ndarray:
    """Solve by substitution, so that a singular matrix gives inf or NaN, where NumPy's solver would raise."""
    if not left:
        return triangular_solve(a, b.mT, True, lower, not transpose, unit).mT
    a, lower, x = a.mT if transpose else a, lower != transpose, np.array(b)
    for k in range(a.shape[-1])[:: 1 if lower else -1]:
        if not unit:
            x[..., k, :] /= a[..., k, k, None]
        rest = slice(k + 1, None) if lower else slice(k)
        x[..., rest, :] -= a[..., rest, k, None] * x[..., k, None, :]
    return x
