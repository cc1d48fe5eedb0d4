"""The steps are the program's own loss and gradient. The line search stays in Python."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.nested_logit import bfgs, gradient, loss, probabilities
from benchmarks.replayed import Library


def run(library: Library, x: Array, chosen: Array) -> Results:
    identity = np.eye(x.shape[2] + 1, like=x)
    fixed = library.native((identity, x, np.arange(len(x), like=x), chosen))

    def loss_at(theta: Array) -> Array:
        return library.plain(library.call(loss, theta, *fixed[1:]))  # type: ignore[no-any-return]

    theta = bfgs(
        loss_at, lambda at: library.plain(library.call(gradient, at, *fixed)), identity, len(x) // 20
    )
    return theta, loss_at(theta), library.plain(library.call(probabilities, theta, x)).mean(axis=0)
