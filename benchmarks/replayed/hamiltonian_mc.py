"""The step is a whole trajectory, and a `where` accepts it."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.hamiltonian_mc import propose, summary
from benchmarks.replayed import Library


def step(state: Results, momentum: Array, u: Array, x: Array, y: Array) -> tuple[Results, Array]:
    position, accepted = state
    q, accept = propose(position, momentum, u, x, y)
    position = np.where(accept[:, None], q, position)
    return (position, accepted + accept), position


def run(library: Library, x: Array, y: Array, momenta: Array, uniforms: Array) -> Results:
    state = np.zeros_like(momenta[0]), np.zeros_like(uniforms[0], dtype=int)
    (_, accepted), samples = library.plain(library.scan(step, state, (momenta, uniforms), x, y))
    return summary(samples, accepted)
