"""The testbed is asked for poses that are well apart, and the script parks the robots from there."""

import random
import runpy
from itertools import count

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import inside, least_gap

import covey
from covey.sim.world import World
from covey.tasks.lattices import FINE
from covey.testbeds.program import deployed_world
from covey.testbeds.robotarium.rps.base import Harness
from covey.testbeds.robotarium.rps.v2.robotarium import Robotarium
from covey.testbeds.robotarium.script.parking import Parking
from covey.testbeds.robotarium.script.program import Program, script_of
from covey.testbeds.robotarium.script.simulators import Disturbed


def parking(poses):
    return Parking(deployed_world(World(), "testbed"), np.array(poses, float), None, max_latency=15)


def centre_gap(poses):
    return np.linalg.norm(poses[:, None, :2] - poses[:, :2], axis=-1)[np.triu_indices(len(poses), 1)].min()


@pytest.mark.parametrize("robots", [2, 4, 12, 20])
def test_the_requested_poses_are_well_apart_and_the_start_is_the_task_s(robots):
    rng = np.random.default_rng(robots)
    for _ in range(10):
        drawn = np.column_stack([rng.permutation(FINE)[:robots], rng.uniform(-np.pi, np.pi, robots)])
        planned = parking(drawn)
        assert centre_gap(planned.requested) > 0.5 and inside(planned.requested)
        assert sorted(planned.order) == list(range(robots))
        assert_array_equal(planned.start, drawn)


def test_robots_that_start_on_one_spot_are_parked_as_near_as_the_filter_allows():
    planned = parking(np.zeros((20, 3)))
    assert centre_gap(planned.requested) > 0.5 and centre_gap(planned.start) == pytest.approx(0.25, abs=0.005)


@pytest.fixture(scope="module")
def wedge(tmp_path_factory):
    """Formation's tight start, and its script."""
    program = Program(covey.load("formation").on(covey.make("formation", horizon=2)), seed=0)
    script, source = tmp_path_factory.mktemp("script") / "experiment.py", script_of(program)
    script.write_text(source.replace("from rps.robotarium import Robotarium", "").replace("gc.freeze()", "pass"))
    return np.asarray(program.first.state.now.poses), runpy.run_path(str(script))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def play(names, base):
    """The robots' true poses at every tick."""
    path = []

    class Tracked(base):
        def step(self):
            super().step()
            path.append(self._poses.T.copy())

    names["run"](names["EXPERIMENT"], Tracked, show=False)
    return np.array(path)


@pytest.mark.slow
def test_the_episode_begins_at_rest_on_the_task_s_own_start_despite_latency_and_lost_poses(wedge):
    start, names = wedge
    path = play(names, Disturbed)
    first = np.load("trajectory.npy")[0]
    assert_allclose(first[:, :2], start[:, :2], atol=0.04)
    assert np.abs(np.angle(np.exp(1j * (first - start)[:, 2]))).max() < 0.2
    assert np.ptp(path[-35:-25], axis=0).max() < 1e-9  # the episode and the stop are the last 31 ticks
    assert least_gap(path) > 0.135 and inside(path)


@pytest.mark.slow
def test_a_parking_that_cannot_finish_ends_in_time_and_the_episode_is_still_played(wedge, capsys):
    class Stuck(Disturbed):
        def step(self):
            self._velocities[:, 0] = 0
            super().step()

    _, names = wedge
    path = play(names, Stuck)
    assert "Parking did not finish in time" in capsys.readouterr().out
    assert len(path) - 31 == int(30 / 0.033) and least_gap(path) > 0.135 and inside(path)
    assert covey.compare("formation", "result.npy").cut_short_at is None


@pytest.mark.slow
def test_an_interrupted_parking_stops_the_robots_and_saves_nothing(wedge, tmp_path):
    sent, ticks = [], count()

    class Interrupted(Disturbed):
        def set_velocities(self, ids, commands):
            if next(ticks) == 20:
                raise KeyboardInterrupt
            sent.append(commands)

    with pytest.raises(KeyboardInterrupt):
        play(wedge[1], Interrupted)
    assert sent[-2].any() and not sent[-1].any() and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("task", "seeds"), [("crowd", range(3)), ("arctic-transport", (19, 35))])
@pytest.mark.slow
def test_the_testbed_s_start_up_finishes_with_time_to_spare(task, seeds):
    """From the chargers of those seeds, robots 0 and 1 never reach Arctic Transport's own row of starts."""

    class Bounded(Robotarium):
        _harness = Harness()

        def step(self):
            assert self._iteration * 0.033 < 120
            super().step()

    planned = Program(covey.load(task), seed=0).parking
    requested = planned.requested[planned.order]
    for seed in seeds:
        random.seed(seed)
        np.random.seed(seed)
        reached = Bounded(number_of_robots=len(requested), initial_conditions=requested.T).get_poses().T
        assert_allclose(reached[:, :2], requested[:, :2], atol=0.05)
