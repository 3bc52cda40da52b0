"""An exception in a user's task, as its line and what to write there instead."""

import re
import traceback
from collections.abc import Container, Iterator
from contextlib import contextmanager

from jax import errors

from covey.errors import CoveyError

NO_FILE = "A run keeps code and no data, so open data by an absolute path, or by one from the current folder."
NO_MODULE = "Your file can import installed packages, and the modules that lie beside it."
# The first that fits is used.
ADVICE: dict[type[Exception], str] = {
    errors.TracerBoolConversionError: (
        "Python's `if`, `while`, `and`, `or`, `not`, `min` and `max` cannot see a traced value, which stands for many "
        "episodes at once. Use jnp.where(condition, a, b), the operators &, | and ~, or jnp.minimum and jnp.maximum."
    ),
    errors.TracerArrayConversionError: (
        "NumPy cannot take a traced value, as an argument or as an index. "
        "Use jnp in place of np, or jnp.asarray(table)[index]."
    ),
    errors.NonConcreteBooleanIndexError: (
        "Indexing by a mask gives a shape that changes, and shapes must stay fixed. Use jnp.where(mask, values, 0)."
    ),
    errors.TracerIntegerConversionError: (
        "A traced value cannot be a Python index or count. Use jnp.asarray(items)[index], or a count that is fixed."
    ),
    errors.ConcretizationTypeError: (
        "This needs a plain number, for float(), int(), math or a shape, and the value is traced. Use jnp and "
        "astype, and keep shapes fixed."
    ),
}


@contextmanager
def explained(files: Container[str], context: str) -> Iterator[None]:
    """Raise whatever goes wrong as a `CoveyError` at its last line in `files`, or else in `context`."""
    try:
        yield
    except CoveyError:
        raise
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""
        raise CoveyError(f"{context}{line}: {error.msg}. It must be Python, saved as UTF-8.") from error
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        place = f"In {frames[-1].filename}, line {frames[-1].lineno}, `{frames[-1].line}`" if frames else context
        raise CoveyError(f"{place}: {_advice(error)}") from error


def _advice(error: Exception) -> str:
    if known := [advice for kind, advice in ADVICE.items() if isinstance(error, kind)]:
        return known[0]
    # The first sentence, with the lines that it introduces. JAX follows it with pages of advice.
    said = f"{type(error).__name__}: " + re.sub(r":\s*\n\s*", ": ", str(error).strip()).partition("\n")[0]
    if isinstance(error, NameError) and error.name == "__file__":
        return f"{said}. {NO_FILE}"
    return f"{said}. {NO_MODULE}" if isinstance(error, ModuleNotFoundError) else said
