"""The labels are one-hot, and the count of steps is an array."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.small_network import BATCH, CLASSES, accuracy, descend, forward, initial
from benchmarks.replayed import Library

State = tuple[list[Array], ...]


def step(
    state: State, batch: Array, t: Array, x: Array, labels: Array, classes: Array
) -> tuple[State, Array]:
    state = tuple([*each] for each in state)
    (layers, p), truth = forward(state[0], x[batch]), labels[batch][:, None]
    descend(state, layers, np.where(truth == classes, p - 1, p) / BATCH, t)
    return state, -np.log(np.take_along_axis(p, truth, axis=1)).mean()


def run(library: Library, x: Array, labels: Array, orders: Array, w1: Array, w2: Array, w3: Array) -> Results:
    batches, classes = orders.reshape(-1, BATCH), np.arange(CLASSES, like=x)
    rows = batches, np.arange(1.0, len(batches) + 1, like=x)
    (parameters, _, _), losses = library.scan(step, initial(w1, w2, w3), rows, x, labels, classes)
    return tuple(library.plain((losses, parameters[0], library.call(accuracy, parameters, x, labels))))
