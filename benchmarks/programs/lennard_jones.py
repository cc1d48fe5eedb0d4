"""Chemistry: molecular dynamics of a Lennard-Jones liquid, and its radial distribution function."""

import numpy as np

from benchmarks.programs import Array, Inputs, Results

SPACING, CUTOFF, DT = 1.15, 2.2, 0.004
STEPS, STEPS_PER_LIST = 12, 6


def data(size: int) -> Inputs:
    rng = np.random.default_rng(6)
    side = round((6 + 65 * size**0.5) ** (1 / 3))
    lattice = SPACING * np.indices((side,) * 3).reshape(3, -1).T
    return {"r": lattice + 0.03 * rng.normal(size=lattice.shape), "v": rng.normal(size=lattice.shape)}


def separations(a: Array, b: Array, box: float) -> Array:
    d: Array = a - b
    d -= box * np.round(d / box)
    return d


def side_of_box(r: Array) -> float:
    side: int = round(len(r) ** (1 / 3))
    return SPACING * side


def all_distances(r: Array) -> Array:
    distances: Array = np.linalg.norm(separations(r[:, None], r[None], side_of_box(r)), axis=-1)
    return distances


def neighbours(distances: Array) -> Results:
    return np.nonzero(np.triu(distances < CUTOFF + 0.3, 1))


def pair_forces(r: Array, i: Array, j: Array) -> tuple[Array, Array]:
    """With the potential energy."""
    d = separations(r[i], r[j], side_of_box(r))
    r2 = np.sum(d * d, axis=1)
    inverse6 = np.where(r2 < CUTOFF**2, r2**-3, 0.0)
    return (24 * (2 * inverse6**2 - inverse6) / r2)[:, np.newaxis] * d, 4 * np.sum(inverse6**2 - inverse6)


def forces(r: Array, i: Array, j: Array) -> tuple[Array, Array]:
    pair, potential = pair_forces(r, i, j)
    f = np.zeros_like(r)
    np.add.at(f, i, pair)
    np.subtract.at(f, j, pair)
    return f, potential


def summary(energies: Array, distances: Array, r: Array, v: Array) -> Results:
    n, box = len(r), side_of_box(r)
    counts, edges = np.histogram(distances[np.triu_indices_from(distances, 1)], bins=20, range=(0, box / 2))
    g = counts / (4 / 3 * np.pi * np.diff(edges**3)) * box**3 / (n * (n - 1) / 2)
    np.fill_diagonal(distances, np.inf)
    nearest = np.sort(distances, axis=1)[:, :6].mean()
    return energies, g, nearest, np.cross(r, v).sum(axis=0)


def run(r: Array, v: Array) -> Results:
    v = v - v.mean(axis=0)
    energies = np.zeros(STEPS, like=r)
    for step in range(STEPS):
        if step % STEPS_PER_LIST == 0:
            distances = all_distances(r)
            i, j = neighbours(distances)
            f, _ = forces(r, i, j)
        v += 0.5 * DT * f
        r = (r + DT * v) % side_of_box(r)
        f, potential = forces(r, i, j)
        v += 0.5 * DT * f
        energies[step] = potential + 0.5 * np.vdot(v, v)
    return summary(energies, distances, r, v)
