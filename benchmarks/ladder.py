"""Every shipped policy of a wheeled task under disturbance, with and without compensation, and hostile drives."""

from itertools import product

import jax
import jax.numpy as jnp
from common import report, save

import covey
from covey.runs import folder

EPISODES = 1000
WORLDS = [("none", True), ("moderate", False), ("moderate", True), ("severe", True)]


def hostile(memory, view, key):
    """An episode is a huddle, a swap through the centre, or a rush into a corner."""
    started, targets = memory
    positions = view.observation["pose"][:, :2]
    drawn = jax.random.choice(key, jnp.stack([0 * positions, -positions, 0 * positions + 5]))
    targets = jnp.where(started, targets, drawn)
    return (jnp.asarray(True), targets), targets


def policies():
    for name in (run.name for run in folder.runs_in(folder.SHIPPED)):
        policy = covey.load(name)
        for preset, compensate in WORLDS if policy.env.dynamics.collides else []:
            settings = {"world.preset": preset, "world.compensate": compensate}
            scored = covey.evaluate(policy, episodes=EPISODES, settings=settings)
            score = scored.metrics[policy.env.task.headline]._asdict()
            yield report(policy=name, preset=preset, compensate=compensate, **score, **scored.violations)


def drives():
    actor = covey.actor(hostile, actions="waypoints", memory=lambda env: (False, jnp.zeros((env.robots, 2))))
    for barrier, robots, preset in product(("robust", "standard"), (2, 7, 20), ("moderate", "severe")):
        env = covey.make("navigation", robots=robots, horizon=60, world={"barrier": barrier, "preset": preset})
        scored = covey.evaluate(actor.on(env), episodes=EPISODES)
        yield report(barrier=barrier, robots=robots, preset=preset, **scored.violations)


if __name__ == "__main__":
    save("ladder", [*drives(), *policies()])
