"""The public functions of `covey.sim`, against the official simulator's values and independent solutions."""

import re
import runpy
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, ROOT

from covey import CoveyError, sim

POSES = np.array([[0.0, 0.0, 0.3], [0.3, 0.1, 2.8], [0.1, -0.35, 1.0], [1.0, 0.5, -2.0]])
COMMANDS = np.array([[0.15, 0.5], [0.1, -0.4], [0.12, 0.2], [0.05, 1.0]])


@pytest.mark.parametrize("case", REFERENCE["barriers"], ids=lambda case: f"{case['name']}-{len(case['poses'])}")
@pytest.mark.grid
def test_the_barrier_agrees_with_the_official_one(case):
    assert_allclose(sim.barrier(case["poses"], case["commands"], case["name"]), case["safe"], atol=1e-4)


@pytest.mark.slow
def test_the_robust_barrier_keeps_to_the_wheel_limit_at_any_projection():
    safe = jax.vmap(lambda x: sim.barrier(POSES[:1], [[0.3, 4.0]], projection=x))(np.array([0.02, 0.05, 0.1]))[:, 0]
    assert_allclose(np.abs(safe) @ (1, 0.055), 0.2, atol=1e-5)
    assert (np.diff(safe[:, 1]) > 0.1).all()  # the further ahead the point, the more a turn counts


@pytest.mark.parametrize("case", REFERENCE["motion"])
def test_move(case):
    poses = case["poses"]
    for _ in range(case["ticks"]):
        poses = sim.move(poses, case["commands"])
    assert_allclose(poses, case["final"], atol=5e-5)


@pytest.mark.parametrize("case", REFERENCE["controllers"], ids=lambda case: case["name"])
def test_the_controllers_agree_with_the_official_ones(case):
    poses, goals = np.array(case["poses"]), case["goals"]
    laws = {
        "point": lambda: sim.si_position_controller(poses[:, :2], goals),
        "projected": lambda: sim.si_to_uni(poses, sim.si_position_controller(sim.look_ahead(poses), goals)),
        "approach": lambda: sim.position_controller(poses, goals),
        "pose": lambda: sim.pose_controller(poses, goals),
    }
    assert_allclose(laws[case["name"]](), case["output"], atol=1e-5)


def test_the_gains_enter_as_the_laws_say():
    pose, goal, distance, bearing = [[0, 0, 0]], [[0.04, 0.03]], 0.05, np.arctan2(3, 4)
    assert_allclose(sim.position_controller(pose, goal, gain=2, turn_gain=5), [[0.08, 0.15]], atol=1e-6)
    assert_allclose(sim.si_position_controller([[0, 0]], goal, gain=2), [[0.08, 0.06]], atol=1e-6)
    assert_allclose(sim.si_position_controller([[0, 0]], goal, gain=2, speed_limit=0.05), goal, atol=1e-6)
    turn = 0.7 * bearing + 0.5 * 0.8 * 0.6 / bearing * (bearing + 2 * (bearing - 0.2))
    command = sim.pose_controller(pose, [[0.04, 0.03, 0.2]], gain=0.5, turn_gain=0.7, heading_gain=2)
    assert_allclose(command, [[0.5 * distance * 0.8, turn]], atol=1e-6)


def test_the_mappings_describe_how_the_look_ahead_point_moves():
    before, after = (sim.look_ahead(x, projection=0.06) for x in (POSES, sim.move(POSES, COMMANDS)))
    velocities = sim.uni_to_si(POSES, COMMANDS, projection=0.06)
    assert_allclose((after - before) / 0.033, velocities, atol=1.1e-3)
    assert_allclose(sim.si_to_uni(POSES, velocities, projection=0.06), COMMANDS, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sim.move(POSES.T, COMMANDS.T), r"poses must have shape \[robots, 3\], not \[3, 4\]. Transpose"),
        (lambda: sim.barrier(POSES, COMMANDS[:3]), r"commands must have shape \[4, 2\], not \[3, 2\].$"),
        (lambda: sim.barrier(POSES[None], COMMANDS[None]), "vmap"),
        (lambda: sim.barrier(POSES[:0], COMMANDS[:0]), r"not \[0, 3\]"),
        (lambda: sim.barrier(POSES, COMMANDS, "robst"), "Did you mean 'robust'"),
        (lambda: sim.barrier(POSES, COMMANDS * [[1], [1], [np.nan], [1]]), "finite, and row 2"),
        (lambda: sim.barrier(POSES, COMMANDS, radius=-1), "radius must be a finite number above 0"),
        (lambda: sim.barrier(POSES, COMMANDS, gain="high"), "gain must be a finite number"),
        (lambda: sim.barrier(POSES, COMMANDS, gain=np.ones(3)), "one number"),
        (lambda: sim.barrier(POSES, COMMANDS, sweeps=0), "sweeps must be a whole number"),
        (lambda: sim.si_barrier(COMMANDS, COMMANDS, walls=(1, 2)), "True or False"),
        (lambda: sim.si_to_uni(POSES, COMMANDS, projection=0), "projection must be"),
        (lambda: sim.pose_controller(POSES, COMMANDS), r"goals must have shape \[4, 3\]"),
        (lambda: sim.look_ahead([[0, 0, 0], [1]]), "an array of numbers"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(CoveyError, match=message):
        call()


def test_listing_the_names_does_not_import_jax():
    code = "import sys, covey.sim as s; assert {*s.__all__} <= {*dir(s)} and 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("disturbed", [False, True])
def test_a_sample_and_not_the_world_chooses_the_native_variant(needs_native, disturbed):
    """In a new process, where the other variant has not been registered."""
    code = f"""
import jax, numpy as np
from covey.sim.control.tick import ControlLoop
from covey.sim.dynamics import Conditions
from covey.sim.disturbances import DisturbanceState
from covey.sim.drive import drive
from covey.sim.world import World
poses, ends = np.float32({POSES.tolist()}), []
for kernel in ("native", "jax"):
    world = World(kernel=kernel, wheel_error={0.1 * disturbed})
    sample = None if {disturbed} else DisturbanceState.draw(world, jax.random.key(0), poses).sample(np.uint32(1))
    ends.append(drive(ControlLoop(world), poses, -poses[:, :2], 5, conditions=Conditions(sample)).poses)
np.testing.assert_allclose(*ends, atol=1e-4)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_the_example_lowers_the_cost_and_exports(tmp_path, monkeypatch, capsys, new_process):
    monkeypatch.chdir(tmp_path)
    jax.config.update("jax_disable_most_optimizations", False)
    runpy.run_path(str(ROOT / "examples" / "tune_formation.py"), run_name="__main__")
    guess, grid, gradient = map(float, re.findall(r"cost (\S+)", capsys.readouterr().out))
    assert max(grid, gradient) < 0.95 * guess
    assert "rps" in (tmp_path / "formation.py").read_text()
