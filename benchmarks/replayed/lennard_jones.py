"""Each list of neighbours has its own length, so the step is compiled for each, and none is padded."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.lennard_jones import (
    DT,
    STEPS,
    STEPS_PER_LIST,
    all_distances,
    neighbours,
    pair_forces,
    side_of_box,
    summary,
)
from benchmarks.replayed import Library, update_at


def forces(r: Array, i: Array, j: Array) -> tuple[Array, Array]:
    pair, potential = pair_forces(r, i, j)
    return update_at("add", update_at("add", np.zeros_like(r), i, pair), j, -pair), potential


def step(state: Results, i: Array, j: Array) -> tuple[Results, Array]:
    r, v, f = state
    v = v + 0.5 * DT * f
    r = (r + DT * v) % side_of_box(r)
    f, potential = forces(r, i, j)
    v = v + 0.5 * DT * f
    return (r, v, f), potential + 0.5 * np.vdot(v, v)


def run(library: Library, r: Array, v: Array) -> Results:
    v, energies = v - v.mean(axis=0), []
    for _ in range(STEPS // STEPS_PER_LIST):
        distances = library.plain(library.call(all_distances, r))
        pairs = library.native(neighbours(distances))
        state = r, v, library.call(forces, r, *pairs)[0]
        (r, v, _), each = library.plain(library.scan(step, state, STEPS_PER_LIST, *pairs))
        energies.append(each)
    return summary(np.concatenate(energies), distances.copy(), r, v)  # It writes, and JAX's are read-only.
