"""Sequence modelling: an LSTM that forecasts a series, trained by backpropagation through time."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

MOST_EPOCHS = 10


def data(size: int) -> Inputs:
    rng = np.random.default_rng(12)
    small = min(size, 100)
    steps, batch, hidden = 3 + small // 4, 2 + 3 * size // 10, 4 + 3 * small // 5
    phases = rng.uniform(0, 6, (1, batch, 3))
    return {
        "series": np.sin(0.3 * np.arange(steps + 1)[:, None, None] + phases),
        "w": rng.normal(size=(3 + hidden, 4 * hidden)) / np.sqrt(hidden),
        "v": rng.normal(size=(hidden, 3)) / np.sqrt(hidden),
    }


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))  # type: ignore[no-any-return]


def epoch(parameters: Results, series: Array) -> tuple[Results, Array]:
    """In place. With the loss before it."""
    w, v, b = parameters
    (steps, batch, inputs), n = series[:-1].shape, len(v)
    h, c = np.zeros_like(w, shape=(batch, n)), np.zeros_like(w, shape=(batch, n))
    memory = []
    for t in range(steps):
        joined = np.concatenate([series[t], h], axis=1)
        z = joined @ w + b
        i, f, o = sigmoid(z[:, :n]), sigmoid(z[:, n : 2 * n]), sigmoid(z[:, 2 * n : 3 * n])
        g, before = np.tanh(z[:, 3 * n :]), c
        c = f * c + i * g
        h = o * np.tanh(c)
        memory.append((joined, i, f, o, g, before, c, h, h @ v - series[t + 1]))
    loss = np.mean(np.stack([each[-1] for each in memory]) ** 2)

    dw, dv, db = np.zeros_like(w), np.zeros_like(v), np.zeros_like(b)
    dh, dc = np.zeros_like(h), np.zeros_like(c)
    for joined, i, f, o, g, before, c, h, error in reversed(memory):
        dv += h.T @ error
        dh = dh + error @ v.T
        squashed = np.tanh(c)
        dc = dc + dh * o * (1 - squashed**2)
        gates = dc * g * i * (1 - i), dc * before * f * (1 - f), dh * squashed * o * (1 - o)
        dz = np.hstack([*gates, dc * i * (1 - g**2)])
        dw += joined.T @ dz
        db += dz.sum(axis=0)
        dh, dc = (dz @ w.T)[:, inputs:], dc * f
    w -= 0.3 * np.clip(dw / (steps * batch), -1, 1)
    v -= 0.3 * np.clip(dv / (steps * batch), -1, 1)
    b -= 0.3 * np.clip(db / (steps * batch), -1, 1)
    return (w, v, b), loss


def run(series: Array, w: Array, v: Array) -> Results:
    parameters = w.copy(), v.copy(), np.zeros_like(w[0])
    losses = [epoch(parameters, series)[1] for _ in range(min(len(series) - 1, MOST_EPOCHS))]
    return np.stack(losses), *parameters
