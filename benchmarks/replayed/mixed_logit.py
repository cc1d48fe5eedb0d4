"""The mask is a `where`, and only the last step keeps its probabilities."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.mixed_logit import STEPS, first_guess, improved, summary, utilities
from benchmarks.replayed import Library


def last_step(theta: Array, x: Array, available: Array, rows: Array, chosen: Array, z: Array) -> Results:
    utility = np.where(available[:, :, None], utilities(theta, x, z), -np.inf)
    return improved(theta, utility, x, rows, chosen, z)


def step(theta: Array, *cases: Array) -> tuple[Array, None]:
    return last_step(theta, *cases)[0], None


def run(library: Library, x: Array, available: Array, chosen: Array, z: Array) -> Results:
    cases = x, available, np.arange(len(x), like=x), chosen, z
    theta, _ = library.scan(step, first_guess(x), STEPS - 1, *cases)
    return summary(chosen, *library.plain(library.call(last_step, theta, *cases)))
