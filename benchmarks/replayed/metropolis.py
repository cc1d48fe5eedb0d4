"""The branch is a `where`."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.metropolis import log_density, summary
from benchmarks.replayed import Library


def step(state: Results, noise: Array, u: Array, effects: Array, errors: Array) -> tuple[Results, Array]:
    theta, current, scale = state
    proposal = theta + scale * noise
    proposed = log_density(proposal, effects, errors)
    accept = np.log(u) < proposed - current
    theta = np.where(accept, proposal, theta)
    return (theta, np.where(accept, proposed, current), np.where(accept, scale * 1.03, scale * 0.99)), theta


def run(library: Library, effects: Array, errors: Array, noise: Array, uniforms: Array) -> Results:
    theta = np.zeros_like(noise[0])
    state = theta, library.call(log_density, theta, effects, errors), np.full((), 0.3, like=noise)
    (_, current, _), chain = library.plain(library.scan(step, state, (noise, uniforms), effects, errors))
    return summary(chain, current)
