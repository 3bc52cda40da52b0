import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from covey.tasks import fields, teams

KEY = jax.random.key(0)


def draw_many(team, robots):
    return np.asarray(jax.vmap(lambda key: team.draw(key, robots))(jax.random.split(KEY, 2000)))


def test_ids_and_classes_are_one_hot_in_order():
    assert_array_equal(teams.ids(3).draw(KEY, 3), np.eye(3))
    assert teams.classes(2).draw(KEY, 5).argmax(axis=1).tolist() == [0, 0, 0, 1, 1]


def test_a_set_keeps_its_order_unless_sampled():
    rows = [(0.45, 5), (0.15, 15)]
    assert_allclose(teams.CapabilitySet(rows).draw(KEY, 4), [rows[0], rows[0], rows[1], rows[1]])
    second = draw_many(teams.CapabilitySet(rows, sampled=True), 2)[..., 1] == 15
    assert_allclose([*second.mean(axis=0), second.all(axis=1).mean()], [0.5, 0.5, 0.25], atol=0.04)


def test_a_distribution_fills_its_bounds():
    drawn = draw_many(teams.Distribution((0.1, 10), (0.3, 20)), 3).reshape(-1, 2)
    assert_allclose(np.quantile(drawn, [0, 0.5, 1], axis=0), [(0.1, 10), (0.2, 15), (0.3, 20)], rtol=0.02)


def test_a_robot_sees_nothing_its_own_row_or_all_rows_starting_with_its_own():
    team = teams.CapabilitySet([(1,), (2,), (3,)])
    rows, order = team.draw(KEY, 3), fields.cyclic_order(3)
    assert team.show(rows, "hidden", order) == {}
    assert fields.flatten(team.show(rows, "own", order)).tolist() == [[1], [2], [3]]
    assert fields.flatten(team.show(rows, "full", order)).tolist() == [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
    assert team.show(rows, "own", order)["capabilities"][2:] == ((1,), (3,))
