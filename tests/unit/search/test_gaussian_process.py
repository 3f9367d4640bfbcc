"""The Gaussian process, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from sweeps.search import gaussian_process
from sweeps.search.gaussian_process import GaussianProcess, Kernel, fit_kernel

KERNEL = Kernel(np.array([0.3, 0.8, 2.0]), signal_variance=1.5, noise_variance=0.1)
POINTS = np.random.default_rng(0).random((40, 3))
VALUES = np.sin(6 * POINTS[:, 0]) + np.random.default_rng(1).normal(0, 0.1, len(POINTS))


@pytest.fixture(scope="module")
def reference():
    kernel = kernels.Matern(KERNEL.length_scales, nu=2.5) * kernels.ConstantKernel(1.5)
    regressor = GaussianProcessRegressor(kernel + kernels.WhiteKernel(0.1), alpha=1e-4)
    return regressor.set_params(optimizer=None).fit(POINTS, VALUES)


def test_the_posterior_equals_the_reference(reference):
    points = np.random.default_rng(2).random((10, 3))
    means, deviations = GaussianProcess(KERNEL, POINTS, VALUES).predict_values(points)
    expected_means, noisy_deviations = reference.predict(points, return_std=True)
    assert means == pytest.approx(expected_means)
    assert deviations**2 + KERNEL.noise_variance == pytest.approx(noisy_deviations**2)


def test_the_gradient_equals_the_reference(reference):
    _, expected = reference.log_marginal_likelihood(reference.kernel_.theta, eval_gradient=True)
    gradient = gaussian_process._compute_gradient(KERNEL, POINTS, VALUES)
    assert np.hstack(gradient) == pytest.approx(expected)


def test_expected_improvement_equals_a_monte_carlo_estimate():
    process, points = GaussianProcess(KERNEL, POINTS, VALUES), POINTS[:5] + 0.05
    samples = np.random.default_rng(3).normal(*process.predict_values(points), size=(100_000, 5))
    expected = np.maximum(0.2 - samples, 0).mean(axis=0)
    assert process.compute_expected_improvement(points, 0.2) == pytest.approx(expected, abs=0.005)


def test_a_fit_finds_the_relevant_feature_and_ignores_rounding_errors():
    kernel = fit_kernel(POINTS, VALUES, np.arange(3))
    assert kernel.length_scales[1:].min() > 5 * kernel.length_scales[0]
    perturbed = fit_kernel(POINTS * (1 + 1e-14), VALUES * (1 - 1e-14), np.arange(3))
    assert np.hstack(perturbed).tolist() == np.hstack(kernel).tolist()
