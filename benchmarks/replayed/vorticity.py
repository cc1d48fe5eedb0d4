"""The mask is a `where`."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.vorticity import STEPS, Waves, advection, heun, initial, summary
from benchmarks.replayed import Library


def step(w: Array, waves: Waves) -> tuple[Array, None]:
    return heun(w, lambda at: np.where(waves.aliased, 0, advection(at, waves)), waves.decay), None


def run(library: Library, noise: Array, modes: Array) -> Results:
    w, waves = initial(noise, modes)
    return summary(library.plain(library.scan(step, w, STEPS, waves)[0]), waves)
