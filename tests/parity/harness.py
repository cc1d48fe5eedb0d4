"""Runs one op in every layout and destination on every path, against a reference and path against path."""

import itertools
import zlib
from dataclasses import dataclass

import numpy as np
import pytest

from pmat import PMAT
from tests import paths

COMMON_DTYPES = ["bool", "int32", "int64", "float32", "float64"]
RARER_DTYPES = ["int8", "int16", "uint8", "uint16", "uint32", "uint64"]
DESTINATIONS = ["new", "in place", "target", "overlapping target"]

SHAPE = (7, 12)
# Each layout: the part of the data that it takes, and the order and the steps that it is stored with.
LAYOUTS = {
    "C": (np.s_[:, :], "C", (1, 1)),
    "Fortran": (np.s_[:, :], "F", (1, 1)),
    "sliced": (np.s_[:, :], "C", (2, 3)),
    "reversed": (np.s_[:, :], "C", (-1, -1)),
    "empty": (np.s_[:0, :], "C", (1, 1)),
    "1×n": (np.s_[:1, :], "C", (1, 1)),
    "n×1": (np.s_[:, :1], "C", (1, 1)),
}


def ops_and_dtypes(names):
    """Each op with every common dtype, and with the rarer ones in turn. All but two dtypes are `slow`."""
    return [
        pytest.param(name, dtype, marks=() if dtype in ("int32", "float32") else pytest.mark.slow)
        for name, rarer in zip(sorted(names), itertools.cycle(RARER_DTYPES))
        for dtype in [*COMMON_DTYPES, rarer]
    ]


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 2, 3, 100, info.max, np.inf]
        return np.array([*sizes, *(-np.array(sizes, dtype)), np.nan], dtype)
    info = np.iinfo(dtype)
    return np.array([v for v in (info.min, -7, -2, -1, 0, 1, 2, 7, info.max) if v >= info.min], dtype)


def ordinary_values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return (3 * rng.standard_normal(shape)).astype(dtype)
    return rng.integers(-20 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 21, shape).astype(dtype)


def mixed_values(rng, shape, dtype):
    """Half ordinary values, and half from the edges of the dtype."""
    edges = rng.choice(edge_values(dtype), shape)
    return np.where(rng.random(shape) < 0.5, edges, ordinary_values(rng, shape, dtype))


def assert_same_bits(actual, expected):
    """NaN payloads aside."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() == expected.tobytes():
        return
    if actual.dtype.kind == "c":
        actual, expected = (np.stack([each.real, each.imag], -1) for each in (actual, expected))
    same = actual == expected
    if actual.dtype.kind == "f":
        same = (same & (np.signbit(actual) == np.signbit(expected))) | (np.isnan(actual) & np.isnan(expected))
    assert same.all(), (
        f"{actual[~same][:5]} is not {expected[~same][:5]} at {np.argwhere(~same)[:5].tolist()}"
    )


def assert_within(actual, expected, error):
    """`error` is absolute, for each element. What is not finite must match exactly."""
    assert actual.shape == expected.shape
    with np.errstate(all="ignore"):
        rounded = expected.astype(actual.dtype)
        close = np.abs(actual.astype(np.longdouble) - expected) <= error
    good = np.where(np.isfinite(rounded), close, (actual == rounded) | (np.isnan(actual) & np.isnan(rounded)))
    assert good.all(), (
        f"{actual[~good][:5]} is not {expected[~good][:5]} at {np.argwhere(~good)[:5].tolist()}"
    )


def ulps(expected, dtype):
    """The spacing of `dtype` at each expected value."""
    with np.errstate(all="ignore"):
        below_overflow = np.nextafter(np.finfo(dtype).max, 0, dtype=dtype)
        return np.spacing(np.minimum(np.abs(expected).astype(dtype), below_overflow)).astype(np.longdouble)


class Buffer:
    """A matrix, and a host array that mirrors what it should hold. Views are taken of both alike."""

    def __init__(self, shape, dtype, layout):
        _, order, steps = LAYOUTS[layout]
        steps = steps[2 - len(shape) :]
        self.key = (*(slice(None, None, step) for step in steps), ...)
        self.mirror = np.ones([n * abs(step) for n, step in zip(shape, steps, strict=True)], dtype, order)
        self.matrix = None

    def host(self):
        return self.mirror[self.key]

    def view(self):
        if self.matrix is None:
            self.matrix = PMAT(self.mirror)
        return self.matrix[self.key]


@dataclass
class Expected:
    """The reference's answer. `error` is None for exact bits, else each element's allowed absolute error."""

    values: np.ndarray
    dtype: np.dtype
    error: np.ndarray | None = None
    plain_error: np.ndarray | None = None
    same_bits: tuple = ()
    """The paths that must agree bit for bit, although the reference is only close."""

    def check(self, actual, path):
        error = self.plain_error if path == paths.PLAIN and self.plain_error is not None else self.error
        if error is None:
            assert_same_bits(actual, self.values.astype(self.dtype).astype(actual.dtype))
        else:
            assert_within(actual, self.values, error)


def _run(path, call, inputs, expected, layout, destination):
    """The result's values, or the error's type and text. Checks that nothing else was written."""
    failing = not isinstance(expected, Expected)
    shape, dtype = (inputs[0].shape, inputs[0].dtype) if failing else (expected.values.shape, expected.dtype)
    first = inputs[0]
    # An overlapping target lies in the first input's buffer, one row and column before it.
    margin = int(destination == "overlapping target")
    room = np.maximum(first.shape, (*shape, 1, 1)[: first.ndim]) + 1 if margin else first.shape
    buffers = [Buffer(room, first.dtype, layout), *(Buffer(x.shape, x.dtype, layout) for x in inputs[1:])]
    keys = [tuple(slice(margin, margin + n) for n in first.shape), *[...] * (len(inputs) - 1)]
    for buffer, key, values in zip(buffers, keys, inputs, strict=True):
        buffer.host()[key] = values
    operands = [buffer.view()[key] for buffer, key in zip(buffers, keys, strict=True)]

    home, key, options = buffers[0], keys[0], {}
    if destination == "in place":
        options["inplace"] = True
    elif destination == "target":
        home, key = Buffer(shape, dtype, layout), ...
        buffers.append(home)
    elif margin:
        key = (*(slice(n) for n in shape), *[0] * (first.ndim - len(shape)), ...)
    if destination in ("target", "overlapping target"):
        options["target"] = home.view()[key]

    if not failing and destination != "new" and not np.can_cast(dtype, home.mirror.dtype, "same_kind"):
        expected, failing = TypeError, True
    if failing:
        with pytest.raises(expected) as caught:
            call(*operands, **options)
        outcome = (caught.type, str(caught.value))
    else:
        result = call(*operands, **options)
        outcome = result.to_numpy()
        expected.check(outcome, path)
        if destination == "new":
            assert result.dtype == dtype
        else:
            assert result is options.get("target", operands[0])
            home.host()[key] = outcome
    for buffer in buffers:
        assert_same_bits(buffer.matrix.to_numpy(), buffer.mirror)
    return outcome


def compare_paths(name, call, inputs, expected, layout="C", destination="new"):
    """`expected` is an `Expected`, or the type of error that the call must raise."""
    outcomes = {}
    for path in paths.every_path():
        with paths.entered(path):
            try:
                outcomes[path] = _run(path, call, inputs, expected, layout, destination)
            except BaseException as failure:
                failure.add_note(f"{name} on {path}: layout {layout}, destination {destination}")
                raise
    reference = outcomes[paths.COMPILED]
    for path, outcome in outcomes.items():
        if isinstance(reference, tuple):
            assert outcome == reference
            assert outcome[1].startswith(f"{name}: ")
        elif path in expected.same_bits:
            assert_same_bits(outcome, reference)
    return reference


def sweep(name, call, inputs, reference, destinations=DESTINATIONS):
    """All layouts and destinations give the same bits. `reference` takes the inputs, cut to each shape."""
    first = {}
    for layout, (part, _, _) in LAYOUTS.items():
        cut = [values[part] for values in inputs]
        expected = reference(*cut)
        for destination in destinations:
            outcome = compare_paths(name, call, cut, expected, layout, destination)
            if isinstance(outcome, np.ndarray):
                assert_same_bits(outcome, first.setdefault((cut[0].shape, outcome.dtype), outcome))
