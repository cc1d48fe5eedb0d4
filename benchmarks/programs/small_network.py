"""Machine learning: a classifier with two hidden layers, trained on minibatches by Adam."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

CLASSES, BATCH = 5, 32


def data(size: int) -> Inputs:
    rng = np.random.default_rng(13)
    cases, features, hidden = BATCH * (1 + size), 20, 4 + 3 * min(size, 100) // 5
    x = rng.normal(size=(cases, features))
    return {
        "x": x,
        "labels": np.tanh(x @ rng.normal(size=(features, CLASSES)) / 4).argmax(axis=1),
        "orders": np.stack([rng.permutation(cases) for _ in range(2)]),
        "w1": rng.normal(size=(features, hidden)) * np.sqrt(2 / features),
        "w2": rng.normal(size=(hidden, hidden)) * np.sqrt(2 / hidden),
        "w3": rng.normal(size=(hidden, CLASSES)) * np.sqrt(2 / hidden),
    }


def initial(*weights: Array) -> tuple[list[Array], ...]:
    """The weights followed by the biases, and Adam's two moments of each."""
    parameters = [*(w.copy() for w in weights), *(np.zeros_like(w[0]) for w in weights)]
    return parameters, [np.zeros_like(p) for p in parameters], [np.zeros_like(p) for p in parameters]


def forward(parameters: list[Array], inputs: Array) -> tuple[list[Array], Array]:
    layers = [inputs]
    for w, b in zip(parameters[:2], parameters[3:], strict=False):
        layers.append(np.maximum(layers[-1] @ w + b, 0))
    scores = layers[-1] @ parameters[2] + parameters[5]
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    return layers, e / e.sum(axis=1, keepdims=True)


def descend(state: tuple[list[Array], ...], layers: list[Array], delta: Array, t: int | Array) -> None:
    parameters, means, squares = state
    gradients = {}
    for k in (2, 1, 0):
        gradients[k], gradients[3 + k] = layers[k].T @ delta, delta.sum(axis=0)
        if k:
            delta = (delta @ parameters[k].T) * (layers[k] > 0)
    for k, g in gradients.items():
        means[k] = 0.9 * means[k] + 0.1 * g
        squares[k] = 0.999 * squares[k] + 0.001 * g**2
        spread = np.sqrt(squares[k] / (1 - 0.999**t))
        parameters[k] -= 0.003 * (means[k] / (1 - 0.9**t)) / (spread + 1e-8)


def accuracy(parameters: list[Array], x: Array, labels: Array) -> Array:
    return np.mean(forward(parameters, x)[1].argmax(axis=1) == labels)  # type: ignore[no-any-return]


def run(x: Array, labels: Array, orders: Array, w1: Array, w2: Array, w3: Array) -> Results:
    parameters, *_ = state = initial(w1, w2, w3)
    rows, losses = np.arange(BATCH, like=x), []
    for order in orders:
        for start in range(0, len(x), BATCH):
            batch = order[start : start + BATCH]
            (layers, delta), truth = forward(parameters, x[batch]), labels[batch]
            losses.append(-np.log(delta[rows, truth]).mean())
            delta[rows, truth] -= 1
            delta /= BATCH
            descend(state, layers, delta, len(losses))
    return np.stack(losses), parameters[0], accuracy(parameters, x, labels)
