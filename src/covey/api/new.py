"""Writing the template of a new task."""

import keyword
from pathlib import Path

from covey.config import registry
from covey.config.classes import NAME
from covey.errors import CoveyError
from covey.tasks import TASKS

TEMPLATE = Path(__file__).with_name("template.py")


def new(name: str) -> Path:
    """Write a small working task to NAME.py."""
    path = Path(name if registry.is_file(name) else f"{name}.py")
    spelt = "-".join(registry.spelling(path.stem).split())
    if not NAME.fullmatch(spelt):
        raise CoveyError(
            f"A task's name must start with a letter from a to z, and hold only such letters, digits and hyphens, "
            f"unlike {path.stem!r}."
        )
    if spelt in TASKS:
        raise CoveyError(f"The name {spelt!r} is one of Covey's own. Choose another.")
    if path.exists():
        raise CoveyError(f"{path} already exists. Choose another name.")
    title = spelt.title().replace("-", "")
    if keyword.iskeyword(title) or title in ("Task", "State"):
        title += "Task"
    text = TEMPLATE.read_text(encoding="utf-8").replace("Template", title).replace('"template"', f'"{spelt}"')
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
