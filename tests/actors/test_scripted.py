"""Actors that are written by hand: what they are given, and what becomes of their actions."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Quiz

import covey
from covey.actors.scripted import Idle, Random
from covey.env import Env
from covey.evaluation.episodes import record
from covey.tasks import fields


@dataclass(frozen=True, kw_only=True)
class Lane(Quiz):
    """One robot earns the distance that it has driven along x in each time step."""

    ticks = 6
    robots: int = 1
    horizon: int = 3
    step_length: float = 0.2

    def start(self, key):
        return jnp.zeros((1, 3)), {"before": jnp.zeros(()), "right": jnp.zeros(())}

    def stride(self, now):
        return self.step_length

    def react(self, now):
        return now._replace(state=now.state | {"before": now.poses[0, 0]})

    def advance(self, now, actions, key):
        return now._replace(state=now.state | {"right": now.state["right"] + 1}), now.poses[0, 0] - now.state["before"]

    def ended(self, now):
        return jnp.asarray(False)

    def observe(self, now):
        return {"pose": fields.own_pose(now.poses)}


def path_of(actor, **options):
    return np.reshape(record(actor.on(Env(Lane(**options))), 0).path, (-1, 3))


def test_a_controller_with_memory_acts_at_every_tick_in_si_units_and_the_rules_once_a_time_step():
    def wiggle(tick, view):
        return tick + 1, jnp.array([[0.08 - view.observation["pose"][0, 0], 2.0 - 0.2 * tick]])

    pose, expected = np.zeros(3), []
    for tick in range(18):
        pose = pose + 0.033 * np.array([*(0.08 - pose[0]) * np.array([np.cos(pose[2]), np.sin(pose[2])]), 2 - tick / 5])
        expected.append(pose)
    recording = record(covey.actor(wiggle, actions="commands", period=1, memory=0).on(Env(Lane())), 0)
    assert_allclose(recording.path.reshape(-1, 3), expected, atol=2e-4)
    rewards = np.ravel(recording.states.step.reward[1:])
    assert_allclose(rewards[5::6], np.diff([0, *np.array(expected)[5::6, 0]]), atol=2e-4)
    assert np.count_nonzero(rewards) == 3 == recording.states.step.metrics["right"][-1]


def test_a_task_s_limit_on_speed_binds_a_command():
    full_speed = covey.actor(lambda view: [[0.2, 0.0]], actions="commands")
    assert path_of(full_speed, step_length=0.01)[-1, 0] == pytest.approx(3 * 0.01, abs=1e-5)


@pytest.mark.parametrize("waypoint", [(0.8, 0.3), (0.05, 0.02)])
@pytest.mark.grid
def test_a_waypoint_is_in_metres_and_is_cut_to_a_stride(waypoint):
    nearer = np.multiply(waypoint, min(0.2 / np.hypot(*waypoint), 1))
    path = path_of(covey.actor(lambda view: [waypoint], actions="waypoints"), horizon=1)
    assert_allclose(path, covey.sim.follow(np.zeros((1, 3)), [[nearer]], ticks=6)[0, :, 0], atol=1e-5)


@pytest.mark.slow
def test_noise_is_drawn_afresh_at_each_tick_and_action_noise_lasts_a_time_step():
    still = covey.actor(lambda view: [[0.0, 0.0]], actions="commands", period=1)
    # Compensation would steer against the action noise, so the turns would no longer show it.
    world = covey.make("navigation", world={"pose_noise": 0.01, "action_noise": 0.05, "compensate": False}).world
    recording = record(still.on(Env(Lane(), world)), 0)
    errors = recording.states.step.observation[:, 0, 0] - recording.states.state.now.poses[:, 0, 0]
    assert len(np.unique(errors)) == 19
    turns = np.diff(recording.states.state.now.poses[:, 0, 2]).reshape(3, 6)
    assert np.ptp(turns, axis=1).max() < 1e-6 < np.abs(np.diff(turns[:, 0])).min()


def test_idle_and_random_honour_a_mask():
    @dataclass(frozen=True, kw_only=True)
    class Masked(Lane):
        def observe(self, now):
            return {"mask": fields.action_mask(jnp.array([[False, False, True, False, True]]))}

    def actions(actor, env):
        view = covey.actors.actor.View(env.layout.split(env.reset(jax.random.key(0))[1].observation), None)
        keys = jax.random.split(jax.random.key(0), 100)
        return np.unique(jax.vmap(lambda key: actor.on(env).select_action(None, view, key)[1])(keys)).tolist()

    assert actions(Idle(), Env(Lane())) == [0] and actions(Random(), Env(Lane())) == [0, 1, 2, 3, 4]
    assert actions(Idle(), Env(Masked())) == [2] and actions(Random(), Env(Masked())) == [2, 4]


def branches(view):
    return [1] if view.observation["pose"][0, 0] > 0 else [0]


@pytest.mark.parametrize(
    ("actor", "message"),
    [
        (
            lambda: covey.actor(lambda view: view.observation["ball"]),
            r"line \d+.*no field 'ball'. It has pose \[1, 3\]",
        ),
        (
            lambda: covey.actor(lambda view: [[0.1, 0.2]]),
            r"line \d+: it must return one move.*float32\[1, 2\].*commands",
        ),
        (lambda: covey.actor(lambda view: None, actions="commands"), r"a command \(v, w\).*returns nothing"),
        (lambda: covey.actor(branches), r"line \d+, `return \[1\] if.*jnp.where"),
        (lambda: covey.actor(lambda memory, view: [0], memory=0), "return memory, actions"),
        (lambda: covey.actor(lambda memory, view: (0.5, [0]), memory=0), r"starts as int32\[\], and becomes float32"),
        (lambda: covey.actor(lambda memory, view: None), r"with \(view\), and this one takes \(memory, view\)"),
        (lambda: covey.actor(branches, memory=0), r"called with \(memory, view\)"),
        (lambda: covey.actor(lambda view: ([0.1], [0.0]), actions="commands"), "jnp.column_stack"),
        (lambda: covey.actor(branches, period=4), "6 ticks, which the period 4 does not divide"),
        (lambda: covey.actor(branches, actions="waypoint"), "Did you mean 'waypoints'"),
        (lambda: branches, "Make the function an actor first"),
        (lambda: "idel", "Unknown actor 'idel'. Did you mean 'idle'"),
    ],
)
def test_a_mistake_is_explained(actor, message):
    with pytest.raises(covey.CoveyError, match=message):
        covey.evaluate(Idle(Env(Lane())), actor=actor())


def test_an_actor_needs_a_task_that_it_fits():
    with pytest.raises(covey.CoveyError, match="has no task yet"):
        covey.evaluate(covey.actor(branches))
    with pytest.raises(covey.CoveyError, match="have no wheels, so an actor must give them moves"):
        covey.actor(branches, actions="commands").on(covey.make("mining"))


@pytest.mark.slow
def test_a_changed_gain_changes_the_score_and_a_key_and_the_state_are_given_when_asked_for():
    gains = {"speed": 0.1}

    def noisy(view, key):
        return jnp.array([[gains["speed"] * jax.random.uniform(key) + 0 * view.state.poses[0, 0], 0]])

    actor = covey.actor(noisy, actions="commands", period=2, privileged=True).on(Env(Lane()))
    first = covey.evaluate(actor).episode_return
    gains["speed"] = 0.2
    assert first.mean == pytest.approx(0.05 * 18 * 0.033, rel=0.05) and first.sem > 0
    assert covey.evaluate(actor).episode_return.mean == pytest.approx(2 * first.mean, rel=1e-3)
