"""The mask is a `where`, and the targets are one-hot."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.attention import STEPS, among_top_three, backward, encodings, merge, softmax, split
from benchmarks.replayed import Library, update_at


def step(
    state: Results, tokens: Array, words: Array, positions: Array, future: Array
) -> tuple[Results, Array]:
    (embedding, weights, _), inputs, targets = state, tokens[:, :-1], tokens[:, 1:, None]
    x = embedding[inputs] + positions
    q, k, v = (split(part) for part in np.split(x @ weights, 3, axis=-1))
    attention = softmax(np.where(future, -np.inf, q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])))
    hidden = np.tanh(x + merge(attention @ v))
    p = softmax(hidden @ embedding.T)

    d_logits = np.where(targets == words, p - 1, p) / targets.size
    d_embedding, d_weights, d_x = backward(d_logits, embedding, weights, (x, q, k, v, attention, hidden))
    pairs = (embedding, update_at("add", d_embedding, inputs, d_x)), (weights, d_weights)
    embedding, weights = (each - 0.5 * d / np.maximum(1.0, np.linalg.norm(d)) for each, d in pairs)
    return (embedding, weights, p), -np.log(np.take_along_axis(p, targets, axis=-1)).mean()


def run(library: Library, tokens: Array, embedding: Array, weights: Array) -> Results:
    targets, words = tokens[:, 1:], np.arange(len(embedding), like=tokens)
    state = embedding, weights, np.empty((*targets.shape, len(words)), like=weights)
    result = library.scan(step, state, STEPS, tokens, words, *encodings(targets.shape[1], weights))
    (_, weights, p), losses = library.plain(result)
    return losses, weights, among_top_three(p, targets)
