import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from staging import at, put, started, starts, waypoints

CELL = [(-1.1, 0.25), (-0.25, 0.25), (0.6, 0.25), (-1.1, -0.25), (-0.25, -0.25), (0.6, -0.25)]
AWAY, ZONE = (0, -0.8), (1.11, 0)
FULL = [0, 1, 2, 3, 4, 5]


def test_only_the_requests_are_random_at_the_start():
    now = starts("rware")
    assert_allclose(now.poses - np.array([(x, -0.75, np.pi / 2) for x in (-1.1, 0, 1.1)]), 0, atol=1e-6)
    assert (now.state.carried == -1).all() and (now.state.stored == np.arange(6)).all()
    lists, counts = np.unique(now.state.requests, axis=0, return_counts=True)
    assert len(lists) == 6 * 5 * 4 and all(len(set(requests)) == 3 for requests in lists)
    assert counts.max() < 2000 / 120 + 4.5 * np.sqrt(2000 / 120)


def test_the_observation_holds_raw_numbers():
    stored = [0, -1, 4, 3, -1, 5]
    env, state = started("rware", {"carried": (2, -1, 1), "stored": stored, "requests": (5, 0, 3)})
    _, step = put(env, state, [AWAY] * 3)
    assert_allclose(step.observation[2, 9:], [1, *np.column_stack([CELL, stored]).flat, 5, 0, 3])


@pytest.mark.parametrize(
    ("carried", "stored", "start", "moves"),
    [
        (-1, 2, (0.3, 0.25), True),  # an empty robot passes under
        (0, 2, (0.3, 0.25), False),
        (0, -1, (0.3, 0.25), True),
        (0, 2, (0.27, 0.25), True),  # the waypoint falls short
        (0, 2, (0.3, 0.38), True),  # it passes alongside
        (0, 2, (0.72, 0.25), False),  # inside the square, it is stuck
    ],
)
def test_a_stored_shelf_blocks_a_loaded_robot(carried, stored, start, moves):
    env, state = started("rware", {"carried": [carried], "stored": [-1, 1, stored, 3, 4, 5]}, robots=1)
    waypoint = waypoints(env, at(state, [start]).now, jnp.array([3]))[0]
    assert_allclose(waypoint, (start[0] + 0.2 * moves, start[1]), atol=1e-6)


BOTH = ("published", "corrected")
EVENTS = {
    # pickup, carried and stored before; where the robots are, and their actions; carried and stored after
    "lift": (BOTH, [-1, -1], FULL, [(0.79, 0.25), (0.81, -0.25)], [0, 0], [2, -1], [0, 1, -1, 3, 4, 5]),
    "only stay lifts": (BOTH, [-1, -1], FULL, [CELL[2], CELL[3]], [1, 0], [-1, 3], [0, 1, 2, -1, 4, 5]),
    "lowest lifts": (BOTH, [-1, -1], FULL, [CELL[2], CELL[2]], [0, 0], [2, -1], [0, 1, -1, 3, 4, 5]),
    "lowest lowers": (BOTH, [1, 0], [-1, -1, 2, 3, 4, 5], [CELL[0], CELL[0]], [0, 0], [-1, 0], [1, -1, 2, 3, 4, 5]),
    "only stay lowers": (BOTH, [1, 0], [-1, -1, 2, 3, 4, 5], CELL[:2], [4, 0], [1, -1], [-1, 0, 2, 3, 4, 5]),
    "was not empty": (BOTH, [-1, 0], [-1, 1, 2, 3, 4, 5], [CELL[1], CELL[1]], [0, 0], [1, 0], [-1, -1, 2, 3, 4, 5]),
    "from afar": (BOTH[:1], [-1, -1], [1, 0, 2, 3, 4, 5], [CELL[0], AWAY], [0, 0], [0, -1], [1, -1, 2, 3, 4, 5]),
    "what is there": (BOTH[1:], [-1, -1], [1, 0, 2, 3, 4, 5], [CELL[0], AWAY], [0, 0], [1, -1], [-1, 0, 2, 3, 4, 5]),
    "duplicate": (BOTH[:1], [-1, 0], [-1, 1, 2, 3, 4, 5], [CELL[0], AWAY], [0, 0], [0, 0], [-1, 1, 2, 3, 4, 5]),
    "no duplicate": (BOTH[1:], [-1, 0], [-1, 1, 2, 3, 4, 5], [CELL[0], AWAY], [0, 0], [-1, 0], [-1, 1, 2, 3, 4, 5]),
    "copies vanish": (BOTH[:1], [0, 0], [-1, 1, 2, 3, 4, 5], [CELL[0], AWAY], [0, 0], [-1, -1], FULL),
}


@pytest.mark.parametrize("event", EVENTS)
def test_lifting_and_lowering(event):
    variants, carried, stored, positions, actions, *after = EVENTS[event]
    for pickup in variants:
        env, state = started("rware", {"carried": carried, "stored": stored}, robots=2, pickup=pickup)
        now = put(env, state, positions, actions)[0].now
        assert [now.state.carried.tolist(), now.state.stored.tolist()] == after


def test_waiting_at_a_cell_lifts_and_lowers_by_turns():
    env, state = started("rware", robots=1)
    for carried in (4, -1, 4):
        state, step = put(env, state, [CELL[4]])
        assert step.observation[0, 3] == carried


@pytest.mark.parametrize(
    ("carried", "positions", "met"),
    [
        ((5, 1, 0), [ZONE, ZONE, (1.1, 0)], [True, False, False]),
        ((3, 3, -1), [ZONE] * 3, [False, False, True]),  # two copies meet one request
        ((0, 5, 2), [ZONE] * 3, [True, True, False]),
    ],
)
def test_a_met_request_is_drawn_again_from_the_shelves_that_are_not_waiting(carried, positions, met):
    requests, met = np.array([5, 0, 3]), np.array(met)
    env, state = started("rware", {"carried": carried, "requests": requests})
    keys = jax.random.split(jax.random.key(1), 2000)
    states, steps = jax.vmap(lambda key: put(env, state._replace(key=key), positions))(keys)
    after = np.asarray(states.now.state.requests)
    assert (steps.reward == met.sum()).all() and (steps.metrics["deliveries"] == met.sum()).all()
    assert (states.now.state.carried == np.array(carried)).all()
    assert (after[:, ~met] == requests[~met]).all() and all(len(set(row)) == 3 for row in after)
    chances = ~np.isin(np.arange(6), requests[~met]) / (6 - (~met).sum())
    for slot in after.T[met]:
        assert_allclose(np.bincount(slot, minlength=6) / len(slot), chances, atol=0.04)
