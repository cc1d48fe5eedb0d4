"""Language modelling: one layer of causal self-attention, trained by hand-written gradients."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

HEADS, STEPS = 2, 5


def data(size: int) -> Inputs:
    rng = np.random.default_rng(4)
    small = min(size, 100)
    words, width = 20 + small, 8 + 8 * (small // 15)
    return {
        "tokens": rng.integers(words, size=(3 + size // 3, 7 + small // 2)),
        "embedding": 0.3 * rng.normal(size=(words, width)),
        "weights": rng.normal(size=(width, 3 * width)) / np.sqrt(width),
    }


def softmax(scores: Array) -> Array:
    e = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    return e / np.sum(e, axis=-1, keepdims=True)  # type: ignore[no-any-return]


def split(a: Array) -> Array:
    return a.reshape(*a.shape[:2], HEADS, -1).transpose(0, 2, 1, 3)


def merge(a: Array) -> Array:
    return a.transpose(0, 2, 1, 3).reshape(len(a), a.shape[2], -1)


def encodings(length: int, weights: Array) -> tuple[Array, Array]:
    """Of the positions, and of which come after which."""
    width = len(weights)
    angles = np.arange(length, like=weights)[:, None] / 100 ** (np.arange(0, width, 2, like=weights) / width)
    positions = np.empty((length, width), like=weights)
    positions[:, 0::2], positions[:, 1::2] = np.sin(angles), np.cos(angles)
    return positions, np.triu(np.ones((length, length), dtype=bool, like=weights), k=1)


def backward(d_logits: Array, embedding: Array, weights: Array, kept: Results) -> Results:
    """The gradients of the embedding as the last layer, of the weights, and of the inputs."""
    x, q, k, v, attention, hidden = kept
    d_embedding = np.einsum("btv,btd->vd", d_logits, hidden)
    d_x = d_logits @ embedding * (1 - hidden**2)
    d_attention = np.einsum("bhtd,bhsd->bhts", split(d_x), v)
    d_scores = attention * (d_attention - (attention * d_attention).sum(-1, keepdims=True))
    d_scores /= np.sqrt(q.shape[-1])
    parts = d_scores @ k, d_scores.mT @ q, attention.mT @ split(d_x)
    d_qkv = np.concatenate([merge(part) for part in parts], axis=-1)
    return d_embedding, np.tensordot(x, d_qkv, axes=([0, 1], [0, 1])), d_x + d_qkv @ weights.T


def among_top_three(p: Array, targets: Array) -> Array:
    top_three = np.argsort(-p, axis=-1)[..., :3]
    return (top_three == targets[..., None]).any(axis=-1).mean()  # type: ignore[no-any-return]


def run(tokens: Array, embedding: Array, weights: Array) -> Results:
    embedding, weights = embedding.copy(), weights.copy()
    inputs, targets = tokens[:, :-1], tokens[:, 1:]
    positions, future = encodings(inputs.shape[1], weights)
    losses = []
    for _ in range(STEPS):
        x = embedding[inputs] + positions
        q, k, v = (split(part) for part in np.split(x @ weights, 3, axis=-1))
        scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
        scores[:, :, future] = -np.inf
        attention = softmax(scores)
        hidden = np.tanh(x + merge(attention @ v))
        p = softmax(hidden @ embedding.T)
        right = np.take_along_axis(p, targets[..., None], axis=-1)
        losses.append(-np.log(right).mean())

        d_logits = p.copy()
        np.put_along_axis(d_logits, targets[..., None], right - 1, axis=-1)
        d_logits /= targets.size
        d_embedding, d_weights, d_x = backward(d_logits, embedding, weights, (x, q, k, v, attention, hidden))
        np.add.at(d_embedding, inputs, d_x)

        for parameter, gradient in ((embedding, d_embedding), (weights, d_weights)):
            parameter -= 0.5 * gradient / max(1.0, np.linalg.norm(gradient))  # type: ignore[operator]

    return np.stack(losses), weights, among_top_three(p, targets)
