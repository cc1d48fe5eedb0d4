"""The cost of changing sizes and single elements, beside NumPy's. Run as `python -m benchmarks.new_sizes`."""

import argparse
import itertools
import math
import statistics
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import pmat
from benchmarks.peers.checking import WrongResult
from benchmarks.report import print_table

_Convert: TypeAlias = Callable[[Any], Any]

CALLS = """
v[1:]; v + 1; v * v; np.exp(v); x - x[0]; np.where(v > 0.5, v, 0.0); v.sum(); v.std(); v.max(); x.mean(0)
x.sum(1); v.cumsum(); v @ v; x @ x[0]; v[v > 0.5]; x[v > 0.5]; v[i]; np.concatenate([v, v]); v.copy()
np.zeros_like(v); np.sort(v); np.linalg.norm(v); np.diff(v)
"""
_CALLS_IN_ROUND = 50
_CONVERTERS: tuple[_Convert, _Convert] = np.asarray, pmat.asarray


def decision_tree(convert: _Convert, turn: int) -> float:
    """Splits 20,000 rows by masks, seven levels deep."""
    rng = np.random.default_rng(turn)
    features = rng.random((20_000 + turn, 4))
    noise = rng.normal(0, 0.1, len(features))

    def grow(x: Any, y: Any, depth: int) -> float:
        if depth == 0:
            return float(y.mean())
        masks = [column < column.mean() for column in x.T]
        losses = [sum(float(part.var()) * len(part) for part in (y[m], y[~m])) for m in masks]
        best = masks[losses.index(min(losses))]
        return grow(x[best], y[best], depth - 1) + grow(x[~best], y[~best], depth - 1)

    values = np.sin(6 * features[:, 0]) + features[:, 1] * features[:, 2] + noise
    return grow(convert(features), convert(values), 7)


def population(convert: _Convert, turn: int) -> float:
    """Some 10,000 creatures age, die and are born, for 200 steps."""
    rng = np.random.default_rng(turn)
    age, energy = map(convert, rng.random((2, 10_000 + 1000 * turn)))
    for _ in range(200):
        luck = convert(rng.random(len(age)))
        age, energy = age + 1, 0.9 * energy + 0.1 * luck
        lives = luck > 0.02 * np.exp(-energy) + age / 5000
        age, energy = age[lives], energy[lives]
        young = 0.9 * energy[energy > 0.55][: len(age) // 45]
        age, energy = np.concatenate([age, np.zeros_like(young)]), np.concatenate([energy, young])
    return float(energy.mean() + age.max())


def history(convert: _Convert, turn: int) -> float:
    """Each of 300 steps attends to all that came before it, from 100 steps on."""
    rng = np.random.default_rng(turn)
    first, total = 100 + 300 * turn, 0.0
    values, keys = convert(rng.normal(size=first + 300)), convert(rng.normal(size=(first + 300, 8)))
    for t in range(first, first + 300):
        past = values[:t]
        scores = keys[:t] @ keys[t]
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        total += float(weights @ ((past - past.mean()) / past.std())) + float((weights @ keys[:t]).sum())
    return total


def events(convert: _Convert, turn: int) -> float:
    """600 times, the earliest of a queue of events leaves it, and a few more join."""
    rng = np.random.default_rng(turn)
    times, loads = map(convert, rng.random((2, 200 + 700 * turn)))
    total = 0.0
    for _ in range(600):
        first, count = int(np.argmin(times)), rng.integers(1, 4)
        now = float(times[first])
        total += float(loads[times < now + 0.3].sum())
        times = np.concatenate([np.delete(times, first), now + rng.exponential(size=count)])
        loads = np.append(np.delete(loads, first), rng.random(count))
    return total


def rejection(convert: _Convert, turn: int) -> float:
    """Twelve times, some 3,000 draws are tried until each is accepted. Most rounds have only a few left."""
    rng, total = np.random.default_rng(turn), 0.0
    for count in range(3000 + 500 * turn, 3444 + 500 * turn, 37):
        shapes, pending = convert(rng.uniform(1, 3, count)), convert(np.arange(count))
        draws = np.zeros_like(shapes)
        while left := len(pending):
            a = shapes[pending]
            x = rng.exponential(size=left) * a
            accepts = rng.random(left) < 0.4 * np.exp((a - 1) * (np.log(x / a) + 1 - x / a))
            draws[pending[accepts]] = x[accepts]
            pending = pending[~accepts]
        total += float(draws.mean())
    return total


def pursuit(convert: _Convert, turn: int) -> float:
    """Three times, 50 of 200 columns are chosen one by one, and all those so far are fitted anew."""
    rng, total = np.random.default_rng(turn), 0.0
    for rows in range(150 + 3 * turn, 153 + 3 * turn):
        a, b = convert(rng.normal(size=(rows, 200))), convert(rng.normal(size=rows))
        is_chosen, rest = np.zeros_like(a[0], dtype=bool), b
        for _ in range(50):
            is_chosen[int(np.argmax(np.abs(a.T @ rest)))] = True
            chosen = a[:, is_chosen]
            rest = b - chosen @ np.linalg.solve(chosen.T @ chosen, chosen.T @ b)
        total += float(rest @ rest)
    return total


def sorted_splits(convert: _Convert, turn: int) -> float:
    """Splits 2,000 rows seven levels deep, each time at the best place in the order of any column."""
    rng = np.random.default_rng(turn)
    features = rng.normal(size=(2000 + turn, 6))

    def grow(x: Any, y: Any, depth: int) -> float:
        if depth == 0 or len(y) < 20:
            return float(y.mean()) ** 2 * len(y)
        best_gain, is_left = -math.inf, y
        for column in x.T:
            order, counts = column.argsort(), np.arange(1, len(y), like=y)
            sums = np.cumsum(y[order])[:-1]
            gains = sums**2 / counts + (y.sum() - sums) ** 2 / counts[::-1]
            if gains[place := gains.argmax()] > best_gain + 1e-9:
                best_gain, is_left = gains[place], column <= column[order[place]]
        return grow(x[is_left], y[is_left], depth - 1) + grow(x[~is_left], y[~is_left], depth - 1)

    values = (features[:, 0] * features[:, 1] > 0) + 0.1 * features[:, 2]
    return grow(convert(features), convert(values), 7)


def pivoting(convert: _Convert, turn: int) -> float:
    """Gaussian elimination of three matrices of some 80 rows, which it swaps by lists of indices."""
    rng, total = np.random.default_rng(turn), 0.0
    for side in range(70 + 3 * turn, 73 + 3 * turn):
        a = convert(rng.normal(size=(side, side)))
        for k in range(side - 1):
            pivot = k + np.argmax(np.abs(a[k:, k]))
            a[[k, pivot]] = a[[pivot, k]]
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        total += float(np.log(np.abs(a.diagonal())).sum())
    return total


def tridiagonal(convert: _Convert, turn: int) -> float:
    """Fifty implicit steps of diffusion on some 100 points, each solved one element at a time."""
    u = convert(np.random.default_rng(turn).random(100 + turn))
    beside = np.full_like(u, -0.5)
    for _ in range(50):
        diagonal, right = np.full_like(u, 2.0), u.copy()
        for i in range(1, len(u)):
            factor = beside[i] / diagonal[i - 1]
            diagonal[i] -= factor * beside[i - 1]
            right[i] -= factor * right[i - 1]
        u[-1] = right[-1] / diagonal[-1]
        for i in reversed(range(len(u) - 1)):
            u[i] = (right[i] - beside[i] * u[i + 1]) / diagonal[i]
    return float(u.sum())


_PROGRAMS = (
    *(decision_tree, population, history, events, rejection, pursuit),
    *(sorted_splits, pivoting, tridiagonal),
)


def _program_row(program: Callable[[_Convert, int], float], rounds: int) -> list[str]:
    times: list[list[float]] = [[], []]
    for turn in range(rounds + 1):
        results = []
        for convert, samples in zip(_CONVERTERS, times, strict=True):
            began = time.perf_counter()
            results.append(program(convert, turn))
            samples.append(time.perf_counter() - began)
        if not math.isclose(*results, rel_tol=1e-9):
            raise WrongResult(f"{program.__name__} differs from NumPy's")
    theirs, ours = (statistics.median(each[1:]) for each in times)
    return [f"`{program.__name__}`", f"{1e3 * theirs:.0f}", f"{ours / theirs:.2f}"]


def _call_row(call: str, lengths: "itertools.count[int]", rounds: int) -> list[str]:
    function, rng = eval(f"lambda v, x, i: {call}", {"np": np}), np.random.default_rng(0)
    times: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        sizes = [*itertools.islice(lengths, _CALLS_IN_ROUND)]
        arrays = rng.random(sizes[-1]), rng.random((sizes[-1], 4)), rng.integers(sizes[0], size=sizes[-1])
        for convert, samples in zip(_CONVERTERS, times, strict=True):
            whole = [*map(convert, arrays)]
            operands = [[each[:size] for each in whole] for size in sizes]
            began = time.perf_counter()
            for each in operands:
                function(*each)
            samples.append((time.perf_counter() - began) / len(sizes))
    return [f"`{call}`", *(f"{1e6 * statistics.median(each[1:]):.1f}" for each in times)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.new_sizes", description=__doc__)
    parser.add_argument("text", nargs="?", default="", help="time only what has this in its name")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    calls = [each for each in CALLS.strip().replace("\n", "; ").split("; ") if options.text in each]
    lengths = itertools.count(100)  # No two calls share one.
    print_table(
        ["call", "NumPy, µs", "pmat, µs"], [_call_row(each, lengths, options.rounds) for each in calls]
    )
    print()
    rows = [_program_row(each, options.rounds) for each in _PROGRAMS if options.text in each.__name__]
    print_table(["program", "NumPy, ms", "pmat over NumPy"], rows)


if __name__ == "__main__":
    main()
