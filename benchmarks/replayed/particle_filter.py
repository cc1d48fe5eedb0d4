"""A `where` leaves out the landmarks that are not seen. Python decides whether to resample."""

import numpy as np

from benchmarks.programs import Array, Results
from benchmarks.programs.particle_filter import SPEED, TURN, prior, reweighted, summary
from benchmarks.replayed import Library


def step(
    state: Results, reading: Array, jitter: Array, landmarks: Array, precision: Array
) -> tuple[Results, Array, Array]:
    (x, y, heading), weights = state[0].T, state[1]
    heading = heading + TURN
    particles = np.column_stack([x + SPEED * np.cos(heading), y + SPEED * np.sin(heading), heading])
    particles += 0.05 * jitter

    dx, dy = landmarks[:, 0] - particles[:, :1], landmarks[:, 1] - particles[:, 1:2]
    bearing = reading[:, 1] - (np.arctan2(dy, dx) - particles[:, 2:])
    residual = np.dstack([reading[:, 0] - np.hypot(dx, dy), (bearing + np.pi) % (2 * np.pi) - np.pi])
    residual = np.where(np.isnan(reading).any(axis=1, keepdims=True), 0.0, residual)
    distance = np.einsum("nli,ij,nlj->n", residual, precision, residual)
    weights, estimate = reweighted(particles, weights, distance)
    return (particles, weights), estimate, 1 / np.dot(weights, weights) < len(weights) / 2


def resample(state: Results, offset: Array, places: Array) -> Results:
    (particles, weights), n = state, len(places)
    picks = np.searchsorted(np.cumsum(weights), (offset + places) / n)
    return particles[np.minimum(picks, n - 1)], np.full_like(weights, 1 / n)


def run(library: Library, landmarks: Array, readings: Array, noise: Array, offsets: Array) -> Results:
    particles, weights, precision = prior(noise)
    state, places, estimates = (particles, weights), library.native(np.arange(len(weights), like=noise)), []
    for reading, jitter, offset in zip(readings, noise[1:], offsets, strict=True):
        state, estimate, is_depleted = library.call(step, state, reading, jitter, landmarks, precision)
        estimates.append(estimate)
        if is_depleted:
            state = library.call(resample, state, offset, places)
    return summary(np.stack(library.plain(estimates)), *library.plain(state))
