import jax.numpy as jnp
import numpy as np
from numpy.testing import assert_allclose

from covey.nets.distributions import Categorical
from covey.nets.features import History, derive
from covey.nets.inputs import Columns
from covey.sim.lab import Lab
from covey.tasks import fields

POSE = jnp.array([[0.8, -0.5, np.pi / 2]])
OWN, HISTORY = 4, 5 + 6  # columns


def features(history=None, fine=False, **seen):
    layout, history = fields.Layout.of(seen), history or History.start(Categorical(5), (1,))
    history, columns = derive(Lab(), layout, Categorical(5), history, layout.split(fields.flatten(seen)), fine)
    return history, Columns(columns, None, None).joined()


def test_a_place_is_seen_from_the_robot_whether_given_as_a_point_or_an_offset():
    _, of_point = features(pose=fields.own_pose(POSE), it=fields.points(jnp.array([[1.0, -0.5]])))
    _, of_offset = features(pose=fields.own_pose(POSE), it=fields.offsets(jnp.array([[0.2, 0]])))
    # 0.2 along +x, which is to the right of a robot that faces +y.
    assert_allclose(of_point[0, :-HISTORY], [0.5, -0.5, 0, 1, 0.2, 0, 0.5, 0, 0, -0.5, 1], atol=1e-6)
    assert_allclose(of_offset, of_point, atol=1e-6)


def test_fine_features_add_a_close_up_that_peaks_three_centimetres_away():
    for away, expected in [(0.03, [1, 0, 0, -1, 1]), (0.57, [0.19, 0, 0, -0.19, 0.1])]:
        seen = {"pose": fields.own_pose(POSE), "it": fields.offsets(jnp.array([[away, 0]]))}
        _, fine = features(fine=True, **seen)
        assert_allclose(fine[0, :-HISTORY], [*features(**seen)[1][0, :-HISTORY], *expected], atol=1e-6)


def test_numbers_are_scaled_and_categories_are_one_hot():
    _, inputs = features(
        stock=fields.numbers(jnp.array([[75.0, 5, 3]]), (0, 0, 3), (100, 20, 3)),
        cell=fields.categories(jnp.array([[-1, 1]]), -1, 1),
    )
    assert inputs[0, :-HISTORY].tolist() == [0.5, -0.5, 0, 1, 0, 0, 0, 0, 1]


def test_a_sighting_is_a_place_and_a_number_or_nothing_at_all():
    _, of_point = features(pose=fields.own_pose(POSE), it=fields.points(jnp.array([[1.0, -0.5]])))
    for level, expected in [(5, [*of_point[0, OWN:-HISTORY], -1, 1]), (-1, [0] * 9)]:
        _, inputs = features(pose=fields.own_pose(POSE), it=fields.sightings(jnp.array([[1.0, -0.5, level]]), 5, 6))
        assert_allclose(inputs[0, OWN:-HISTORY], expected)


def test_the_order_of_members_makes_no_difference():
    for order in ([3, 0], [0, 3]):
        assert features(wanted=fields.members(jnp.array([order]), 0, 4))[1][0, :-HISTORY].tolist() == [1, 0, 0, 1, 0]


def test_history_is_empty_at_first_and_then_holds_the_last_action_and_movement():
    history, inputs = features(pose=fields.own_pose(POSE))
    assert not inputs[0, OWN:].any()
    _, inputs = features(history._replace(action=jnp.array([1])), pose=fields.own_pose(POSE.at[0, 1].add(0.1)))
    assert_allclose(inputs[0, OWN:], [0, 1, 0, 0, 0, 0, 1, 0, 0.3, 1, 0], atol=1e-5)
