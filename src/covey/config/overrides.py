"""Settings that apply to some runs only: the `[[case]]` tables of recipes and sweep files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from covey.config.keys import Keys, dotted
from covey.errors import CoveyError

LIST_DEPTHS = {"task.teams": 3, "task.sensors": 1, "world.drawn": 1, "world.fleet": 1, "run.trials": 1, "run.sides": 1}


class Override(NamedTuple):
    when: dict[str, list[Any]]  # it applies if each of these settings has one of its values
    settings: dict[str, Any]

    def applies(self, keys: Keys) -> bool:
        return all(keys.get(key) in values for key, values in self.when.items())


def listed(value: Any, key: str = "") -> list[Any]:
    """The values that a setting takes. For a setting that is a list, only a list of such lists gives several."""
    return value if _depth(value) > LIST_DEPTHS.get(key, 0) else [value]


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list) else 0


def split(tables: Keys) -> tuple[dict[str, Any], list[Override]]:
    """A file's settings for every run, and its cases in order."""
    cases = []
    for table in listed(tables.get("case", [])):
        if not (isinstance(table, Mapping) and isinstance(table.get("when"), Mapping)):
            raise CoveyError('Each [[case]] needs a line that says when it applies, such as when.algo.name = "pqn".')
        when = {key: listed(values, key) for key, values in dotted(table["when"]).items()}
        cases.append(Override(when, dotted({key: value for key, value in table.items() if key != "when"})))
    return dotted({key: value for key, value in tables.items() if key != "case"}), cases
