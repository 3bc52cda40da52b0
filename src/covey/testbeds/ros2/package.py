"""The files of an ament_python package."""

import json
import re
import shutil
from pathlib import Path

from covey.errors import CoveyError
from covey.testbeds.module import write_module
from covey.testbeds.program import ControlProgram

NAME = re.compile(r"[a-z](_?[a-z0-9])+")  # REP 144
COPIED = ("node.py", "markers.py")
TEMPLATES = Path(__file__).with_name("templates")
PLACES = {  # of each template in the package
    "package.xml": "package.xml",
    "setup.py": "setup.py",
    "setup.cfg": "setup.cfg",
    "README.md": "README.md",
    "team.launch.py": "launch/team.launch.py",
    "params.yaml": "config/params.yaml",
}
SENSOR_TOPICS = {"ranges": "scan", "gyro": "imu"}


def check_name(path: Path) -> None:
    if not NAME.fullmatch(path.name):
        raise CoveyError(
            f"The folder's name is the package's, so it needs small letters, digits and underscores, "
            f"unlike {path.name!r}."
        )
    if path.exists():
        raise CoveyError(
            f"{path} already exists, and may hold your own parameters. Choose another --out, or remove it."
        )


def write_package(program: ControlProgram, home: Path) -> dict[str, float]:
    """Return the figures of its controller's dry run."""
    if "encoders" in (sensors := program.first.state.readings):
        raise CoveyError("The node reads no encoders, which have no standard message. Use --target python.")
    name, robots = home.name, range(program.env.robots)
    for folder in (name, "resource", "launch", "config"):
        (home / folder).mkdir(parents=True)
    figures = write_module(program, home / name / "controller.py")
    for empty in (home / "resource" / name, home / name / "__init__.py"):
        empty.touch()
    for file in COPIED:
        shutil.copyfile(Path(__file__).with_name(file), home / name / file)

    def topics(leaf: str) -> str:
        return json.dumps([f"/robot{robot}/{leaf}" for robot in robots])

    models = program.world.names
    values = {
        "name": name,
        "models": json.dumps([models[robot % len(models)] for robot in robots]),
        "last_episode": program.episodes - 1,
        "pose_topics": topics("pose"),
        "command_topics": topics("cmd_vel"),
        "sensor_topics": "".join(f"    {x}_topics: {topics(SENSOR_TOPICS[x])}\n" for x in sensors),
    }
    for template, place in PLACES.items():
        text = (TEMPLATES / f"{template}.in").read_text(encoding="utf-8")
        (home / place).write_text(text.format(**values), encoding="utf-8")
    return figures
