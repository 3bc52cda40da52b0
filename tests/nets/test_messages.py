"""Learnt messages: who hears what and when, that nothing else crosses, and that they are learnt."""

from dataclasses import dataclass

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import UNCONSTRAINED, Quiz, assert_fused_like_xla, small, untrained

import covey
from covey.algorithms import unroll
from covey.algorithms.rollout import Rollout, reset_envs
from covey.config.keys import dotted
from covey.env import Env
from covey.env.side import Side
from covey.evaluation.scoring import score
from covey.nets import MessageNetwork
from covey.nets.networks import NetSettings
from covey.nets.policy import Policy
from covey.nets.user import adapted
from covey.sim.world import World
from covey.tasks import Competition, fields
from covey.training.loop import learn

COMM = {"name": "comm", "width": 8, "message_size": 3}


@dataclass(frozen=True, kw_only=True)
class Whisper(Quiz):
    """The robots stand in a row, half a metre apart. All must play the first one's secret, which only it sees."""

    name = "whisper"
    robots: int = 3
    sensors: tuple = ("links",)

    def start(self, key):
        poses, state = super().start(key)
        return poses, state | {"secret": self.to_all(state["secret"][0])}

    def stride(self, now):
        return 0.0

    def observe(self, now):
        own = jnp.where(np.arange(self.robots) == 0, now.state["secret"], -1)
        return {"secret": fields.categories(own, -1, 4)}


def whisper(robots=3, horizon=6, **world):
    return Env(Whisper(robots=robots, horizon=horizon), World(barrier="none", **world))


@dataclass(frozen=True, kw_only=True)
class Badges(Quiz):
    """A robot observes its number, the time and its team-mates' places."""

    robots: int = 4
    horizon: int = 14

    def start(self, key):
        return jax.random.uniform(key, (self.robots, 3), minval=-0.9, maxval=0.9), super().start(key)[1]

    def observe(self, now):
        badge = jnp.column_stack([1 + np.arange(self.robots), self.to_all(now.state["time"])])
        return fields.team_poses(now.poses, self.order) | {"badge": fields.numbers(badge, 0, 20)}


class Echo(MessageNetwork):
    """It sends its badge, and its state is what it hears from each team-mate, with that team-mate's x."""

    name = "echo"
    any_team_size = True
    unused: jax.Array

    def __init__(self, key, inputs, width, outputs):
        self.unused = jnp.zeros(outputs)

    def step(self, hidden, inputs):
        heard = jnp.column_stack([inputs.heard, inputs.messages, inputs.fields["mates"][:, 0]]).ravel()
        return jnp.pad(heard, (0, len(hidden) - len(heard)))

    def message(self, hidden, inputs):
        return inputs.fields["badge"]

    def scores(self, hidden, inputs):
        return self.unused


def echo(env, **settings):
    net = NetSettings(name="echo", width=16, message_size=2, user_network=adapted(Echo), **settings)
    return Policy.create(np.random.default_rng(0), env, net)


def overheard(policy):
    """At each time step, `[robots, mates, 4]` of what `Echo` holds, and the observation's fields."""
    env, memory = policy.side.env, policy.start()
    state, step = env.reset(jax.random.key(3))
    for _ in range(env.horizon):
        memory, _ = policy.act(memory, seen := policy.side.own(step.observation))
        yield np.asarray(memory.hidden)[:, : 4 * (env.robots - 1)].reshape(len(seen), -1, 4), env.layout.split(seen)
        state, step = env.step(state, np.zeros(env.robots, int))


@pytest.mark.parametrize(
    "world", [{"message_loss": 0.7, "message_delay": 2}, {}, {"radio_range": 1.0}], ids=["lossy", "perfect", "near"]
)
@pytest.mark.grid
def test_a_robot_hears_the_message_that_was_sent_with_the_pose_that_it_knows(world):
    env, ages = Env(Badges(), World(barrier="none", **world)), []
    for time, (held, seen) in enumerate(overheard(echo(env))):
        ages.append(age := np.asarray(seen["links"])[..., 0] if world else np.zeros((4, 3)))
        sent = time - 1 - age
        heard = (age >= 0) & (sent >= 0)
        expected = np.stack([np.ones((4, 3)), 1 + env.task.order[:, 1:], sent], axis=-1) * heard[..., None]
        np.testing.assert_array_equal(held[..., :3], expected)
    assert len(np.unique(ages)) == {0: 1, 1: 2, 2: 7}[len(world)]  # missing, and every age that a message can have


def test_messages_follow_their_senders_when_team_mates_are_read_nearest_first_in_a_larger_team():
    policy = echo(Env(Badges(robots=3), World(barrier="none")), mates="nearest")
    *_, (held, seen) = overheard(policy.on(Env(Badges(robots=5, horizon=2), World(barrier="none"))))
    senders = held[..., 1].astype(int) - 1
    np.testing.assert_array_equal(held[..., 3], np.asarray(seen["pose"])[senders, 0])
    assert not np.array_equal(senders, fields.cyclic_order(5)[:, 1:])


@dataclass(frozen=True, kw_only=True)
class Rivals(Badges):
    sides = Competition(red=[0, 2], blue=[3, 1])
    horizon: int = 2


def test_a_side_hears_only_itself():
    *_, (held, _) = overheard(echo(Side.named(Env(Rivals(), World(barrier="none")), "blue").view))
    assert held[..., 1].tolist() == [[0, 2, 0], [0, 4, 0]]


def influence(policy, steps):
    """Whose observations each robot's last scores depend on, `[robots, robots]`."""
    state, step = policy.env.reset(jax.random.key(0))
    observations = [step.observation]
    for _ in range(steps - 1):
        state, step = policy.env.step(state, np.zeros(policy.env.robots, int))
        observations.append(step.observation)

    def last_scores(secrets):
        memory = policy.start()
        for observation in observations:
            memory = (output := policy.forward(memory, observation.at[:, 0].set(secrets))).memory
        return output.scores

    scores, secrets = jax.jit(last_scores), np.zeros(policy.env.robots, np.float32)
    return np.stack([(scores(changed) != scores(secrets)).any(axis=1) for changed in 2 * np.eye(len(secrets))], axis=1)


@pytest.mark.parametrize("net", [{}, {"individual": True, "core": "mlp"}], ids=["shared", "individual"])
@pytest.mark.parametrize(
    ("world", "steps", "hops"),
    [
        ({"message_loss": 1.0}, 5, 0),
        ({"radio_range": 0.4}, 5, 0),
        ({"radio_range": 0.6}, 1, 0),
        ({"radio_range": 0.6}, 2, 1),
        ({"radio_range": 0.6}, 3, 2),
        ({"radio_range": 0.6, "message_delay": 2}, 3, 0),
        ({"radio_range": 0.6, "message_delay": 2}, 4, 1),
    ],
)
@pytest.mark.grid
def test_nothing_crosses_between_robots_except_through_the_radio(world, steps, hops, net):
    apart = np.abs(np.arange(4)[:, None] - np.arange(4))
    np.testing.assert_array_equal(influence(untrained(whisper(4, **world), **COMM | net), steps), apart <= hops)


@pytest.fixture(scope="module")
def played():
    policy = untrained(whisper(horizon=4, message_loss=0.4, message_delay=1), **COMM)

    @jax.jit
    def play(key):
        rollout = Rollout(reset_envs(policy, key, 5), key, 7)
        rollout(policy)  # so that the next begins in the middle of an episode, with messages under way
        return rollout(policy)

    return policy, play(jax.random.key(0))


def test_the_loss_replays_the_messages_of_the_rollout(played):
    policy, steps = played
    replayed = policy.distribution.log_prob(jax.jit(unroll)(policy, steps)[1], steps.actions)
    np.testing.assert_allclose(replayed, steps.log_prob, atol=1e-5)


@pytest.mark.slow
def test_a_gradient_flows_from_the_hearer_to_the_sender(played):
    policy, steps = played

    def heard(inputs, sender):
        own = eqx.tree_at(lambda x: x.network.sender, policy, sender)
        return unroll(own, steps._replace(inputs=inputs))[1][:, :, 2]

    def total(*arguments):
        return heard(*arguments).sum()

    sender = policy.network.sender
    of_inputs, of_sender = jax.jit(jax.grad(total, (0, 1)))(steps.inputs, sender)
    assert np.abs(of_inputs[:, :, 0]).max() > 0
    nudged = [eqx.tree_at(lambda x: x.bias, sender, sender.bias + step) for step in (0.01, -0.01)]
    slope = (total(steps.inputs, nudged[0]) - total(steps.inputs, nudged[1])) / 0.02
    assert abs(slope) > 0.01 and float(of_sender.bias.sum()) == pytest.approx(float(slope), rel=0.05)
    assert_fused_like_xla(heard, steps.inputs, sender, calls=6)  # the network and its head, three times each


@pytest.mark.parametrize("name", [name for name, cls in UNCONSTRAINED.items() if not cls.continuous_only])
@pytest.mark.slow
def test_every_algorithm_learns_to_pass_a_secret_along_a_chain(name):
    net = NetSettings(name="comm", core="mlp", width=16, layer_norm=True)
    algo = small(name, **{"epochs": 4} if name == "pqn" else {})  # with fewer steps it can settle before it listens
    policy = learn(whisper(radio_range=0.6), net, algo, 0, 80_000, lambda _: None)
    assert score(policy, 200, seed=0).metrics["right"].mean > 0.9
    deaf = policy.on(whisper(message_loss=1.0))
    assert score(deaf, 200, seed=0).metrics["right"].mean < 0.55  # the first robot, and a fifth of the others


@pytest.mark.parametrize(
    "settings",
    [
        {"algo.name": "masac", "net.core": "mingru"},
        {
            "net.core": "cash",
            "task.visibility": "full",
            "task.capabilities": "physical",
            "net.neighbours": 2,
            "world.message_loss": 0.2,
        },
    ],
    ids=["masac", "cash"],
)
@pytest.mark.slow
def test_it_trains_on_drawn_team_sizes_and_exports(settings, tmp_path):
    brief = {"task": {"robots": 4, "horizon": 4}, "net.width": 8, "run": {"steps": 1, "eval_episodes": 2}}
    run = covey.train("crowd", net="comm", settings=dotted(brief) | settings, out=tmp_path / "run")
    assert run.not_exported is None and run.policy.settings.name == "comm"
    assert covey.evaluate(run, episodes=2, settings={"task.robots": 9}).violations["too_close"] == 0


def test_a_robot_that_is_alone_hears_nothing():
    policy = untrained(covey.make("navigation"), **COMM)
    alone = policy.on(covey.make("navigation", robots=1))
    deaf = policy.on(covey.make("navigation", sensors=["links"], world={"message_loss": 1}))
    seen = deaf.env.reset(jax.random.key(0))[1].observation
    first, second = (jax.jit(x.forward)(x.start(), y) for x, y in [(deaf, seen), (alone, seen[:1, :-2])])
    np.testing.assert_allclose(first.scores[:1], second.scores, atol=1e-5)


def test_a_limited_radio_needs_links_in_the_observation():
    policy = untrained(covey.make("navigation"), **COMM)
    with pytest.raises(covey.CoveyError, match=r'Add "links" to task\.sensors'):
        policy.on(covey.make("navigation", world={"message_loss": 0.5}))
    lossy = covey.make("navigation", sensors=["links"], world={"message_loss": 0.5})
    assert policy.on(lossy).start().hidden.shape == (3, 8 + 6 * 4)
