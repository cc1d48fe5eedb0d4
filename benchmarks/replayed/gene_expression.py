"""The step is one permutation's test. It takes its groups as column numbers, not as a mask."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.gene_expression import normalised, summary, welch
from benchmarks.replayed import Library


def step(_: None, treated: Array, others: Array, x: Array) -> tuple[None, Array]:
    return None, welch(x[:, treated], x[:, others])


def run(library: Library, counts: Array, treated: Array, shuffles: Array) -> Results:
    expressed, x = normalised(counts)
    groups = np.vstack([treated, treated[shuffles]])
    columns = tuple(np.nonzero(each)[1].reshape(len(groups), -1) for each in (groups, ~groups))
    t = library.plain(library.scan(step, None, columns, x)[1])
    return summary(expressed, x, treated, t[0], t[1:].ravel())
