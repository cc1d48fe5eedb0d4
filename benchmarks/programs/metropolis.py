"""Bayesian inference: one adaptive Metropolis chain for a small hierarchical model, a step at a time."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results


def data(size: int) -> Inputs:
    rng = np.random.default_rng(11)
    groups, steps = 8, 20 + 20 * size
    errors = rng.uniform(1, 2, groups)
    return {
        "effects": 1 + 2 * rng.normal(size=groups) + errors * rng.normal(size=groups),
        "errors": errors,
        "noise": rng.normal(size=(steps, groups + 2)),
        "uniforms": rng.random(steps),
    }


def log_density(theta: Array, effects: Array, errors: Array) -> Array:
    mu, log_tau, z = theta[0], theta[1], theta[2:]
    residual = (effects - mu - np.exp(log_tau) * z) / errors
    total: Array = -0.5 * (np.sum(residual**2) + z @ z + (mu / 5) ** 2 + log_tau**2)
    return total


def summary(chain: Array, current: Array) -> Results:
    kept = chain[len(chain) // 4 :]
    moved = np.any(kept[1:] != kept[:-1], axis=1)
    return kept.mean(axis=0), kept.std(axis=0), moved.mean(), current


def run(effects: Array, errors: Array, noise: Array, uniforms: Array) -> Results:
    theta = np.zeros_like(noise[0])
    current, scale = log_density(theta, effects, errors), 0.3
    chain = np.empty_like(noise)
    for t in range(len(noise)):
        proposal = theta + scale * noise[t]
        proposed = log_density(proposal, effects, errors)
        if np.log(uniforms[t]) < proposed - current:
            theta, current = proposal, proposed
            scale *= 1.03
        else:
            scale *= 0.99
        chain[t] = theta
    return summary(chain, current)
