import jax
import numpy as np
from numpy.testing import assert_allclose

from covey.algorithms.ppo import PPO
from covey.training.optimisers import MUON_RMS, optimiser


def test_muon_gives_each_wide_matrix_its_own_polar_factor_and_leaves_the_rest_to_adam():
    rng, shapes = np.random.default_rng(0), [(16, 40), (24, 16), (3, 16, 40), (16, 40), (40, 5), (40,)]
    gradients = [np.float32(rng.normal(size=shape)) for shape in shapes]
    muon = optimiser(PPO(optimiser="muon", max_grad_norm=1000))
    steps, _ = jax.jit(muon.update)(gradients, muon.init(gradients))
    for gradient, step in zip(gradients[:4], steps, strict=False):
        left, _, right = np.linalg.svd(gradient, full_matrices=False)
        stretches = left.mT @ np.asarray(step) @ right.mT / (MUON_RMS * max(gradient.shape) ** 0.5)
        # Five iterations keep the singular vectors, and bring the singular values only near 1.
        assert_allclose(stretches * (1 - np.eye(16)), 0, atol=1e-3)
        assert_allclose(np.diagonal(stretches, axis1=-2, axis2=-1), 0.95, atol=0.3)
    for gradient, step in zip(gradients[4:], steps[4:], strict=True):
        assert_allclose(step, gradient / (np.abs(gradient) + 1e-5), atol=1e-4)
