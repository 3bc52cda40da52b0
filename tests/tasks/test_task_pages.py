"""The tasks' reference, the gallery and the task interface leave nothing out."""

import inspect
import re
from operator import attrgetter

import pytest
from pages import reference_page
from PIL import Image
from support import ROOT

import covey
from covey.config.validation import options
from covey.tasks import TASKS, Task

GALLERY = ROOT / "docs" / "media" / "gallery"


def section(name):
    return reference_page("tasks").split(f"\n### {name}\n")[1].split("\n#")[0]


def test_every_task_has_one_section():
    page = reference_page("tasks")
    assert sorted(re.findall(r"^### (.+)", page, re.MULTILINE)) == sorted(TASKS)
    assert f"Covey has {len(TASKS)} tasks" in page


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.grid
def test_a_task_s_section_has_its_summary_and_describes_each_of_its_options(name):
    assert inspect.getdoc(TASKS[name]) in section(name)
    described = re.findall(r"^\| `task\.(\w+)` \| `.+` \| \w.*\.<br>", section(name), re.MULTILINE)
    assert set(described) == set(options(TASKS[name])) - set(options(Task))


def test_the_facts_are_those_of_the_task():
    assert "14 numbers: `pose`&nbsp;(3), `mates`&nbsp;(3&times;3), `capabilities`" in section("warehouse")
    assert "**`material_left`** (lower is better)" in section("material-transport")
    assert "`task.drain=0.999`" in section("predator-capture-prey")
    assert "| Training teams | (0.45, 5), (0.15, 15) |" in section("material-transport")
    assert "| Unseen teams | (0.15 or 0.175 or 0.45 or 0.5, 0); (0, 0.08 or" in section("predator-capture-prey")
    assert "`predators` (2), `prey` (1)" in section("tag")


def test_the_gallery_has_a_small_animation_of_every_task():
    shown = re.findall(r"gallery/([\w-]+)\.gif\)\s+\*\*\[\1\]\(tasks\.md#\1\)", reference_page("gallery"))
    assert sorted(shown) == sorted(path.stem for path in GALLERY.iterdir()) == sorted(TASKS)
    for path in GALLERY.iterdir():
        with Image.open(path) as animation:
            assert animation.n_frames > 20 and path.stat().st_size < 250_000, path.name


def test_every_function_and_method_of_the_interface_has_a_description():
    entry = r"^::: covey\.(\S+)\n(?: +options:\n +members: \[(.*)\])?"
    shown = []
    for path, members in re.findall(entry, reference_page("task-interface"), re.MULTILINE):
        shown += [owner := attrgetter(path)(covey), *(getattr(owner, x, None) for x in members.split(", "))]
    functions = list(filter(inspect.isfunction, shown))
    assert len(functions) > 30 and [x.__name__ for x in functions if not x.__doc__] == []
