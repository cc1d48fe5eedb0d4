"""Polynomials of the least worst error, with coefficients that a float format holds exactly."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import mpmath

Real: TypeAlias = Any  # an mpmath number; mpmath ships no types

GRID_POINTS = 400
MAX_EXCHANGES = 30

# A private context, so that importing this module leaves mpmath's global precision alone.
mp = mpmath.mp.clone()
mp.prec = 256


@dataclass(frozen=True)
class Format:
    """A binary floating-point format, under its name in the prelude."""

    name: str
    precision: int
    suffix: str

    def round(self, value: Real) -> Real:
        with mp.workprec(self.precision):
            return +mp.mpf(value)

    def literal(self, value: Real) -> str:
        digits, exponent = float(self.round(value)).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.suffix}"


F32 = Format("f32", 24, "f")
F64 = Format("f64", 53, "")


@dataclass(frozen=True)
class Polynomial:
    """Asks for the polynomial p that minimises the largest `|weight * (p - target)|` on an interval."""

    name: str
    variable: str
    purpose: str
    format: Format
    terms: int
    interval: tuple[Real, Real]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


@dataclass(frozen=True)
class Sample:
    """One grid point, with the weight already multiplied into the target and into each power."""

    target: Real
    powers: list[Real]

    def error(self, coefficients: Sequence[Real]) -> Real:
        return mp.fdot(coefficients, self.powers) - self.target


def sample_grid(polynomial: Polynomial) -> list[Sample]:
    """Chebyshev nodes: dense at the ends, where the error swings fastest, and never at a target's 0/0."""
    low, high = polynomial.interval
    samples = []
    for index in range(GRID_POINTS):
        x = (low + high) / 2 - (high - low) / 2 * mp.cospi(mp.mpf(2 * index + 1) / (2 * GRID_POINTS))
        weight = abs(polynomial.weight(x))
        powers = [weight * x**power for power in range(polynomial.terms)]
        samples.append(Sample(weight * polynomial.target(x), powers))
    return samples


def alternating_peaks(errors: Sequence[Real], count: int) -> list[int]:
    """The indices of `count` peaks of alternating sign, the highest among them."""
    runs = itertools.groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    peaks = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(samples: Sequence[Sample]) -> list[Real]:
    """The minimax coefficients on the grid, by the exchange algorithm."""
    terms = len(samples[0].powers)
    # Lopsided on purpose: a symmetric start is singular when the weight is even.
    nodes = [(len(samples) - 1) * (3 * index + 1) // (3 * terms + 3) for index in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        system = [[*samples[node].powers, (-1) ** row] for row, node in enumerate(nodes)]
        *coefficients, _level = mp.lu_solve(system, [samples[node].target for node in nodes])
        peaks = alternating_peaks([sample.error(coefficients) for sample in samples], terms + 1)
        if peaks == nodes:
            return list(coefficients)
        nodes = peaks
    raise ArithmeticError("the exchange algorithm did not converge")


def round_coefficients(exact: Sequence[Real], samples: Sequence[Sample], number_format: Format) -> list[Real]:
    """Round from the lowest power up, letting the higher powers absorb each rounding by least squares."""
    columns = list(zip(*(sample.powers for sample in samples), strict=True))
    gram = mp.matrix([[mp.fdot(left, right) for right in columns] for left in columns])
    coefficients = list(exact)
    for power in range(len(coefficients) - 1):
        lost = coefficients[power] - number_format.round(coefficients[power])
        higher = slice(power + 1, len(coefficients))
        for index, share in enumerate(mp.lu_solve(gram[higher, higher], gram[higher, power]), power + 1):
            coefficients[index] += share * lost
    return [number_format.round(coefficient) for coefficient in coefficients]


def fit(polynomial: Polynomial) -> tuple[list[Real], Real]:
    """The rounded coefficients, lowest power first, and the weighted error that they leave."""
    samples = sample_grid(polynomial)
    coefficients = round_coefficients(remez(samples), samples, polynomial.format)
    return coefficients, max(abs(sample.error(coefficients)) for sample in samples)
