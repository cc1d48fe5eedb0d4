"""Network science: PageRank, connected components and the tail of the degrees of a directed graph."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

MOST_STEPS = 50


def data(size: int) -> Inputs:
    rng = np.random.default_rng(8)
    nodes = 400 * size
    popular = (nodes * rng.random(3 * nodes) ** 3).astype(int)
    return {"edges": np.column_stack([rng.integers(nodes, size=3 * nodes), popular]) * 7 + 1000}


def graph(edges: Array) -> Results:
    """The nodes' names and out-degrees, and the distinct edges by the nodes' numbers."""
    ids, edges = np.unique(edges[edges[:, 0] != edges[:, 1]], return_inverse=True)
    n = len(ids)
    source, sink = np.divmod(np.unique(edges[:, 0] * n + edges[:, 1]), n)
    return ids, np.bincount(source, minlength=n), source, sink


def summary(network: Results, rank: Array, label: Array) -> Results:
    ids, out_degree, source, sink = network
    n = len(ids)
    starts = np.searchsorted(source, np.flatnonzero(out_degree > 0))
    best_neighbour = np.maximum.reduceat(rank[sink], starts)
    top = np.argpartition(rank, -10)[-10:]
    top = top[np.argsort(rank[top])[::-1]]
    returned = np.isin(sink * n + source, source * n + sink).mean()

    in_degree = np.bincount(sink, minlength=n)
    degrees, counts = np.unique(in_degree[in_degree > 0], return_counts=True)
    tail = counts[::-1].cumsum()[::-1] / n
    design = np.column_stack([np.log10(degrees), np.ones_like(tail)])
    (exponent, _), *_ = np.linalg.lstsq(design, np.log10(tail), rcond=None)
    return rank, ids[top], np.bincount(label), best_neighbour, returned, exponent


def run(edges: Array) -> Results:
    ids, out_degree, source, sink = network = graph(edges)
    n, dangling = len(ids), out_degree == 0

    rank = np.full(n, 1 / n, like=edges)
    for _ in range(MOST_STEPS):
        passed = np.bincount(sink, weights=rank[source] / out_degree[source], minlength=n)
        new = 0.15 / n + 0.85 * (passed + rank[dangling].sum() / n)
        if np.abs(new - rank).sum() < 1e-5:
            break
        rank = new

    label = np.arange(n, like=edges)
    while True:
        before = label.copy()
        np.minimum.at(label, source, label[sink])
        np.minimum.at(label, sink, label[source])
        label = label[label]
        if np.array_equal(label, before):
            break
    return summary(network, rank, label)
