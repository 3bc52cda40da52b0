"""The batched environment, against single environments."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pytest
from support import Quiz

import covey
from covey.adapters import vector
from covey.tasks import fields

pytestmark = pytest.mark.usefixtures("new_process")


@dataclass(frozen=True, kw_only=True)
class Marked(Quiz):
    """The move after a robot's secret is masked."""

    name = "marked"
    may_end: bool = True

    def observe(self, now):
        return super().observe(now) | {
            "allowed": fields.action_mask(jnp.arange(5) != (now.state["secret"][:, None] + 1) % 5)
        }

    def signals(self, now):
        return {"cost": 2.0, "state": now.state["secret"]}


@pytest.fixture(scope="module")
def batch():
    return vector.make(Marked, 24, seed=5, world={"barrier": "none"})


def secrets(step):
    return step.observation[..., 1].astype(int)


def test_episodes_restart_by_themselves_and_keep_their_true_last_observation(batch):
    step, time, ends = batch.reset(0), np.zeros(24), []
    for _ in range(14):
        before, step, time = step, batch.step(secrets(step)), time + 1
        over = step.terminated | step.truncated
        assert (step.reward == 1).all() and (step.signals["cost"] == 2).all()
        np.testing.assert_array_equal(step.final_observation[:, 0, 0], time)
        np.testing.assert_array_equal(step.final_observation[..., 1], secrets(before))
        np.testing.assert_array_equal(step.metrics["cost"], 2 * time)
        assert (time[step.terminated] == 3).all() and np.array_equal(step.truncated, time == 6)
        np.testing.assert_array_equal(step.observation[:, 0, 0], time := np.where(over, 0, time))
        np.testing.assert_array_equal(step.action_mask.argmin(axis=-1), (secrets(step) + 1) % 5)
        np.testing.assert_array_equal(step.state[..., 0], secrets(step))
        ends += list((secrets(step) != secrets(before)).any(axis=1)[over])
    assert len(ends) > 48 and np.mean(ends) > 0.8


def test_a_seed_decides_the_episodes_and_some_can_be_restarted(batch):
    first = batch.reset(1)
    assert len(np.unique(secrets(first), axis=0)) > 8 and not np.array_equal(secrets(batch.reset()), secrets(first))
    np.testing.assert_array_equal(secrets(batch.reset(1)), secrets(first))
    batch.step(secrets(first))
    step = batch.reset(where=(chosen := np.arange(24) % 3 == 0))
    np.testing.assert_array_equal(batch.step(secrets(step)).observation[:, 0, 0], np.where(chosen, 1, 2))
    assert (first.observation[..., 0] == 0).all()  # later calls have left it alone


def test_a_wrong_action_is_refused_and_changes_nothing(batch):
    right = secrets(batch.reset(0))
    for actions, cause in [
        (right[:3], r"integers \[24, 2\]"),
        (right.astype(float), "not float64"),
        (right + 5, "from 0 to 4"),
        (right + 2**32, "from 0 to 4"),
        ((right + 1) % 5, "Robot 0 of environment 0 needs an unmasked move"),
    ]:
        with pytest.raises(covey.CoveyError, match=cause):
            batch.step(actions)
    assert (batch.step(right.tolist()).observation[..., 0] == 1).all()


def test_wrong_arguments_are_refused():
    for options, cause in [({"envs": 0}, "environments"), ({"seed": -1}, "seed"), ({"arrays": "tf"}, "kind of arrays")]:
        with pytest.raises(covey.CoveyError, match=cause):
            vector.make("navigation", **options)
    with pytest.raises(covey.CoveyError, match="Call reset first"):
        vector.make("navigation", 1).step([[0, 0, 0]])


@pytest.mark.parametrize("name", ["foraging", "discovery"])
@pytest.mark.slow
def test_a_shipped_policy_s_network_scores_on_the_features_as_it_does_in_covey(name):
    policy = covey.load(name)
    assert (policy.settings.mates, policy.settings.features) == ("listed", "derived")
    batch, network, scores = vector.make(name, 128, features=True), policy.network, []
    step, hidden, done = batch.reset(), network.start((128, batch.robots)), np.zeros(128, bool)
    while not done.all():
        hidden, embedding = network.step(hidden, step.observation)
        step = batch.step(policy.scores(embedding, step.observation).argmax(axis=-1))
        over = (step.terminated | step.truncated) & ~done
        scores, done = [*scores, *step.metrics["makespan"][over]], done | over
    own = covey.evaluate(policy).metrics["makespan"]
    assert np.mean(scores) == pytest.approx(own.mean, abs=8 * own.sem)


@pytest.mark.slow
def test_sides_and_continuous_actions():
    batch = vector.make("tag", 2, world={"actions": "velocity"})
    assert batch.sides == {"predators": [0, 1], "prey": [2]} and batch.moves is None
    moved = [batch.reset(0) and batch.step(np.full((2, 3, 2), size)).observation for size in (1.0, 1e300, 0.5)]
    assert np.array_equal(moved[0], moved[1]) and not np.array_equal(moved[0], moved[2])
    with pytest.raises(covey.CoveyError, match="two finite numbers"):
        batch.step(np.full((2, 3, 2), np.nan))
