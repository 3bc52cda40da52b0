import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import FIRST_CONTEXT, quiz, untrained

from covey.algorithms.algorithm import Params
from covey.algorithms.dagger import Batch, DAgger
from covey.algorithms.rollout import reset_envs
from covey.training.update import collect

STAYER = Params(jax.tree.map(jnp.zeros_like, untrained(quiz(), name="mlp", features="raw")), None)  # always plays 0


def test_the_expert_s_share_falls_as_published():
    shares = [DAgger().expert_share(FIRST_CONTEXT._replace(remaining=np.float32(1 - k / 10))) for k in range(10)]
    np.testing.assert_allclose(shares, [1, 1, 0.9, 0.72, 0.50, 0.30, 0.15, 0.06, 0.02, 0.004], atol=0.005)
    assert DAgger(handover=0.5).expert_share(FIRST_CONTEXT._replace(remaining=0.4)) == 0


def test_the_learner_really_acts_in_its_own_environment_and_the_label_is_always_the_expert_s():
    algo, runner = DAgger(rollout=6, handover=0.5), reset_envs(STAYER.policy, jax.random.key(0), 2000)
    play = jax.jit(
        lambda left: collect(algo, STAYER, FIRST_CONTEXT._replace(remaining=left), runner, jax.random.key(1))
    )
    for remaining, share in [(1.0, 1), (0.79, 0.504), (0.1, 0)]:
        _, batch, stats = play(remaining)
        # On its own, the learner is right when the secret happens to be 0.
        assert stats.sums["return"] / stats.episodes / 6 == pytest.approx(share + (1 - share) / 5, abs=0.02)
        assert (batch.expert_actions == runner.state.now.state["secret"]).all()


@pytest.mark.parametrize(("error", "loss"), [("squared", 1 / 5), ("cross-entropy", np.log(5))])
def test_the_loss_against_worked_values(error, loss):
    batch = Batch(jnp.zeros((1, 1, 2, 0)), jnp.zeros((1, 1, 2, 2)), jnp.ones((1, 1), bool), jnp.array([[[0, 3]]]))
    found, diagnostics = DAgger(error=error).loss(STAYER, FIRST_CONTEXT, batch)
    assert (found, diagnostics["agreement"]) == pytest.approx((loss, 0.5))
