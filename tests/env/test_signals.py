"""A task's signals, from the environment to algorithms, critics and the log, and an algorithm's own state."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FIRST_CONTEXT, Quiz, small, untrained

import covey
from covey.algorithms.lagrangian import CostBatch, Multiplier
from covey.algorithms.ppo import PPO
from covey.algorithms.rollout import Rollout, reset_envs
from covey.env import Env
from covey.evaluation.scoring import score
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.tasks import Competition, VariableTeam
from covey.training.loop import Training, learn

NET = NetSettings(name="mlp", width=16)


@dataclass(frozen=True, kw_only=True)
class Metered(Quiz):
    def signals(self, now):
        time = now.state["time"]
        return {"fuel": time * (1 + np.arange(self.robots)), "tick": 1, "state": self.to_all(jnp.array([time, -time]))}


def make(task, **keywords):
    return Env(task, World(barrier="none"), **keywords)


def played(env, steps):
    state, step = env.reset(jax.random.key(0))
    yield state, step
    for _ in range(steps):
        state, step = env.step(state, np.zeros(env.robots, int))
        yield state, step


def test_signals_are_those_after_the_time_step_and_their_totals_are_metrics():
    (first, _), *_, (state, last) = played(make(Metered()), 3)
    assert {name: x.tolist() for name, x in first.signals.items()} == {
        "fuel": [0, 0],
        "tick": [0, 0],
        "state": [[0, 0]] * 2,
    }
    assert {name: x.tolist() for name, x in make(Metered()).signals(state).items()} == {
        "fuel": [3, 6],
        "tick": [1, 1],
        "state": [[3, -3]] * 2,
    }
    assert last.metrics.keys() == {"right", "fuel", "tick"} and (last.metrics["fuel"], last.metrics["tick"]) == (9, 3)
    np.testing.assert_array_equal(last.observation, [*played(make(Quiz()), 3)][-1][1].observation)


def test_an_actor_that_acts_more_often_counts_a_signal_once_in_each_time_step():
    slower = type("Slower", (Metered,), {"ticks": 2})()
    states, steps = zip(*played(make(slower, period=1), 4), strict=True)
    assert [state.signals["fuel"][0] for state in states] == [0, 0, 1, 0, 2] and steps[-1].metrics["tick"] == 2


def test_absent_robots_have_no_signals_and_each_side_has_its_own_total():
    some = type("Some", (Metered,), {"variable_team": VariableTeam()})(robots=8)
    *_, (state, step) = played(make(some, least_robots=1), 2)
    assert 0 < state.now.active.sum() < 8 and step.metrics["tick"] == 2
    np.testing.assert_array_equal(state.signals["tick"], state.now.active)
    duel = type("Duel", (Metered,), {"sides": Competition(red=[0], blue=[1])})()
    *_, (_, step) = played(make(duel), 2)
    assert (step.metrics["red_fuel"], step.metrics["blue_fuel"]) == (3, 6)


def test_a_rollout_has_the_signals_after_each_time_step_and_the_state_before_it():
    policy, key = untrained(make(Metered(horizon=3)), name="mlp"), jax.random.key(0)
    steps = jax.jit(lambda: Rollout(reset_envs(policy, key, 1), key, 5)(policy, value_fn=lambda x: x.state[..., 0]))()
    assert steps.signals["fuel"][:, 0, 1].tolist() == [2, 4, 6, 2, 4]
    assert steps.state[:, 0, 1, 0].tolist() == steps.value[:, 0, 1].tolist() == [0, 1, 2, 0, 1]
    assert steps.next_value[:, 0, 1].tolist() == [1, 2, 3, 1, 2]


@dataclass(frozen=True, kw_only=True)
class Lottery(Quiz):
    """A robot's reward is its secret, whatever it does. It never sees that."""

    shown: int = 0

    def advance(self, now, actions, key):
        return super().advance(now, actions, key)[0], now.state["secret"].astype(float)

    def signals(self, now):
        return {"state": now.state["secret"] / 2 - 1}


@pytest.mark.slow
def test_only_mappo_s_critic_learns_from_the_privileged_state():
    def value_loss(name):
        log = []
        learn(make(Lottery()), NET, small(name), 0, 30_000, log.append)
        return log[-1].diagnostics["value_loss"]

    assert value_loss("mappo") < 0.02 and value_loss("ippo") > 0.3


@dataclass(frozen=True, kw_only=True)
class Counting(PPO):
    def init_state(self):
        return {"updates": 0, "samples": 0, "episodes": 0.0, "fuel": 0.0, "entropy": 0.0}

    def update_state(self, context, batch, logged):
        state = context.state
        counts = {"updates": state["updates"] + 1, "samples": state["samples"] + batch.actions.size}
        return counts | {name: logged[name] for name in ("episodes", "fuel", "entropy")}


@pytest.mark.slow
def test_an_algorithm_s_state_is_updated_once_from_all_shards_and_its_own_side():
    duel = type("Duel", (Metered,), {"sides": Competition(red=[0], blue=[1])})(horizon=4)
    training = Training(make(duel), NET, Counting(envs=8, rollout=8, shards=2), {0: None}, 3 * 64)
    *_, (row,) = [training.advance() for _ in range(3)]
    states = {side: context.state for side, context in training.states()[0].context.items()}
    shared = {"updates": 3, "samples": 3 * 64, "episodes": 16}
    assert states == {
        "red": shared | {"fuel": 10, "entropy": row.diagnostics["red_entropy"]},
        "blue": shared | {"fuel": 20, "entropy": row.diagnostics["blue_entropy"]},
    }


def test_the_multiplier_against_worked_values():
    algo = small("ppo-lagrangian", cost_limit=2.0, multiplier=0.5, multiplier_rate=0.1, multiplier_gain=1.0)
    context = FIRST_CONTEXT._replace(state=Multiplier(9.0, 0.2, 7.0, jnp.array([1.0, 2.0])))

    def after(cost, *ends):
        """Two environments play three time steps, of which the first environment's `ends` finish an episode."""
        ended = jnp.zeros((3, 2), bool).at[np.array(ends, int), 0].set(True)
        value, integral, measured, running = algo.update_state(
            context, CostBatch(None, jnp.full((3, 2), cost), ended), {}
        )
        return value, integral, measured, *running

    assert after(1.0, 1) == pytest.approx((0.5 * np.exp(0.75), 0.25, 3, 1, 5))
    assert after(1.0, 0, 2) == pytest.approx((0.5 * np.exp(0.2), 0.2, 2, 0, 5))
    assert after(0.0, 2) == pytest.approx((0.5 * np.exp(-0.35), 0.15, 1, 0, 2))
    assert after(200.0, 2)[:2] == after(1.0, 2)[:2]
    assert after(1.0) == pytest.approx((9, 0.2, 7, 4, 5))


@dataclass(frozen=True, kw_only=True)
class Bargains(Quiz):
    """Move 1 earns a robot its secret, from 0 to 4, and costs `price`. Under a limit, only the highest are worth it."""

    horizon: int = 1
    price: float = 1.0

    def advance(self, now, actions, key):
        taken = actions == 1
        earned = taken * now.state["secret"].astype(float)
        return now._replace(state=now.state | {"right": earned.mean(), "secret": taken.astype(jnp.int32)}), earned

    def signals(self, now):
        return {"cost": self.price * now.state["secret"]}


@pytest.mark.parametrize(("share", "price", "best"), [(0.4, 1.0, (4 + 3) / 5), (0.2, 300.0, 4 / 5)])
@pytest.mark.slow
def test_lagrangian_ppo_finds_the_constrained_optimum(share, price, best):
    algo = replace(small("ppo-lagrangian", cost_limit=share * price), entropy_weight=0.3, final_entropy=0.2)
    metrics = score(learn(make(Bargains(price=price)), NET, algo, 0, 120_000, lambda _: None), 2000, seed=0).metrics
    assert metrics["cost"].mean == pytest.approx(share * price, rel=0.1)
    assert metrics["right"].mean == pytest.approx(best, rel=0.1)


def test_lagrangian_ppo_names_the_signals_that_it_could_limit():
    with pytest.raises(covey.CoveyError, match="limits the signal 'cost', and quiz has fuel, tick"):
        small("ppo-lagrangian").init(np.random.default_rng(0), untrained(make(Metered())))
