"""The step is the program's own epoch."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.lstm import MOST_EPOCHS, epoch
from benchmarks.replayed import Library


def run(library: Library, series: Array, w: Array, v: Array) -> Results:
    epochs, first = min(len(series) - 1, MOST_EPOCHS), (w.copy(), v.copy(), np.zeros_like(w[0]))
    parameters, losses = library.plain(library.scan(epoch, first, epochs, series))
    return losses, *parameters
