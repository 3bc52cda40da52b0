"""Settings that apply to some runs only: the `[[case]]` tables of recipes and sweep files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from covey.errors import CoveyError
from covey.runs.keys import Keys, dotted


class Case(NamedTuple):
    when: dict[str, list[Any]]  # it applies if each of these settings has one of its values
    settings: dict[str, Any]

    def applies(self, keys: Keys) -> bool:
        return all(keys.get(key) in values for key, values in self.when.items())


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def split(tables: Keys) -> tuple[dict[str, Any], list[Case]]:
    """A file's settings for every run, and its cases in order."""
    cases = []
    for table in listed(tables.get("case", [])):
        if not (isinstance(table, Mapping) and isinstance(table.get("when"), Mapping)):
            raise CoveyError('Each [[case]] needs a line that says when it applies, such as when.algo.name = "pqn".')
        when = {key: listed(values) for key, values in dotted(table["when"]).items()}
        cases.append(Case(when, dotted({key: value for key, value in table.items() if key != "when"})))
    return dotted({key: value for key, value in tables.items() if key != "case"}), cases
