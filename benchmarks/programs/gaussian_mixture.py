"""Statistics: a mixture of Gaussians with full covariances, fitted by expectation-maximisation."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

COMPONENTS, MOST_STEPS = 4, 12


def data(size: int) -> Inputs:
    rng = np.random.default_rng(2)
    centres = 4 * rng.normal(size=(COMPONENTS, 3))
    return {"x": centres[rng.integers(COMPONENTS, size=200 * size)] + rng.normal(size=(200 * size, 3))}


def first_guess(x: Array) -> Results:
    order = np.argsort(x[:, 0])
    means = np.stack([x[part].mean(axis=0) for part in np.array_split(order, COMPONENTS)])
    covariances = np.tile(np.cov(x, rowvar=False), (COMPONENTS, 1, 1))
    return np.ones(COMPONENTS, like=x) / COMPONENTS, means, covariances


def fitted(weights: Array, means: Array, covariances: Array, x: Array) -> Results:
    """The next weights and means, each point's responsibilities, and the score."""
    n, d = x.shape
    factors = np.linalg.cholesky(covariances)
    whitened = np.linalg.solve(factors, (x - means[:, None]).swapaxes(1, 2))
    log_det = 2 * np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    log_p = np.log(weights) - 0.5 * ((whitened**2).sum(axis=1).T + log_det + d * np.log(2 * np.pi))
    log_total = np.logaddexp.reduce(log_p, axis=1)
    responsibility = np.exp(log_p - log_total[:, None])

    counts = responsibility.sum(axis=0)
    return counts / n, responsibility.T @ x / counts[:, None], responsibility, log_total.mean()


def summary(weights: Array, means: Array, covariances: Array, score: Array, responsibility: Array) -> Results:
    labels, sizes = np.unique(responsibility.argmax(axis=1), return_counts=True)
    return weights, means, np.linalg.eigvalsh(covariances), score, labels, sizes


def run(x: Array) -> Results:
    weights, means, covariances = first_guess(x)
    previous: float | Array = -np.inf
    for _ in range(MOST_STEPS):
        weights, means, responsibility, score = fitted(weights, means, covariances, x)
        for k in range(COMPONENTS):
            covariances[k] = np.cov(x.T, aweights=responsibility[:, k], ddof=0)
            covariances[k][np.diag_indices_from(covariances[k])] += 1e-6
        if abs(score - previous) < 1e-12:
            break
        previous = score
    return summary(weights, means, covariances, score, responsibility)
