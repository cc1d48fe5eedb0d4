"""The covariances are stacked, and a matrix is added for their diagonals."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.gaussian_mixture import COMPONENTS, MOST_STEPS, first_guess, fitted, summary
from benchmarks.replayed import Library


def step(state: Results, x: Array, ridge: Array) -> tuple[Results, Array]:
    weights, means, covariances, previous, _ = state
    weights, means, responsibility, score = fitted(weights, means, covariances, x)
    covariances = np.stack([np.cov(x.T, aweights=each, ddof=0) for each in responsibility.T]) + ridge
    return (weights, means, covariances, score, responsibility), np.abs(score - previous) < 1e-12


def run(library: Library, x: Array) -> Results:
    state = *first_guess(x), np.full((), -np.inf, like=x), np.empty((len(x), COMPONENTS), like=x)
    return summary(
        *library.plain(library.converge(step, state, MOST_STEPS, x, 1e-6 * np.eye(x.shape[1], like=x)))
    )
