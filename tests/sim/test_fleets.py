"""Properties over drawn robots, fleets and maps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from rooms import OCCUPIED, least_body_gap, two_rooms, wall_distances, write_map, write_robot

import covey

pytestmark = pytest.mark.slow

EPISODES, STEPS = 24, 30
RANGES = {
    "drive": ["differential", "holonomic"],
    "radius": [0.03, 0.2],
    "max_speed": [0.1, 1.5],
    "max_turn_rate": [0.5, 8.0],
    "wheel_base": [0.04, 0.4],
    "max_acceleration": [0.3, 10.0],
    "lag": [0, 0.5],
}
ROBOTS = {
    "drawn": lambda folder: {"robot": write_robot(folder / "drawn.toml", **RANGES)},
    "mixed": lambda _: {"fleet": ["turtlebot3", "turtlebot4", "e-puck", "robomaster", "robotarium"]},
    "turtlebot4": lambda _: {"robot": "turtlebot4"},
    "robotarium": lambda _: {},
}
CASES = [
    ("drawn", "standard", "velocity", 0),
    ("drawn", "robust", "offset", 1),
    ("drawn", "standard", "offset", None),
    ("mixed", "robust", "velocity", None),
    ("turtlebot4", "standard", "offset", 2),
    ("robotarium", "robust", "offset", 3),
]


def made(folder, robots, seed, **world):
    """In a rectangle, or on a map with boxes that the seed draws."""
    pixels, rng = two_rooms(), np.random.default_rng(seed)
    for row, column, height, width in rng.integers((10, 10, 1, 1), (80, 110, 6, 6), (3, 4)):
        pixels[row : row + height, column : column + width] = OCCUPIED
    room = {"width": 3.6, "height": 3.4} if seed is None else {"map": write_map(folder, pixels, resolution=0.06)}
    return covey.make("crowd", robots=6, world=world | room | ROBOTS[robots](folder)), pixels


def played(env, steps=STEPS):
    """An episode is random, a huddle, a chase of the next robot, or a rush into a corner."""
    centre = np.array(env.world.arena.centre)

    def episode(key, kind):
        def step(state, key):
            poses = state.now.poses
            targets = jnp.array(
                [0 * poses[:, :2] + x for x in (centre, centre, jnp.roll(poses[:, :2], 1, 0), centre + 50)]
            )
            way = targets[kind] - poses[:, :2]
            if env.world.actions == "velocity":  # half of them reverse into their targets
                sign = jnp.where(jnp.arange(env.robots) % 2, 1, -1)
                way = jnp.column_stack([sign, jnp.sin(jnp.arctan2(way[:, 1], way[:, 0]) - poses[:, 2]) * sign])
            actions = jnp.where(kind, 100 * way, 2 * jax.random.uniform(key, way.shape, minval=-1))
            motion = env.simulate(state, actions, record=True)
            return env.finish_step(state, actions, motion)[0], motion.path

        state, path = jax.lax.scan(step, env.reset(key)[0], jax.random.split(key, steps))
        return path.reshape(-1, env.robots, 3), state.safety, jnp.broadcast_to(state.now.robot.radius, env.robots)

    keys = jax.random.split(jax.random.key(0), EPISODES)
    return jax.device_get(jax.jit(jax.vmap(episode))(keys, jnp.arange(EPISODES) % 4))


@pytest.mark.parametrize("preset", ["none", "mild"])
@pytest.mark.parametrize(("robots", "barrier", "actions", "seed"), CASES)
def test_random_and_hostile_drives_never_collide(tmp_path, kernel, robots, barrier, actions, seed, preset):
    env, pixels = made(tmp_path, robots, seed, kernel=kernel, barrier=barrier, actions=actions, preset=preset)
    path, safety, radii = played(env)
    points = path[:, ::3, :, :2]
    room = (
        (np.subtract((1.8, 1.7), np.abs(points))).min(axis=-1) if seed is None else wall_distances(pixels, points, 0.06)
    )
    assert not safety.too_close.any() and not safety.outside.any()
    assert 0 < least_body_gap(path, radii) < 5 * radii.max() and 0 < (room - radii[:, None]).min() < radii.max()
    assert np.linalg.norm(np.diff(points, axis=1), axis=-1).sum(axis=1).mean() > 0.5  # they do drive


def test_without_the_filter_the_same_drives_do_collide(tmp_path, kernel):
    path, safety, radii = played(made(tmp_path, "mixed", 0, kernel=kernel, barrier="none", actions="offset")[0])
    assert least_body_gap(path, radii) < 0 and safety.too_close.any() and safety.outside.any()


@pytest.mark.parametrize("preset", ["none", "mild"])
@pytest.mark.parametrize(("robots", "barrier", "actions", "seed"), CASES[:4])
def test_the_kernels_agree(tmp_path, needs_native, robots, barrier, actions, seed, preset):
    """Rounding may decide whether the guard brakes, so a few episodes may part."""
    world = {"barrier": barrier, "actions": actions, "preset": preset}
    first, second = (played(made(tmp_path, robots, seed, kernel=x, **world)[0], steps=3)[0] for x in ("jax", "native"))
    assert_allclose(np.percentile(np.abs(first - second)[..., :2].max(axis=(1, 2, 3)), 80), 0, atol=2e-4)
