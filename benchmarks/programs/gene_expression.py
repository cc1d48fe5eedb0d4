"""Genomics: normalising expression counts, principal components, and a permutation test with an FDR."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results


def data(size: int) -> Inputs:
    rng = np.random.default_rng(9)
    genes, samples = 150 * size, 12
    treated = np.arange(samples) % 2 == 0
    level = rng.lognormal(3, 1.5, (genes, 1)) * rng.lognormal(0, 0.3, (genes, samples))
    level[: genes // 10, treated] *= 4
    level[rng.random(level.shape) < 0.02] = np.nan
    shuffles = np.stack([rng.permutation(samples) for _ in range(20)])
    return {"counts": level, "treated": treated, "shuffles": shuffles}


def normalised(counts: Array) -> tuple[Array, Array]:
    """Which genes are expressed, and their levels."""
    expressed = np.count_nonzero(counts > 5, axis=1) >= 4
    x = np.log2(counts[expressed] + 1)
    missing = np.where(np.isnan(x))
    x[missing] = np.take(np.nanmedian(x, axis=1), missing[0])

    ranks = x.argsort(axis=0, kind="stable").argsort(axis=0)
    return expressed, np.sort(x, axis=0).mean(axis=1)[ranks]


def welch(a: Array, b: Array) -> Array:
    spread = np.sqrt(a.var(axis=1, ddof=1) / a.shape[1] + b.var(axis=1, ddof=1) / b.shape[1])
    t: Array = (a.mean(axis=1) - b.mean(axis=1)) / (spread + 0.05)
    return t


def summary(expressed: Array, x: Array, treated: Array, t: Array, null: Array) -> Results:
    _, s, vt = np.linalg.svd(x - x.mean(axis=1, keepdims=True), full_matrices=False)
    components = vt[:2] * np.sign(vt[:2, [0]])

    p = 1 - np.searchsorted(np.sort(np.abs(null)), np.abs(t) * (1 - 1e-9)) / (null.size + 1)
    order = np.argsort(p)
    q = np.empty_like(p)
    q[order] = np.minimum.accumulate((p[order] * len(p) / np.arange(1, len(p) + 1, like=p))[::-1])[::-1]

    hits = np.flatnonzero(expressed)[q < 0.2]
    bands = np.digitize(x.mean(axis=1), np.quantile(x, [0.25, 0.5, 0.75]))
    similarity = np.corrcoef(x, rowvar=False)[np.ix_(treated, ~treated)]
    return components, s**2 / np.sum(s**2), q.clip(max=1), hits, np.bincount(bands), similarity


def run(counts: Array, treated: Array, shuffles: Array) -> Results:
    expressed, x = normalised(counts)
    groups = treated, *(treated[shuffle] for shuffle in shuffles)
    t, *null = (welch(x[:, group], x[:, ~group]) for group in groups)
    return summary(expressed, x, treated, t, np.concatenate(null))
