"""There is a step for the ranks, and one for the components."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.pagerank import MOST_STEPS, graph, summary
from benchmarks.replayed import Library, update_at


def spread(rank: Array, out_degree: Array, source: Array, sink: Array) -> tuple[Array, Array]:
    passed = update_at("add", np.zeros_like(rank), sink, rank[source] / out_degree[source])
    new = 0.15 / len(rank) + 0.85 * (passed + np.where(out_degree == 0, rank, 0.0).sum() / len(rank))
    is_settled = np.abs(new - rank).sum() < 1e-5
    return np.where(is_settled, rank, new), is_settled


def relabel(before: Array, source: Array, sink: Array) -> tuple[Array, Array]:
    label = update_at("minimum", before.copy(), source, before[sink])
    label = update_at("minimum", label, sink, label[source])
    label = label[label]
    return label, (label == before).all()


def run(library: Library, edges: Array) -> Results:
    network = graph(edges)
    n, links = len(network[0]), library.native(network[1:])
    rank = library.converge(spread, np.full(n, 1 / n, like=edges), MOST_STEPS, *links)
    label = library.converge(relabel, np.arange(n, like=edges), n, *links[1:])
    return summary(network, *library.plain((rank, label)))
