"""Economics: a mixed logit model of travel choices, fitted by simulated likelihood with BHHH steps."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

STEPS = 6


def data(size: int) -> Inputs:
    rng = np.random.default_rng(1)
    people, modes, attributes, draws = 60 * size, 5, 3, 20
    x = rng.normal(size=(people, modes, attributes))
    available = rng.random((people, modes)) < 0.85
    available[:, 0] = True
    tastes = [1.0, -0.5, 0.25] + 0.5 * rng.normal(size=(people, attributes))
    utility = np.einsum("njk,nk->nj", x, tastes) + rng.gumbel(size=(people, modes))
    chosen = np.where(available, utility, -np.inf).argmax(axis=1)
    return {
        "x": x,
        "available": available,
        "chosen": chosen,
        "z": rng.normal(size=(people, draws, attributes)),
    }


def first_guess(x: Array) -> Array:
    return np.concatenate([np.zeros(x.shape[2], like=x), np.full(x.shape[2], 0.3, like=x)])


def utilities(theta: Array, x: Array, z: Array) -> Array:
    k = x.shape[2]
    return np.einsum("njk,nrk->njr", x, theta[:k] + theta[k:] * z)  # type: ignore[no-any-return]


def improved(theta: Array, utility: Array, x: Array, rows: Array, chosen: Array, z: Array) -> Results:
    """With the information matrix, each person's likelihood, and the probabilities."""
    p = np.exp(utility - utility.max(axis=1, keepdims=True))
    p /= p.sum(axis=1, keepdims=True)
    p_chosen = p[rows, chosen]
    likelihood = p_chosen.mean(axis=1)

    gap = x[rows, chosen][:, None, :] - p.transpose(0, 2, 1) @ x
    weight = p_chosen / p_chosen.sum(axis=1, keepdims=True)
    scores = np.hstack([np.einsum("nr,nrk->nk", weight, gap), np.einsum("nr,nrk,nrk->nk", weight, gap, z)])
    information = scores.T @ scores
    return theta + 0.5 * np.linalg.solve(information, scores.sum(axis=0)), information, likelihood, p


def summary(chosen: Array, theta: Array, information: Array, likelihood: Array, p: Array) -> Results:
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    shares = np.bincount(chosen, minlength=p.shape[1]) / len(p)
    return theta, errors, np.log(likelihood).sum(), shares - p.mean(axis=(0, 2))


def run(x: Array, available: Array, chosen: Array, z: Array) -> Results:
    rows, theta = np.arange(len(x), like=x), first_guess(x)
    for _ in range(STEPS):
        utility = utilities(theta, x, z)
        utility[~available] = -np.inf
        theta, *fit = improved(theta, utility, x, rows, chosen, z)
    return summary(chosen, theta, *fit)
