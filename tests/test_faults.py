"""What must never pass in silence: invalid actions, numbers that are not finite, and rules that move robots."""

import shutil
import weakref
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DATA, Quiz, covey_here, untrained

import covey
from covey import CoveyError
from covey.actors.scripted import Expert
from covey.algorithms.dagger import DAgger
from covey.algorithms.ppo import PPO
from covey.api.new import new
from covey.api.process import REGISTRY
from covey.config.resolution import resolve
from covey.env import Env
from covey.env.checks import require_unchanged_poses
from covey.evaluation import scoring
from covey.nets.networks import NetSettings
from covey.sim.world import World
from covey.tasks import fields
from covey.training import loop

KEY = jax.random.key(0)
APART = jnp.array([(-1, 0, 0.5), (0, 0.5, 0), (1, -0.5, 0)])
SMALL = NetSettings(name="mlp", features="raw", width=4)


@pytest.mark.parametrize(
    ("world", "bad", "good"),
    [
        ({"actions": "velocity"}, [np.nan, 0], [1, 0]),
        ({"actions": "offset", "controller": "projected"}, [0, -np.inf], [1, 0]),
        ({"controller": "pose"}, 99, 3),
    ],
    ids=["velocity", "offset", "discrete"],
)
@pytest.mark.grid
def test_a_robot_with_an_invalid_action_stands_still_and_is_counted(kernel, world, bad, good):
    env = covey.make("navigation", world=world | {"kernel": kernel})
    state, step = env.step(env.placed(env.reset(KEY)[0], APART), [bad, good, good])
    assert_allclose(state.now.poses[0], APART[0], atol=1e-5)
    assert (state.now.poses[1:, 0] > APART[1:, 0] + 0.05).all()
    assert np.isfinite(step.observation).all() and step.safety.invalid_actions == 1


def test_follow_stops_a_robot_whose_waypoint_is_nan(kernel):
    path = covey.sim.follow(APART, [[(np.nan, 0), (0.5, 0.5), (1.4, -0.5)]], kernel=kernel)
    assert_allclose(path[0, -1, 0], APART[0], atol=1e-6)
    assert np.isfinite(path).all()


@dataclass(frozen=True, kw_only=True)
class Spoilt(Quiz):
    spoilt: str = ""

    def advance(self, now, actions, key):
        return now, np.nan if self.spoilt == "reward" else 0

    def observe(self, now):
        return super().observe(now) | ({"x": fields.numbers(jnp.full(2, np.nan), 0, 1)} if self.spoilt == "x" else {})

    def metrics(self, now):
        return super().metrics(now) | {"ratio": np.inf if self.spoilt == "metric" else 1}

    def stride(self, now):
        return np.nan if self.spoilt == "stride" else 0.2

    def expert(self, now):
        return jnp.full(self.robots, 99)


def spoilt(part="", **world):
    return Env(Spoilt(spoilt=part), World(barrier="none", **world))


@pytest.mark.parametrize(
    ("actor", "message"),
    [
        (lambda: untrained(spoilt("reward"), name="mlp"), "in 3 of 3 episodes, the reward is NaN"),
        (lambda: untrained(spoilt("metric"), name="mlp"), "the metric ratio is NaN or infinite"),
        (lambda: untrained(spoilt("x"), name="mlp"), "an action of the policy is NaN.*observation"),
        (lambda: Expert(spoilt()), "an action of the expert is .*not one of the moves 0 to 4"),
        (lambda: Expert(spoilt(actions="velocity")), "an action of the expert is NaN or infinite"),
    ],
    ids=["reward", "metric", "observation", "expert", "converted-expert"],
)
@pytest.mark.grid
def test_scoring_stops_and_names_the_cause(actor, message):
    with pytest.raises(CoveyError, match=message):
        scoring.score(actor(), 3, seed=0)


@pytest.mark.parametrize(
    ("env", "algo", "message"),
    [
        (spoilt("stride"), PPO(envs=8, rollout=2), "an action"),
        (spoilt(), PPO(envs=8, rollout=2, imitation_weight=1), "expert"),
        (spoilt(), DAgger(envs=8, rollout=2, replay=8), "expert"),
    ],
    ids=["action", "imitation", "dagger"],
)
@pytest.mark.grid
def test_training_stops_and_names_the_cause(env, algo, message):
    with pytest.raises(loop.Diverged, match=message):
        loop.learn(env, SMALL, algo, 0, 16, print)


@dataclass(frozen=True, kw_only=True)
class Circling(Quiz):
    ticks = 30

    def advance(self, now, actions, key):
        return now, 0

    def expert(self, now):
        return [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [("velocity", [(0, 0, np.pi / 2), (0.7, 0, 0)]), ("offset", [(0.032, 0.012, 0.568), (0.61, 0, 0)])],
)
def test_a_continuous_expert_acts_in_the_world_s_own_units(actions, expected):
    env = Env(Circling(), World(barrier="none", actions=actions))
    state, _ = env.reset(KEY)
    assert_array_equal(env.expert_actions(state.now), [[0, 1], [1, 0]])
    assert_allclose(env.step(state, env.expert_actions(state.now))[0].now.poses, expected, atol=3e-3)
    with pytest.raises(CoveyError, match=r"two numbers for each if world\.actions is offset or velocity"):
        Env(Circling()).expert_actions(state.now)


def own_task(tmp_path, old, replacement):
    file = new(str(tmp_path / "mine"))
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, replacement))
    return file


@pytest.mark.slow
def test_check_refuses_an_expert_s_move_that_does_not_exist(tmp_path, new_process):
    file = own_task(tmp_path, "steering.towards(now.positions, now.state.targets)", "jnp.full(4, 99)")
    with pytest.raises(CoveyError, match="not one of the moves 0 to 4"):
        covey.check(file, settings={"task.horizon": 2})


@pytest.mark.slow
def test_a_task_that_moves_robots_is_refused_with_its_line(tmp_path, new_process):
    file = own_task(tmp_path, "return now._replace(", "return now._replace(poses=now.poses.at[:, 0].min(-0.1), ")
    line = next(number for number, text in enumerate(file.read_text().splitlines(), 1) if "min(-0.1)" in text)
    for job in (covey.make, covey.check, lambda file: covey.train(file, out=tmp_path / "run")):
        with pytest.raises(CoveyError, match=rf"{file.name}, line {line}: advance changes now\.poses"):
            job(file)


@pytest.mark.slow
def test_its_stored_run_opens_and_is_not_exported(tmp_path, new_process):
    run = shutil.copytree(DATA / "format-2", tmp_path / "run")
    moving = "return now._replace(poses=now.poses.at[:, 0].min(-0.1), "
    (run / "task.py").write_text((run / "task.py").read_text().replace("return now._replace(", moving))
    policy = covey.load(run, trust=True)
    with pytest.raises(CoveyError, match=r"advance changes now\.poses"):
        covey.export(policy, tmp_path / "experiment.py")


def test_a_task_that_only_copies_the_poses_does_not_move_robots():
    class Copying(Quiz):
        def advance(self, now, actions, key):
            after, reward = super().advance(now, actions, key)
            return jax.tree.map(lambda old, new: jnp.where(reward.any(), new, old), now, after), reward

    class Drifting(Copying):
        def advance(self, now, actions, key):
            return super().advance(now._replace(poses=now.poses + 0.001), actions, key)

    require_unchanged_poses(Env(Copying()))
    with pytest.raises(CoveyError, match=r"advance changes now\.poses"):
        require_unchanged_poses(Env(Drifting()))


@pytest.mark.slow
@pytest.mark.parametrize("poses", ["jnp.array([[-1, 0, 0], [1, 0, 3]])", "[[-1, 0, 0], [1, 0, 3]]"])
def test_start_poses_may_be_integers(tmp_path, new_process, poses):
    file = own_task(tmp_path, "self.places(pose_key)", poses)
    file.write_text(file.read_text().replace("robots: int = 4", "robots: int = 2"))
    done = covey_here("check", file, "--set", "task.horizon=2")
    assert done.returncode == 0, done.stderr


def test_scoring_lets_go_of_each_batch_s_end_state(monkeypatch):
    play, earlier = scoring.play, []

    def watched(actor, keys):
        assert not any(observation() is not None for observation in earlier)
        earlier.append(weakref.ref((end := play(actor, keys)).step.observation))
        return end

    monkeypatch.setattr(scoring, "play", watched)
    scoring.score(Expert(Env(Quiz(), World(barrier="none"))), 3 * scoring.BATCH, seed=0)
    assert len(earlier) == 3


@pytest.mark.slow
def test_values_stay_within_what_rewards_allow_in_episodes_of_two_time_steps():
    keys = {"task.horizon": 2, "net.name": "mlp", "algo": {"rollout": 4, "envs": 16, "shards": 1}}
    settings = resolve(REGISTRY, "navigation", None, keys)
    training = loop.Training(settings.training_env, settings.net, settings.algo, {0: None}, 1500 * 64)
    while training.done < training.updates:
        training.advance()
    return_stats = training.states()[0].context[""].return_stats
    least = -2.5 / (1 - settings.algo.gamma)  # no goal is further than 2.5 m
    assert 1.1 * least < return_stats.mean < -0.1 * least and return_stats.std < -least


def test_the_training_horizon_does_not_bring_a_failure_forward():
    env = resolve(REGISTRY, "mining", None, {"task.wear": "failure", "run.training_horizon": 10}).training_env
    first, _ = env.reset(KEY)
    last, steps = jax.lax.scan(env.step, first, jnp.zeros((10, 4), int))
    assert steps.truncated.tolist() == [False] * 9 + [True]
    assert_array_equal(last.now.capabilities, first.now.capabilities)  # it comes at 25, half the task's own horizon


def test_which_robot_fails_is_independent_of_the_task_s_own_draws():
    class Drawing(Quiz):
        def advance(self, now, actions, key):
            drawn = jax.vmap(lambda key: jax.random.randint(key, (), 0, 2))(jax.random.split(key))
            return now._replace(state=now.state | {"secret": drawn}), 0

    env = Env(Drawing(horizon=2, wear="failure"), World(barrier="none"))
    now = jax.vmap(lambda key: env.step(env.reset(key)[0], [0, 0])[0].now)(jax.random.split(KEY, 1000))
    assert_allclose((now.state["secret"] == now.health.argmin(axis=1)[:, None]).mean(axis=0), 0.5, atol=0.06)


def test_the_simulator_asks_a_gpu_for_true_float32_products():
    class Weighing(Quiz):
        def stride(self, now):
            return now.capabilities @ jnp.array([0.1, 0.2])

    env = Env(Weighing(), World(kernel="jax"))
    traced = jax.jit(env.step).trace(jax.eval_shape(env.reset, KEY)[0], jnp.zeros(2, int))
    products = [line for line in traced.lower(lowering_platforms=("cuda",)).as_text().splitlines() if "dot_gen" in line]
    assert products and all("HIGHEST" in line for line in products)
