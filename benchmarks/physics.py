"""Exported controllers in MuJoCo, beside Covey's own score on the same episodes.

TURTLEBOT3_MAP    turtlebot3_navigation2/map/map.yaml, in a checkout of ROBOTIS-GIT/turtlebot3
TURTLEBOT3_MODEL  robotis_tb3/turtlebot3_burger.xml, in a checkout of ROBOTIS-GIT/robotis_mujoco_menagerie
"""

import argparse
import os
import runpy
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import mujoco
import numpy as np
from common import report, save

import covey
from covey.sim import robot_files

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from in_mujoco import Body, Room, from_figures, play

MIXED = ["turtlebot3", "turtlebot4", "e-puck", "robomaster"]
BASE = {"pos": [-0.032, 0, 0.085], "size": [0.069, 0.069, 0.07]}  # a box for the base, whose mesh a copy may lack
STIFFNESS, DAMPING = 5.0, 0.5


def makers(robot, integrating):
    """Its own wheels have a weak proportional loop and dry friction. An integrating loop stands for the real servos."""
    spec = mujoco.MjSpec.from_file(os.environ["TURTLEBOT3_MODEL"])
    for geom in [x for x in spec.geoms if x.meshname == "burger_base"]:
        spec.delete(geom)
    spec.delete(spec.mesh("burger_base"))
    spec.body("base").add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, **BASE)
    for geom in (x for x in spec.geoms if x.contype):
        geom.contype = geom.conaffinity = 3  # the floor, and also walls and robots
    for motor in spec.actuators if integrating else ():
        motor.dyntype, motor.gainprm[0] = mujoco.mjtDyn.mjDYN_INTEGRATOR, STIFFNESS
        motor.biasprm[1:3] = -STIFFNESS, -DAMPING
    return Body(spec, np.array([(1, 0, -0.08), (1, 0, 0.08)]) / 0.033)


@cache
def on_the_map(home):
    settings = {"world.robot": "turtlebot3", "world.map": os.environ["TURTLEBOT3_MAP"], "task.robots": 4}
    return covey.train("crowd", settings=settings, out=home / "run").policy


def mixed(home):
    policy = covey.load("crowd-fleet")
    return policy.on(
        covey.make(
            "crowd",
            world={"fleet": MIXED, "width": 6, "height": 4},
            robots=4,
            capabilities="physical",
            visibility="full",
        )
    )


CASES = {
    "TurtleBot3s": (on_the_map, from_figures, 1),
    "mixed fleet": (mixed, from_figures, 1),
    "maker's model": (on_the_map, partial(makers, integrating=True), 0.3),
    "maker's model as it is": (on_the_map, partial(makers, integrating=False), 0.3),
}


def measure(case, home, episodes):
    make, build, share = CASES[case]
    policy, episodes, folder = make(home), max(round(share * episodes), 1), Path(tempfile.mkdtemp(dir=home))
    exported = covey.export(policy, folder / "controller.py", target="python")
    controller, room, scores = runpy.run_path(str(exported.path))["Controller"], Room(policy.env, build), []
    for episode in range(episodes):
        scores.append(play(room, last := controller(episode)))
    own = covey.evaluate(policy, episodes=episodes).metrics
    compared = covey.compare(policy, last.save(folder), folder / "comparison.png")
    measured = robot_files.parse(compared.robot_files["turtlebot3"].read_bytes()).low
    return report(
        case=case,
        episodes=episodes,
        touched=sum(score["touched"] > 0 for score in scores),
        **{name: np.mean([score[name] for score in scores]) for name in ("arrived", "arrival_seconds")},
        **{f"covey_{name}": own[name].mean for name in ("arrived", "arrival_seconds")},
        **{name: getattr(measured, name) for name in ("lag", "max_speed", "max_turn_rate")},
        latency_ticks=compared.estimates["world.latency_ticks"],
        tick_ms=exported.figures["tick_ms_mean"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--episodes", type=int, default=100)
    with tempfile.TemporaryDirectory() as scratch:
        save("physics", [measure(case, Path(scratch), parser.parse_args().episodes) for case in CASES])
