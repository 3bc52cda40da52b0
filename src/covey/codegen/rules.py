"""Each of JAX's primitives as a NumPy expression, in terms of the functions in `ops.py` and `draws.py`."""

from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn
from jax.lax import GatherScatterMode

Rule = Callable[..., str | None]  # takes the equation, and the source of each operand

ARITHMETIC = {"add": "+", "add_any": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
ELEMENTARY = "sqrt cbrt square exp exp2 expm1 log log1p sin cos tan sinh cosh tanh asin acos atan atan2"
SAME_NAME = f"abs sign floor ceil {ELEMENTARY}"

# In these, {0}, {1}, ... are the operands, {all} is all of them, {shape} and {dtype} are the result's, and any other
# name is a parameter of the primitive.
TEMPLATES = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in (ARITHMETIC | COMPARISONS).items()},
    **{name: f"np.{name}({{all}})" for name in SAME_NAME.split()},
    **{f"{name}_to": f"rank({{0}}) {COMPARISONS[name]} rank({{1}})" for name in ("eq", "lt", "le")},
    **{name: f"np.{name}({{0}}, *{{axes}}).astype({{dtype}})" for name in ("argmax", "argmin")},
    "reduce_sum": "np.add.reduce({0}, {axes}, {dtype})",
    "reduce_prod": "np.multiply.reduce({0}, {axes}, {dtype})",
    "reduce_and": "np.logical_and.reduce({0}, {axes})",
    "reduce_or": "np.logical_or.reduce({0}, {axes})",
    "neg": "-{0}",
    "not": "~{0}",
    "max": "np.maximum({all})",
    "min": "np.minimum({all})",
    "clamp": "np.minimum(np.maximum({0}, {1}), {2})",
    "fmuladd": "{0} * {1} + {2}",
    "pow": "np.power({all}).astype({dtype})",
    "rsqrt": "1 / np.sqrt({0})",
    "logistic": "1 / (1 + np.exp(-{0}))",
    "is_finite": "np.isfinite({0})",
    "squeeze": "{0}.reshape({shape})",
    "transpose": "{0}.transpose({permutation})",
    "concatenate": "np.concatenate([{all}], {dimension})",
    "unstack": "np.moveaxis({0}, {axis}, 0)",
    "split": "np.split({0}, np.cumsum({sizes})[:-1], {axis})",
    "tile": "np.tile({0}, {reps})",
    "iota": "np.indices({shape}, {dtype})[{dimension}]",
    "dynamic_update_slice": "update_slice({all})",
    "sort": "sort_by({dimension}, {num_keys}, {all})",
    "top_k": "top_k({0}, {k}, {axis})",
    "lu": "lu({0})",
    "triangular_solve": "triangular_solve({all}, {left_side}, {lower}, {transpose_a}, {unit_diagonal})",
    "shift_left": "{0} << {1}",
    "shift_right_logical": "shift_right({all})",
    "bitcast_convert_type": "np.asarray({0}).view({dtype}).reshape({shape})",
    "erf_inv": "erf_inv({0})",
    "random_seed": "{0}.astype(np.uint32).astype(np.uint64)",
    "random_wrap": "join({0})",
    "random_unwrap": "halves({0})",
    "random_fold_in": "threefry({all})",
    "random_split": "children({0}, {shape})",
    "random_bits": "random_bits({0}, {shape}).astype({dtype})",
}
# The rules that give a sequence of arrays. A primitive's `multiple_results` differs between JAX's releases.
SEQUENCES = {"unstack", "split", "sort", "top_k", "lu"}
# The rules whose last digits may differ from XLA's, which fuses and reorders arithmetic and has its own approximations.
ROUNDED = {
    *ELEMENTARY.split(),
    *("add", "add_any", "sub", "mul", "div", "fmuladd", "polynomial", "pow", "integer_pow", "rsqrt", "logistic"),
    *("erf_inv", "reduce_sum", "reduce_prod", "cumsum", "cumprod", "dot_general", "triangular_solve", "lu"),
    *("scatter-add", "scatter-mul"),
}
UNCHANGED = {"copy", "stop_gradient", "optimization_barrier", "device_put"}


def dtype_source(dtype: np.dtype) -> str:
    return {"float32": "f32", "int32": "i32", "key<fry>": "np.uint64"}.get(dtype.name, f"np.{dtype.name}")


def aval(variable: Any) -> Any:
    """A variable's abstract value: its shape and dtype."""
    return variable.aval


def is_key(variable: Any) -> bool:
    return jnp.issubdtype(aval(variable).dtype, jax.dtypes.prng_key)


def plain(value: Any) -> Any:
    """A parameter as Python's own numbers and tuples, which print as source."""
    if isinstance(value, tuple | list):
        return tuple(plain(item) for item in value)
    return value.item() if isinstance(value, np.generic) else value


def expression(equation: JaxprEqn, operands: list[str]) -> str | None:
    """The NumPy source of an equation, or None if its primitive has no rule."""
    name, result = equation.primitive.name, aval(equation.outvars[0])
    if name in RULES:
        return RULES[name](equation, *operands)
    if name not in TEMPLATES:
        return None
    params = {key: plain(value) for key, value in equation.params.items()}
    params |= {"all": ", ".join(operands), "shape": result.shape, "dtype": dtype_source(result.dtype)}
    return TEMPLATES[name].format(*operands, **params)


def _is_integer(variable: Any) -> bool:
    return np.issubdtype(aval(variable).dtype, np.integer)


def _divide(equation: JaxprEqn, a: str, b: str) -> str:
    return f"quotient({a}, {b})" if _is_integer(equation.outvars[0]) else f"{a} / {b}"


def _remainder(equation: JaxprEqn, a: str, b: str) -> str:
    return f"np.where({b} == 0, {a}, np.fmod({a}, {b}))" if _is_integer(equation.outvars[0]) else f"np.fmod({a}, {b})"


def _convert(equation: JaxprEqn, x: str) -> str:
    dtype = dtype_source(aval(equation.outvars[0]).dtype)
    if aval(equation.invars[0]).dtype == aval(equation.outvars[0]).dtype:
        return x
    saturates = aval(equation.invars[0]).dtype.kind == "f" and _is_integer(equation.outvars[0])
    return f"saturate({x}, {dtype})" if saturates else f"{x}.astype({dtype})"


def _extreme(name: str) -> Rule:
    def rule(equation: JaxprEqn, x: str) -> str:
        dtype = aval(equation.outvars[0]).dtype
        lowest, highest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
        if _is_integer(equation.outvars[0]):
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
        initial = number_source(lowest if name == "max" else highest)  # what an empty axis gives
        return f"np.{name}imum.reduce({x}, {plain(equation.params['axes'])}, initial={initial})"

    return rule


def _platform(equation: JaxprEqn) -> str:
    """The branch that JAX would take on a CPU."""
    branches = equation.params["platforms"]
    return f"i32({next(index for index, names in enumerate(branches) if names is None or 'cpu' in names)})"


def _round(equation: JaxprEqn, x: str) -> str:
    to_even = equation.params["rounding_method"].name == "TO_NEAREST_EVEN"
    return f"np.rint({x})" if to_even else f"round_away({x})"


def _select(equation: JaxprEqn, which: str, *cases: str) -> str:
    if aval(equation.invars[0]).dtype == bool:
        return f"np.where({which}, {cases[1]}, {cases[0]})"
    return f"np.choose({which}, [{', '.join(cases)}], mode='clip')"


def _reshape(equation: JaxprEqn, x: str) -> str:
    order = equation.params["dimensions"]
    return (f"{x}.transpose({order})" if order else x) + f".reshape({aval(equation.outvars[0]).shape})"


def _broadcast(equation: JaxprEqn, x: str) -> str:
    shape = aval(equation.outvars[0]).shape
    sizes = dict(zip(equation.params["broadcast_dimensions"], aval(equation.invars[0]).shape, strict=True))
    padded = tuple(sizes.get(axis, 1) for axis in range(len(shape)))
    repeats = [f".repeat({size}, {axis})" for axis, size in enumerate(shape) if size != padded[axis]]
    return f"{x}.reshape({padded}){''.join(reversed(repeats))}"  # quicker than np.broadcast_to, at these sizes


def _power(equation: JaxprEqn, x: str) -> str:
    return f"{x} * {x}" if equation.params["y"] == 2 else f"{x} ** {equation.params['y']}"


def _stack(equation: JaxprEqn, *arrays: str) -> str:
    axis, listed = equation.params["axis"], ", ".join(arrays)
    return f"np.stack([{listed}], {axis})" if axis else f"np.array([{listed}])"


def _flipped(x: str, axes: Sequence[int]) -> str:
    return f"{x}[{', '.join('::-1' if axis in axes else ':' for axis in range(max(axes) + 1))}]" if axes else x


def _slice(equation: JaxprEqn, x: str) -> str:
    starts, stops, strides = (equation.params[key] for key in ("start_indices", "limit_indices", "strides"))
    steps = [f":{stride}" if stride != 1 else "" for stride in strides or [1] * len(starts)]
    return f"{x}[{', '.join(f'{a}:{b}{c}' for a, b, c in zip(starts, stops, steps, strict=True)) or '()'}]"


def _dynamic_slice(equation: JaxprEqn, x: str, *starts: str) -> str:
    return f"{x}[window({x}.shape, [{', '.join(starts)}], {plain(equation.params['slice_sizes'])})]"


def _polynomial(equation: JaxprEqn, x: str, *coefficients: str) -> str:
    return " + ".join(f"{coefficient} * {x} ** {power}" for power, coefficient in enumerate(coefficients))


def _pad(equation: JaxprEqn, x: str, value: str) -> str | None:
    config, shape = plain(equation.params["padding_config"]), aval(equation.outvars[0]).shape
    if any(low < 0 or high < 0 or between for low, high, between in config):
        return None
    return f"update_slice(np.full({shape}, {value}), {x}, *{[low for low, _, _ in config]})"


def _dot(equation: JaxprEqn, a: str, b: str) -> str:
    (a_summed, b_summed), (a_batch, b_batch) = equation.params["dimension_numbers"]
    a_rank, b_rank = (len(aval(operand).shape) for operand in equation.invars)
    a_axes, b_axes = list(ascii_letters[:a_rank]), list(ascii_letters[a_rank : a_rank + b_rank])
    for a_axis, b_axis in zip((*a_summed, *a_batch), (*b_summed, *b_batch), strict=True):
        b_axes[b_axis] = a_axes[a_axis]
    kept = [a_axes[axis] for axis in a_batch] + [x for x in a_axes + b_axes if (x in a_axes) != (x in b_axes)]
    dtype = dtype_source(aval(equation.outvars[0]).dtype)
    subscripts = f"{''.join(a_axes)},{''.join(b_axes)}->{''.join(kept)}"
    return f"np.einsum('{subscripts}', {a}, {b}, dtype={dtype}, casting='unsafe')"


def _gather(equation: JaxprEqn, x: str, indices: str) -> str:
    numbers, shape = plain(tuple(equation.params["dimension_numbers"])), aval(equation.outvars[0]).shape
    fills = equation.params["mode"] == GatherScatterMode.FILL_OR_DROP
    whole_rows = aval(equation.invars[1]).shape[:-1] + aval(equation.invars[0]).shape[1:]
    row_axes = tuple(range(len(aval(equation.invars[1]).shape) - 1, len(shape)))
    if not fills and numbers == (row_axes, (0,), (0,), (), ()) and shape == whole_rows:
        return f"{x}.take({indices}[..., 0], 0, mode='clip')"  # the solver's inner loop
    fill = number_source(plain(equation.params["fill_value"])) if fills else None
    return f"gather({x}, {indices}, {shape}, {numbers}, {fill})"


def _scatter(combine: str | None) -> Rule:
    def rule(equation: JaxprEqn, *operands: str) -> str:
        numbers = plain(tuple(equation.params["dimension_numbers"]))
        clip = equation.params["mode"] == GatherScatterMode.CLIP
        return f"scatter({', '.join(operands)}, {numbers}, {combine}, {clip})"

    return rule


def _cumulative(combine: str) -> Rule:
    def rule(equation: JaxprEqn, x: str) -> str:
        axis, dtype = equation.params["axis"], dtype_source(aval(equation.outvars[0]).dtype)
        if equation.params["reverse"]:
            return _flipped(f"{combine}.accumulate({_flipped(x, [axis])}, {axis}, {dtype})", [axis])
        return f"{combine}.accumulate({x}, {axis}, {dtype})"

    return rule


def number_source(value: Any) -> str:
    """The shortest text that reads back as the same number."""
    return {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}.get(str(value), str(value))


_COMBINERS = {"add": "np.add", "mul": "np.multiply", "min": "np.minimum", "max": "np.maximum"}
RULES: dict[str, Rule] = {
    "div": _divide,
    "rem": _remainder,
    "convert_element_type": _convert,
    "reduce_max": _extreme("max"),
    "reduce_min": _extreme("min"),
    "platform_index": _platform,
    "round": _round,
    "select_n": _select,
    "reshape": _reshape,
    "broadcast_in_dim": _broadcast,
    "integer_pow": _power,
    "stack": _stack,
    "rev": lambda equation, x: _flipped(x, equation.params["dimensions"]),
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "pad": _pad,
    "polynomial": _polynomial,
    "dot_general": _dot,
    "gather": _gather,
    "scatter": _scatter(None),
    **{f"scatter-{name}": _scatter(combine) for name, combine in _COMBINERS.items()},
    "cumsum": _cumulative("np.add"),
    "cumprod": _cumulative("np.multiply"),
    "cummin": _cumulative("np.minimum"),
    "cummax": _cumulative("np.maximum"),
}
