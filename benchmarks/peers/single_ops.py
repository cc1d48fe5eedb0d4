"""Whether any op is more than 20% slower than NumPy's best form of it, from 10,000 elements up."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import pmat
from benchmarks.peers.checking import check
from benchmarks.peers.contest import Contest, progress
from benchmarks.peers.report import Sections, duration, ratio, table
from benchmarks.peers.turns import Contender, median_seconds, wait_until_idle
from benchmarks.peers.workloads import Array, Shape, uniform
from pmat import PMAT

SHAPES = [(100, 100), (250, 400), (1000, 1000)]
MOST_TIME = 1.2

Form = Callable[..., Any]
Op = tuple[str, Form, Form, list[Array]]
"""A label, pmat's form (which takes `target=`), NumPy's (which takes `out=`), and the operands."""

_UNARY = "exp log log1p expm1 sqrt reciprocal abs negative sign tanh floor ceil isnan isinf isfinite"
_BINARY = "add subtract divide floor_divide remainder pow maximum minimum equal less greater_equal"
_REDUCTIONS = "sum mean min max argmin argmax var std"


def _sigmoid(x: Array, out: Array) -> Any:
    np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(out, 1, out=out), out=out)


def _softmax(x: Array, out: Array, axis: int) -> Any:
    np.exp(np.subtract(x, x.max(axis, keepdims=True), out=out), out=out)
    return np.divide(out, out.sum(axis, keepdims=True), out=out)


def _logsumexp(x: Array, out: Array, axis: int) -> Any:
    top = x.max(axis, keepdims=True)
    return np.add(np.log(np.exp(x - top).sum(axis)), top.squeeze(axis), out=out)


def _copy(x: Array, out: Array) -> Array:
    np.copyto(out, x)
    return out


def _fill(out: Array) -> Array:
    out.fill(2)
    return out


def _elementwise(x: Array, y: Array) -> Iterator[Op]:
    column, row, mask = y[:, :1].copy(), y[:1].copy(), x > y
    for names, operands in ((_UNARY, [x]), (_BINARY, [x, y])):
        for name in names.split():
            yield name, getattr(PMAT, name), getattr(np, name), operands
    yield "mult", PMAT.mult, np.multiply, [x, y]
    yield "mult(2)", lambda x, target: x.mult(2, target=target), lambda x, out: np.multiply(x, 2, out), [x]
    yield "pow(2)", lambda x, target: x.pow(2, target=target), np.square, [x]
    yield "add, mixed orders", PMAT.add, np.add, [x, np.asfortranarray(y)]
    yield "relu", PMAT.relu, lambda x, out: np.maximum(x, 0, out=out), [x - y]
    yield "sigmoid", PMAT.sigmoid, _sigmoid, [x]
    yield "softplus", PMAT.softplus, lambda x, out: np.log1p(np.exp(x, out=out), out=out), [x]
    yield "clip", partial(PMAT.clip, min=1, max=1.5), lambda x, out: x.clip(1, 1.5, out), [x]
    yield "nan_to_num", PMAT.nan_to_num, lambda x, out: np.nan_to_num(x), [x]
    yield "where", PMAT.where, lambda *operands, out: np.where(*operands), [mask, x, y]
    yield "invert", PMAT.invert, np.invert, [mask]
    yield "bitwise_and", PMAT.bitwise_and, np.bitwise_and, [mask, x > 1]
    yield "add_row_vec", PMAT.add_row_vec, np.add, [x, row]
    yield "add_col_vec", PMAT.add_col_vec, np.add, [x, column]
    yield "mult_by_col", PMAT.mult_by_col, np.multiply, [x, column]
    yield "divide_by_row", PMAT.divide_by_row, np.divide, [x, row]


def _along_axes(x: Array) -> Iterator[Op]:
    for axis in (None, 0, 1):
        forms = [(name, getattr(np.ndarray, name), x) for name in _REDUCTIONS.split()]
        # Masks that decide nothing early, so that both sides read all of them.
        forms += [("any", np.ndarray.any, x < 0), ("all", np.ndarray.all, x > 0)]
        forms += [("norm", lambda x, out, axis: np.linalg.norm(x, axis=axis), x)]
        if axis is not None:
            forms += [
                ("cumsum", np.ndarray.cumsum, x),
                ("softmax", _softmax, x),
                ("logsumexp", _logsumexp, x),
            ]
        for name, theirs, operand in forms:
            ours = partial(getattr(PMAT, name), axis=axis)
            yield f"{name}({axis})", ours, partial(theirs, axis=axis), [operand]


def _movement(x: Array, y: Array) -> Iterator[Op]:
    yield "copyto", lambda x, target: pmat.copyto(target, x), _copy, [x]
    yield "transpose", lambda x, target: pmat.copyto(target, x.T), lambda x, out: _copy(x.T, out), [x]
    yield "fill", lambda x, target: target.fill(2), lambda x, out: _fill(out), [x]
    yield (
        "concatenate",
        lambda *parts, target: pmat.concatenate(parts, target=target),
        lambda *parts, out: np.concatenate(parts, out=out),
        [x, y],
    )
    for axis, name in enumerate(("slice_rows", "slice_columns")):
        count = x.shape[axis]
        indices = np.random.default_rng(0).integers(count, size=(count,))
        # In its default mode, `take` goes through a buffer of its own.
        yield name, getattr(PMAT, name), partial(np.ndarray.take, axis=axis, mode="wrap"), [x, indices]
    yield "dot, vector", PMAT.dot, np.matmul, [x, y[0].copy()]
    yield "dot, 16 columns", PMAT.dot, np.matmul, [x, y[:16].T.copy()]


def _ops(shape: Shape, dtype: str) -> Iterator[Op]:
    x, y = (uniform(seed, shape, dtype) for seed in (0, 1))
    yield from (*_elementwise(x, y), *_along_axes(x), *_movement(x, y))


def _blank_result(name: str, ours: Form, matrices: list[PMAT]) -> Array:
    if name in ("copyto", "fill", "transpose"):
        like = matrices[0].T if name == "transpose" else matrices[0]
    else:
        like = ours(*matrices, target=None)
    return np.zeros(like.shape, like.dtype)


def _time(label: str, op: Op, rounds: int) -> list[float]:
    name, ours, theirs, arrays = op
    matrices = [PMAT(each) for each in arrays]
    out = _blank_result(name, ours, matrices)
    target = PMAT(out)
    exact, *wide = (
        each.astype(np.float64) if each.dtype.kind == "f" else each.copy() for each in (out, *arrays)
    )
    expected = np.asarray(theirs(*wide, out=exact))
    our_call, their_call = partial(ours, *matrices, target=target), partial(theirs, *arrays, out=out)
    our_call()
    check(f"{label}: pmat", target.to_numpy(), expected)
    check(f"{label}: NumPy", np.asarray(their_call()), expected)
    contenders = [Contender(call, every_round=True) for call in (our_call, their_call)]
    # Only BLAS leaves threads spinning here. Both sides use the same one, but so did the reference.
    wait_until_idle()
    return median_seconds(contenders, rounds, rest=False)


def measure(contest: Contest) -> Sections:
    rows = []
    for shape in SHAPES:
        size, speeds = shape[0] * shape[1], {}
        for dtype in ("float32", "float64"):
            for op in _ops(shape, dtype):
                label = f"`{op[0]}`, {dtype}"
                if contest.wants(f"op {label}, {size:,} elements"):
                    ours, theirs = _time(label, op, contest.rounds)
                    progress(
                        f"op {label}, {size:,} elements: pmat {duration(ours)}, NumPy {duration(theirs)}"
                    )
                    speeds[label] = theirs / ours
        if speeds:
            slower = sorted(
                (label for label in speeds if speeds[label] * MOST_TIME < 1), key=speeds.__getitem__
            )
            worst = "; ".join(f"{label}: {ratio(speeds[label])}" for label in slower[:4])
            rows.append(
                [
                    f"{size:,}",
                    ratio(statistics.median(speeds.values())),
                    f"{len(slower)} of {len(speeds)}",
                    worst,
                ]
            )
    header = ["elements", "median speed over NumPy", f"over {MOST_TIME} times as slow", "the slowest"]
    return {"cpu-ops": table(header, rows)} if rows else {}
