"""Text mining: topics by non-negative matrix factorisation of word counts, with multiplicative updates."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

TINY, MOST_ROUNDS = 1e-9, 8


def data(size: int) -> Inputs:
    rng = np.random.default_rng(15)
    documents, words, topics = 10 + 5 * size, 12 + 3 * min(size, 100), 3 + min(size, 100) // 15
    rates = rng.gamma(0.5, size=(documents, topics)) @ rng.gamma(0.5, size=(topics, words))
    return {
        "counts": rng.poisson(rates).astype(float),
        "w": rng.uniform(0.1, 1, (documents, topics)),
        "h": rng.uniform(0.1, 1, (topics, words)),
    }


def five_updates(factors: Results, counts: Array) -> tuple[Results, Array]:
    """In place. With the divergence after the first."""
    w, h = factors
    for step in range(5):
        h *= w.T @ (counts / (w @ h + TINY)) / w.sum(axis=0)[:, None]
        w *= (counts / (w @ h + TINY)) @ h.T / h.sum(axis=1)
        if step == 0:
            fitted = w @ h + TINY
            divergence = np.sum(counts * np.log((counts + TINY) / fitted) - counts + fitted)
    return (w, h), divergence


def summary(divergences: Array, w: Array, h: Array) -> Results:
    weights = h.sum(axis=1)
    topics = h / weights[:, None]
    return divergences, topics, np.argsort(-topics, axis=1)[:, :3], (w * weights).argmax(axis=1)


def run(counts: Array, w: Array, h: Array) -> Results:
    factors = w.copy(), h.copy()
    divergences = [five_updates(factors, counts)[1] for _ in range(min(len(counts) // 5, MOST_ROUNDS))]
    return summary(np.stack(divergences), *factors)
