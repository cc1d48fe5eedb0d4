"""Bayesian inference: Hamiltonian Monte Carlo for a logistic regression, with many chains at once."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results


def data(size: int) -> Inputs:
    rng = np.random.default_rng(3)
    cases, features, chains, steps = 40 + 10 * size, 4, 6 + min(size, 100) // 2, 16
    x = rng.normal(size=(cases, features))
    y = rng.random(cases) < 1 / (1 + np.exp(-x @ rng.normal(size=features)))
    momenta = rng.normal(size=(steps, chains, features))
    return {"x": x, "y": y, "momenta": momenta, "uniforms": rng.random((steps, chains))}


def propose(position: Array, momentum: Array, u: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """Where each chain would go, and whether it does."""

    def energy(q: Array) -> Array:
        logits = q @ x.T
        total: Array = np.logaddexp(0, logits).sum(axis=1) - logits @ y + 0.5 * np.sum(q**2, axis=1)
        return total

    def gradient(q: Array) -> Array:
        slope: Array = (1 / (1 + np.exp(-q @ x.T)) - y) @ x + q
        return slope

    step = 1.5 / np.sqrt(len(x))
    q, p = position.copy(), momentum.copy()
    for _ in range(4):
        p -= 0.5 * step * gradient(q)
        q += step * p
        p -= 0.5 * step * gradient(q)
    kinetic = 0.5 * (np.einsum("ij,ij->i", p, p) - np.einsum("ij,ij->i", momentum, momentum))
    return q, np.log(u) < energy(position) - energy(q) - kinetic


def summary(samples: Array, accepted: Array) -> Results:
    kept = samples[len(samples) // 2 :]
    within, between = kept.var(axis=0, ddof=1).mean(axis=0), kept.mean(axis=0).var(axis=0, ddof=1)
    r_hat = np.sqrt((len(kept) - 1) / len(kept) + between / within)
    pooled = kept.reshape(-1, kept.shape[-1])
    return np.percentile(pooled, [2.5, 50, 97.5], axis=0), np.corrcoef(pooled.T), r_hat, accepted


def run(x: Array, y: Array, momenta: Array, uniforms: Array) -> Results:
    position = np.zeros_like(momenta[0])
    samples = np.empty_like(momenta)
    accepted = np.zeros(len(position), dtype=int, like=x)
    for t, (momentum, u) in enumerate(zip(momenta, uniforms, strict=True)):
        q, accept = propose(position, momentum, u, x, y)
        position[accept] = q[accept]
        accepted += accept
        samples[t] = position
    return summary(samples, accepted)
