"""Replacing chosen operations anywhere in a traced function, including those in a user's code and in JAX's own."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

Tree = TypeVar("Tree")
Rule = Callable[[JaxprEqn], Callable[..., Any] | None]  # gives the function that replaces an equation, if any


def traced_with(rule: Rule, function: Callable[..., Tree], *arguments: Any) -> tuple[Callable[[], Tree], Tree]:
    """Return what calls the rewritten function on these arguments, and the shapes of its results."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    rewritten = jaxpr_as_fun(_rewritten(rule, traced, {}))
    return lambda: jax.tree.unflatten(jax.tree.structure(shapes), rewritten(*jax.tree.leaves(arguments))), shapes


def _rewritten(rule: Rule, part: Any, done: dict[int, Any]) -> Any:
    """A part with nothing to replace is returned itself, and a shared one stays shared, so JAX's caches still hit."""

    def each(parts: Any) -> list | None:
        new = [_rewritten(rule, x, done) for x in parts]
        return new if any(x is not y for x, y in zip(new, parts, strict=True)) else None

    if isinstance(part, JaxprEqn) and (replacement := rule(part)):
        (equation,) = jax.make_jaxpr(jax.jit(replacement))(*(x.aval for x in part.invars)).eqns
        return equation.replace(invars=part.invars, outvars=part.outvars)
    if isinstance(part, JaxprEqn) and (values := each(part.params.values())):
        return part.replace(params=dict(zip(part.params, values, strict=True)))
    if isinstance(part, Jaxpr | ClosedJaxpr):
        if id(part) not in done:
            field, inner = ("eqns", each(part.eqns)) if isinstance(part, Jaxpr) else ("jaxpr", each([part.jaxpr]))
            done[id(part)] = part.replace(**{field: inner if field == "eqns" else inner[0]}) if inner else part
        return done[id(part)]
    if isinstance(part, tuple) and (branches := each(part)):
        return tuple(branches)
    return part
