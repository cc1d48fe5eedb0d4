"""Transport: a nested logit model of mode choice, fitted by BFGS with numerical gradients."""

from collections.abc import Callable

import numpy as np

from benchmarks.programs import Array, Inputs, Results

NESTS = slice(0, 2), slice(2, 5), slice(5, 6)


def data(size: int) -> Inputs:
    rng = np.random.default_rng(14)
    x = rng.normal(size=(20 + 20 * size, 6, 3))
    utility = x @ [1.0, -0.7, 0.4] + rng.gumbel(size=x.shape[:2])
    for nest in NESTS:
        utility[:, nest] += rng.normal(size=(len(x), 1))
    return {"x": x, "chosen": utility.argmax(axis=1)}


def probabilities(theta: Array, x: Array) -> Array:
    scale = 1 / (1 + np.exp(-theta[-1]))
    e = np.exp(x @ theta[:-1] / scale)
    totals = np.column_stack([e[:, nest].sum(axis=1) for nest in NESTS])
    shares = totals**scale
    shares /= shares.sum(axis=1, keepdims=True)
    return np.hstack([e[:, nest] * (shares[:, m] / totals[:, m])[:, None] for m, nest in enumerate(NESTS)])


def loss(theta: Array, x: Array, rows: Array, chosen: Array) -> Array:
    return -np.log(probabilities(theta, x)[rows, chosen]).mean()  # type: ignore[no-any-return]


def gradient(theta: Array, identity: Array, *cases: Array) -> Array:
    return np.stack([(loss(theta + h, *cases) - loss(theta - h, *cases)) / 2e-3 for h in 1e-3 * identity])


def bfgs(
    f: Callable[[Array], Array], slope_of: Callable[[Array], Array], identity: Array, steps: int
) -> Array:
    theta: Array = np.zeros_like(identity[0])
    inverse, slope = identity, slope_of(theta)
    for _ in range(min(steps, 12)):
        step, now = -inverse @ slope, f(theta)
        while f(theta + step) > now + 1e-4 * (slope @ step) and np.linalg.norm(step) > 1e-6:
            step /= 2
        theta = theta + step
        change = (new := slope_of(theta)) - slope
        shift = identity - np.outer(step, change) / (change @ step)
        inverse, slope = shift @ inverse @ shift.T + np.outer(step, step) / (change @ step), new
    return theta


def run(x: Array, chosen: Array) -> Results:
    cases, identity = (x, np.arange(len(x), like=x), chosen), np.eye(x.shape[2] + 1, like=x)
    theta = bfgs(
        lambda at: loss(at, *cases), lambda at: gradient(at, identity, *cases), identity, len(x) // 20
    )
    return theta, loss(theta, *cases), probabilities(theta, x).mean(axis=0)
