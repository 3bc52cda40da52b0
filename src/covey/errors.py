"""The error that a user's mistake raises."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class CoveyError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""


class MissingExtra(CoveyError, ImportError):
    """An optional package is not installed."""


def require_extra(package: str, extra: str) -> None:
    if not find_spec(package):
        raise MissingExtra(f'This needs the package {package}. In Covey\'s folder, run `pip install ".[{extra}]"`.')


def unknown(what: str, name: object, known: Iterable[str]) -> CoveyError:
    """The error for a name that is not among `known`. It suggests the nearest one."""
    known = list(known)
    nearest = get_close_matches(str(name).lower(), known, n=1)
    remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known)}."
    return CoveyError(f"Unknown {what} {name!r}. {remedy}")


def require_known(what: str, name: object, known: Iterable[str]) -> None:
    known = list(known)
    if name not in known:
        raise unknown(what, name, known)


def require_whole(what: str, value: object, least: int, most: int) -> None:
    """Refuse anything but a whole number within the limits."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:  # pyright: ignore
        raise CoveyError(f"{what} must be a whole number from {least:,} to {most:,}, not {value!r}.")
