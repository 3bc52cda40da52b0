"""Action masks, from a task's observation to training, scoring, the adapters and an exported script."""

import inspect
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import TINY, UNCONSTRAINED, Quiz, small, untrained

import covey
from covey.actors.scripted import Expert
from covey.algorithms import epsilon_greedy
from covey.env import Env
from covey.evaluation.episodes import record
from covey.evaluation.scoring import score
from covey.nets.distributions import MASKED
from covey.nets.networks import NetSettings
from covey.runs import checkpoints
from covey.sim.world import World
from covey.tasks import fields
from covey.training.loop import learn

DISCRETE = [name for name, cls in UNCONSTRAINED.items() if not cls.continuous_only]


@dataclass(frozen=True, kw_only=True)
class Forbidden(Quiz):
    """The two moves after a robot's secret are masked. They would pay best, and `broken` counts their use."""

    name = "forbidden"

    empty_at: int = -1  # the time step at which nothing is allowed
    moves_masked: int = 5
    cheating: bool = False

    def start(self, key):
        poses, state = super().start(key)
        return poses, state | {"broken": jnp.int32(0)}

    def allowed(self, now):
        after_secret = (jnp.arange(self.moves_masked) - now.state["secret"][:, None]) % 5
        return (after_secret != 1) & (after_secret != 2) & (now.state["time"] != self.empty_at)

    def advance(self, now, actions, key):
        broken = ~self.allowed(now)[jnp.arange(self.robots), actions]
        now, reward = super().advance(now, actions, key)
        return now._replace(state=now.state | {"broken": now.state["broken"] + broken.sum()}), reward + 5 * broken

    def observe(self, now):
        allowed = fields.action_mask(self.allowed(now))
        return super().observe(now) | {"allowed": allowed}

    def metrics(self, now):
        return super().metrics(now) | {"broken": now.state["broken"]}

    def expert(self, now):
        return (now.state["secret"] + self.cheating) % 5


def forbidden(**options):
    return Env(Forbidden(**options), World(barrier="none"))


MASK_LINE = next(
    number for number, line in enumerate(*inspect.getsourcelines(Forbidden.observe)) if "action_mask" in line
)
EMPTY = rf"test_masks\.py, line {MASK_LINE}: the action mask leaves a robot with no action"


@pytest.mark.slow
@pytest.mark.parametrize("name", DISCRETE)
def test_every_algorithm_learns_the_best_allowed_move_and_never_tries_another(name):
    log, net = [], NetSettings(name="mlp", layer_norm=True)
    policy = learn(forbidden(), net, small(name), 0, 25_000, log.append)
    assert {update.scores["broken"] for update in log} == {0}
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.95
    # At 1 a time step and a discount of 0.5, no robot can earn more than 2, though a masked move would pay 5.
    assert log[-1].diagnostics.get("value", 0) < 2.1 * (1 if name == "iql" else 2)


@pytest.mark.parametrize("net", [{"name": "mlp", "features": "raw"}, {"name": "rnn", "individual": True}])
def test_greedy_play_keeps_to_the_mask(net):
    played = record(untrained(forbidden(robots=4), **net), seed=0)
    after_secret = (played.actions - played.states.state.now.state["secret"][0]) % 5
    assert set(np.unique(after_secret)) <= {0, 3, 4} and played.actions.min() >= 0


def test_exploration_is_uniform_over_the_allowed_moves():
    explore, scores = epsilon_greedy(0.6), jnp.array([MASKED, 1, MASKED, 0, 0])
    actions = explore.select(scores, (jnp.arange(1000) + 0.5) / 1000)
    assert np.bincount(actions).tolist() == [0, 600, 0, 200, 200]


@pytest.mark.parametrize("empty_at", [0, 3])
def test_scoring_names_an_empty_mask_and_its_line(empty_at):
    with pytest.raises(covey.CoveyError, match=EMPTY):
        score(untrained(forbidden(empty_at=empty_at), name="mlp"), 2, seed=0)


@pytest.mark.slow
def test_so_do_training_and_check(new_process):
    with pytest.raises(covey.CoveyError, match=EMPTY):
        learn(forbidden(empty_at=3), NetSettings(name="mlp"), small("pqn"), 0, 1, lambda _: None)
    with pytest.raises(covey.CoveyError, match=EMPTY):
        covey.check(Forbidden, settings={"task.empty_at": 3})


@pytest.mark.slow
def test_a_mask_may_be_empty_once_its_episode_has_terminated():
    @dataclass(frozen=True, kw_only=True)
    class Ending(Forbidden):
        def ended(self, now):
            return now.state["time"] == 3

    env, log = Env(Ending(empty_at=3), World(barrier="none")), []
    policy = learn(env, NetSettings(name="mlp", layer_norm=True), small("qmix"), 0, 25_000, log.append)
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.95


@pytest.mark.slow
def test_an_expert_may_not_break_the_mask():
    with pytest.raises(covey.CoveyError, match=r"expert .*masked"):
        score(Expert(forbidden(cheating=True)), 2, seed=0)
    with pytest.raises(covey.CoveyError, match=r"expert .*masked"):
        learn(forbidden(cheating=True), NetSettings(name="mlp"), small("dagger"), 0, 1, lambda _: None)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"moves_masked": 4}, r"shape \[2, 5\].* \[2, 4\]"), ({"world": {"actions": "offset"}}, "needs discrete actions")],
)
def test_a_mask_that_does_not_fit_is_refused(options, message, new_process):
    with pytest.raises(covey.CoveyError, match=rf"line {MASK_LINE}: .*{message}"):
        covey.make(Forbidden, **options)


def test_a_masked_move_is_an_invalid_action():
    env = forbidden()
    state, _ = env.reset(jax.random.key(0))
    secret = np.asarray(state.now.state["secret"])
    masked = ((secret[0] + np.array([1, 2])) % 5).max()  # a move, and not staying
    (after, step), (same, _) = (env.step(state, np.array([x, secret[1]])) for x in (masked, -1))
    assert step.safety.invalid_actions == 1
    np.testing.assert_array_equal(after.now.poses, same.now.poses)


@pytest.mark.slow
def test_the_mask_that_counts_is_the_one_that_was_observed_before_wear():
    @dataclass(frozen=True, kw_only=True)
    class Tiring(Forbidden):
        def allowed(self, now):
            return (jnp.arange(5) == 0) | (now.health[:, None] == 1)

    env, counts = Env(Tiring(wear="drain"), World(barrier="none")), []
    state, step = env.reset(jax.random.key(0))
    for _ in range(3):
        shown = env.layout.split(step.observation)["allowed"][0, 1]
        state, step = env.step(state, [1, 0])
        counts.append((int(shown), int(step.safety.invalid_actions)))
    assert counts == [(1, 0), (1, 0), (0, 1)]


def test_pettingzoo_gives_the_mask_in_its_infos(new_process):
    pytest.importorskip("pettingzoo")
    env = covey.adapters.pettingzoo.parallel_env(Forbidden)
    _, infos = env.reset(seed=0)
    while env.agents:
        assert infos["agent_0"]["action_mask"].sum() == 3
        with pytest.raises(covey.CoveyError, match="agent_0 needs an action that the action_mask"):
            env.step({x: infos[x]["action_mask"].argmin() for x in env.agents})
        infos = env.step({x: env.action_space(x).sample(infos[x]["action_mask"]) for x in env.agents})[-1]
    assert infos["agent_0"]["broken"] == 0


def test_jaxmarl_gives_it_as_the_available_actions(new_process):
    pytest.importorskip("jaxmarl")
    env = covey.adapters.jaxmarl.make(Forbidden)
    state = env.reset(jax.random.key(0))[1]
    available = env.get_avail_actions(state)
    np.testing.assert_array_equal([available[x] for x in env.agents], Forbidden().allowed(state.episode.now))


@pytest.mark.slow
def test_jaxmarl_s_q_learning_wrapper_sees_the_mask_and_a_masked_move_is_invalid(new_process):
    wrappers, key = pytest.importorskip("jaxmarl.wrappers.baselines"), jax.random.key(0)
    env = wrappers.CTRolloutManager(wrappers.LogWrapper(covey.adapters.jaxmarl.make(Forbidden)), batch_size=3)
    state = env.batch_reset(key)[1]
    valid, allowed = env.get_valid_actions(state), jax.vmap(Forbidden().allowed)(state.env_state.episode.now)
    np.testing.assert_array_equal(np.stack([valid[x] for x in env.agents], axis=1), allowed)
    infos = env.batch_step(key, state, {x: valid[x].argmin(axis=1) for x in env.agents})[-1]
    assert (infos["invalid_actions"] == 2).all()


@pytest.mark.slow
def test_a_masked_task_trains_and_its_script_keeps_to_the_mask(tmp_path, new_process):
    run = covey.train(Forbidden, settings=TINY, out=tmp_path / "run")
    assert run.not_exported is None and run.evaluation.metrics["broken"].mean == 0
    exported = covey.export(untrained(covey.make(Forbidden, robots=4), name="mlp"), tmp_path / "experiment.py")
    assert exported.figures["broken"] == 0


@pytest.mark.slow
def test_a_checkpoint_that_holds_no_mask_resumes_to_the_same_weights(tmp_path, new_process, unshown, monkeypatch):
    def stop(_):
        if checkpoints.latest(tmp_path / "cut"):
            raise InterruptedError

    def without_mask(path, checkpoint):
        assert checkpoint.train_state.pop("runner.state.allowed").any()
        save(path, checkpoint)

    settings, save = TINY | {"run": TINY["run"] | {"steps": 200, "checkpoint_seconds": 0}}, checkpoints.save
    whole = covey.train(Forbidden, settings=settings, out=tmp_path / "whole")
    with monkeypatch.context() as patched, pytest.raises(InterruptedError):
        patched.setattr(checkpoints, "save", without_mask)
        covey.train(Forbidden, settings=settings, out=tmp_path / "cut", progress=stop)
    resumed = covey.resume(tmp_path / "cut")
    jax.tree.map(np.testing.assert_array_equal, *(jax.tree.leaves(covey.load(x)) for x in (whole, resumed)))
