"""A task with solids, from its starts to its script."""

import os
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from support import TINY

import covey
from covey.env import Env
from covey.sim.world import World
from covey.tasks import Navigation, shapes, solids


@dataclass(frozen=True, kw_only=True)
class Pillars(Navigation):
    """Navigation among pillars, which stand halfway to the arena's centre from the goals."""

    name = "pillars"
    horizon: int = 12
    radius: float = 0.1
    crates: int = 1

    def obstacles(self, now):
        pillars = solids.discs(now.state.goals[:3] / 2, self.radius)
        return [pillars, solids.boxes(jnp.zeros((self.crates, 2)), [0.3, 0.1]), solids.walls([-1, -1], [-0.7, -0.6])]


@pytest.fixture(autouse=True)
def forget(new_process):
    pass


@pytest.mark.slow
def test_starts_avoid_solids_and_rays_see_them():
    env = covey.make(Pillars, sensors=["ranges"], world={"ray_dropout": 0})
    states, _ = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 200))
    positions, pillars = np.array(states.now.positions), np.array(states.now.state.goals) / 2
    assert np.linalg.norm(positions[:, :, None] - pillars[:, None], axis=-1).min() > 0.1 + 0.1199
    assert np.linalg.norm(positions - np.roll(positions, 1, axis=1), axis=-1).min() > 0.2499

    first = jax.tree.map(lambda x: x[0], states)
    first = first._replace(now=first.now._replace(state=first.now.state._replace(goals=jnp.full((3, 2), 1.0))))
    ahead = env.placed(first, jnp.array([[0.5, 0, np.pi / 2], [-0.5, 0, 0], [-1.4, 0.9, 0]])).readings["ranges"][:2, 3]
    np.testing.assert_allclose(ahead, [0.5 - 0.1 - 0.06, 0.5 - 0.15 - 0.06], rtol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crates": 29}, "33 solids, and the limit is 32"),
        ({"radius": 0.9}, r"test_obstacles.py, line \d+: in \d+ of 256 episodes a solid covers a robot's start"),
    ],
)
@pytest.mark.grid
def test_solids_that_cannot_be_honoured_are_refused(options, message):
    with pytest.raises(covey.CoveyError, match=message):
        covey.make(Pillars, **options)


@pytest.mark.parametrize(
    "solid",
    [
        lambda: solids.walls([0.056, -0.5], [0.056, 0.5]),
        lambda: solids.boxes([0.356, 0], [0.6, 1]),
        lambda: solids.discs([0.356, 0], 0.3),
    ],
    ids=["wall", "box", "disc"],
)
@pytest.mark.slow
def test_a_ray_that_starts_in_a_solid_or_beyond_it_reads_0(solid):
    class Blocked(Navigation):
        def obstacles(self, now):
            return solid()

    env = Env(Blocked(sensors=("ranges",)), World(ray_dropout=0, ray_outliers=0))
    state, _ = env.reset(jax.random.key(0))
    poses = jnp.array([[0, 0, 0], [-0.3, 0, 0], [-1.4, 0.9, 0]])  # the ray ahead starts 0.06 m from the centre
    ranges = jax.jit(env.placed)(state, poses).readings["ranges"]
    assert ranges[0, 3] == 0 and (ranges[0, np.array([0, 1, 2, 4, 5, 6])] != 0).all() and (ranges[1:] != 0).all()
    from_testbed = {"ranges": jnp.full((3, 7), 0.6)}
    after, _ = jax.jit(env.apply_rules)(state, jnp.zeros(3, int), poses, state.safety, from_testbed)
    np.testing.assert_array_equal(after.readings["ranges"] == 0, ranges == 0)


@pytest.mark.slow
def test_a_zero_order_hold_is_refused_with_solids(tmp_path):
    covey.register(Pillars)
    for job in (
        lambda: covey.make(Pillars, world={"control": "held"}),
        lambda: covey.evaluate("pillars", expert=True, settings={"world.control": "held"}),
        lambda: covey.train(Pillars, settings={"run.training_control": "held"}, out=tmp_path / "run"),
    ):
        with pytest.raises(covey.CoveyError, match="pillars has solids, and robots drive through them"):
            job()
    assert not list(tmp_path.iterdir())
    assert covey.make("cluttered-navigation", world={"control": "held"})  # its obstacles stop only rays


@pytest.mark.slow
def test_a_stored_run_with_both_opens_and_scores_as_it_did(tmp_path, monkeypatch, unshown):
    with monkeypatch.context() as unchecked:
        unchecked.setattr("covey.config.conformance.require_guarded_solids", lambda env: None)
        run = covey.train(Pillars, settings=TINY | {"world.control": "held"}, out=tmp_path / "run")
    assert covey.load(run).env.world.control == "held"
    again = covey.evaluate(tmp_path / "run", episodes=run.evaluation.episodes)
    assert again.episode_return.mean == pytest.approx(run.evaluation.episode_return.mean)


@pytest.mark.slow
def test_a_touch_is_a_violation_and_the_filter_prevents_it_under_disturbance_too():
    def touches(settings):
        return covey.evaluate(Pillars.name, expert=True, episodes=250, settings=settings).violations["touching"]

    covey.register(Pillars)
    assert touches({"world.barrier": "none"}) > 50 and touches({}) == touches({"world.preset": "moderate"}) == 0


@pytest.mark.slow
def test_solids_are_drawn_exported_and_kept_off_by_the_script(tmp_path):
    covey.register(Pillars)
    picture = np.asarray(Image.open(covey.render("pillars", tmp_path / "a.png", expert=True)).convert("RGB"))
    assert (np.abs(picture - 255 * solids.COLOUR).max(axis=-1) < 2).mean() > 0.01
    settings, simulator = {"task.sensors": ["ranges"], "task.robots": 5}, os.environ.get("ROBOTARIUM_SIMULATOR")
    exported = covey.export("pillars", tmp_path / "a.py", expert=True, settings=settings, simulator=simulator)
    assert exported.figures["touching"] == 0


def furnished(make, **methods):
    members = {"name": "furnished", "obstacles": lambda self, now: make(now), **methods}
    return dataclass(frozen=True, kw_only=True)(type("Furnished", (Navigation,), members))


def test_solids_count_however_they_are_nested():
    env = Env(
        furnished(lambda now: [[solids.discs([0, 0], 0.1)], {"posts": [solids.discs([1, 0], 0.2), None]}])(robots=1)
    )
    np.testing.assert_allclose(env.solids(None)[:, [0, -1]], [[0, 0.1], [1, 0.2]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda now: [shapes.boxes([0, 0], [0.3, 0.3], (1, 0, 0))], "not shapes, which are only drawn"),
        (lambda now: (solids.discs([x, 0], 0.1) for x in (0, 1)), "not a generator"),
        (lambda now: np.zeros((4, 2)), r"segments \[count, 2, 2\], not \[4, 2\]"),
        pytest.param(lambda now: solids.discs(now.positions[0] + 3, 0.1), "a solid moves", marks=pytest.mark.slow),
    ],
)
def test_what_is_no_fixed_solid_is_refused(make, message):
    with pytest.raises(covey.CoveyError, match=message):
        covey.make(furnished(make), sensors=["ranges"])


@pytest.mark.slow
def test_a_metric_cannot_hide_the_count_of_touches():
    task = furnished(lambda now: solids.discs([0, 0], 0.1), metrics=lambda self, now: {"success": 0, "touching": 0})
    with pytest.raises(covey.CoveyError, match="Rename the metric 'touching'"):
        covey.make(task)
