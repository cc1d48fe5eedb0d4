"""Robotics: locating a robot by a particle filter, from its ranges and bearings to landmarks."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

SPEED, TURN = 1.0, 0.2


def data(size: int) -> Inputs:
    rng = np.random.default_rng(10)
    steps, particles = 10, 300 * size
    landmarks = rng.uniform(-10, 10, (4, 2))
    heading = TURN * np.arange(1, steps + 1)
    path = SPEED * np.cumsum(np.column_stack([np.cos(heading), np.sin(heading)]), axis=0)
    dx, dy = np.moveaxis(landmarks - path[:, None], -1, 0)
    readings = np.stack([np.hypot(dx, dy), np.arctan2(dy, dx) - heading[:, None]], axis=-1)
    readings += rng.normal(size=readings.shape) * [0.3, 0.1]
    readings[rng.random(dx.shape) < 0.15] = np.nan
    noise = rng.normal(size=(steps + 1, particles, 3))
    return {"landmarks": landmarks, "readings": readings, "noise": noise, "offsets": rng.random(steps)}


def prior(noise: Array) -> Results:
    """The particles, their weights, and the precision of a reading."""
    precision = np.linalg.inv(np.array([[0.09, 0.005], [0.005, 0.01]], like=noise))
    return noise[0] * [1.0, 1.0, 0.2], np.full(noise.shape[1], 1 / noise.shape[1], like=noise), precision


def reweighted(particles: Array, weights: Array, distance: Array) -> tuple[Array, Array]:
    """In place. With the estimate."""
    weights *= np.exp(-0.5 * (distance - distance.min()))
    weights /= weights.sum()
    heading = np.angle(np.sum(weights * np.exp(1j * particles[:, 2])))
    return weights, np.append(np.average(particles[:, :2], axis=0, weights=weights), heading)


def summary(track: Array, particles: Array, weights: Array) -> Results:
    speed = np.linalg.norm(np.gradient(track[:, :2], axis=0), axis=1)
    smoothed = np.convolve(speed, np.ones(3, like=speed) / 3, mode="valid")
    ellipse = np.sqrt(np.linalg.eigh(np.cov(particles[:, :2].T, aweights=weights)).eigenvalues)
    return track, np.unwrap(track[:, 2]), np.trapezoid(smoothed), ellipse  # type: ignore[return-value]


def run(landmarks: Array, readings: Array, noise: Array, offsets: Array) -> Results:
    particles, weights, precision = prior(noise)
    n, estimates = len(weights), []
    for reading, jitter, offset in zip(readings, noise[1:], offsets, strict=True):
        particles[:, 2] += TURN
        particles[:, :2] += SPEED * np.column_stack([np.cos(particles[:, 2]), np.sin(particles[:, 2])])
        particles += 0.05 * jitter

        seen = ~np.isnan(reading).any(axis=1)
        dx, dy = (landmarks[seen] - particles[:, None, :2]).transpose(2, 0, 1)
        residual = reading[seen] - np.dstack([np.hypot(dx, dy), np.arctan2(dy, dx) - particles[:, 2:]])
        residual[..., 1] = (residual[..., 1] + np.pi) % (2 * np.pi) - np.pi
        distance = np.einsum("nli,ij,nlj->n", residual, precision, residual)
        weights, estimate = reweighted(particles, weights, distance)
        estimates.append(estimate)

        if 1 / np.dot(weights, weights) < n / 2:
            picks = np.searchsorted(np.cumsum(weights), (offset + np.arange(n, like=noise)) / n)
            particles = particles[np.minimum(picks, n - 1)]
            weights.fill(1 / n)
    return summary(np.stack(estimates), particles, weights)
