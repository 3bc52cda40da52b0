"""A MkDocs hook that writes parts of a page from the source.

A line `<!-- generated: MODULE.FUNCTION WORD ... -->` is replaced by the Markdown that `FUNCTION(WORD, ...)` in
`docs/hooks/MODULE.py` returns. `python docs/hooks/generated.py PAGE` prints a page with those parts filled in.
"""

import re
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any

PLACEHOLDER = re.compile(r"^<!-- generated: (\w+)\.(\w+)(.*?) -->$", re.MULTILINE)


@cache
def _module(name: str) -> dict[str, Any]:
    # Run by path, since names such as `tasks` and `settings` could shadow other modules.
    return runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))


def expand(markdown: str) -> str:
    """A page with its placeholders filled in."""
    return PLACEHOLDER.sub(lambda line: _module(line[1])[line[2]](*line[3].split()), markdown)


def on_page_markdown(markdown: str, **_: Any) -> str:
    return expand(markdown)


if __name__ == "__main__":
    print(expand(Path(sys.argv[1]).read_text(encoding="utf-8")), end="")
