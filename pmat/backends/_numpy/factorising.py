"""Factorisations on the host: NumPy's LAPACK, and for small matrices the kernels that a GPU runs too."""

from __future__ import annotations

import contextvars
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pmat._ir.dtypes import HostArray, quietly
from pmat._ir.kernels import Factorisation, Launch
from pmat._ir.layout import Shape
from pmat.backends import _blocked, _factorising
from pmat.backends._numpy import internals
from pmat.backends._numpy.launching import launcher
from pmat.backends._render import template

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

# The others have vectors whose signs are arbitrary. Those stay LAPACK's, which programs may expect.
_COMPILED = ("solve", "substitute", "cholesky", "det", "qr")
_LARGEST_COMPILED = 16
_STEPS_IN_BATCH = 1 << 14
_LARGEST_TRIANGLE = 32
_WORKSPACE_WORDS = 1 << 16  # Of each thread, in cpu/common.h.
_MOST_SUBSTITUTED_SIDES = 8  # With more right-hand sides, BLAS is the quicker.

_STRICT = contextvars.Context()
_STRICT.run(np.seterr, all="ignore", invalid="raise")  # By that flag the ufuncs report a failure.


def cost(work: Factorisation) -> float:
    """Even one small matrix is compiled for, since its bits are to be a GPU's."""
    is_ours = work.method in _COMPILED and max(work.inputs[0].shape[1:]) <= _LARGEST_COMPILED
    if work.method == "substitute" and work.inputs[1].shape[2] <= _MOST_SUBSTITUTED_SIDES:
        is_ours = _factorising.room_words(work) <= _WORKSPACE_WORDS
    return math.inf if is_ours or work.is_reproducible or work.method == "root" else -1


def compiled(toolchain: Toolchain, work: Factorisation) -> Launch:
    if _blocked.takes(work):
        return _blocked.Plan(work).launch
    steps = _factorising.room_words(work) * work.inputs[0].shape[2]
    table = [max(_STEPS_IN_BATCH // steps, 1), len(work.operands), *_factorising.plan_words(work)]
    kernel = toolchain.kernel("cpu/factorise.h", template("pm::factorise", _factorising.algorithm(work)))
    return launcher(toolchain, kernel, _factorising.tasks(work) * steps, table, work.operands)


class _Job(NamedTuple):
    """A factorisation but for its sizes. A general script passes those to the launch, and plans nothing."""

    method: str
    rcond: float
    needs_finite: bool
    inputs: int
    is_full: bool


def by_lapack(work: Factorisation) -> Launch:
    """By NumPy's ufunc for the job if it has one, and else by its public functions."""
    job = _Job(work.method, work.rcond, work.needs_finite, len(work.inputs), _is_full(work))
    shapes = tuple(each.shape for each in work.operands)
    (name, axes), ufuncs = _ufunc_for(work), internals.lapack_ufuncs()
    ufunc = getattr(ufuncs, name, None)
    if ufunc and work.method == "lstsq":
        ufunc = partial(_least_squares, ufunc, work.rcond)
    if ufunc and work.method == "qr":
        ufunc = (reflect := getattr(ufuncs, "qr_r_raw", None)) and partial(_qr, reflect, ufunc)
    if not ufunc:
        return partial(quietly, _by_functions, job, shapes)
    places = (1, 3, 2, 4) if name.startswith("svd_") else range(1, len(shapes))  # U comes first.
    forms = tuple((*shapes[0], *shapes[at][3 - n :]) for at, n in zip(places, axes, strict=True))
    return partial(quietly, _by_ufunc, job, shapes, ufunc, places, forms)


def _ufunc_for(work: Factorisation) -> tuple[str, tuple[int, ...]]:
    """Its name, and how many axes each of its operands has for one matrix."""
    rows, columns = work.inputs[0].shape[1:]
    return {
        ("solve", 1): ("solve", (2, 2, 2)) if work.inputs[1:] else ("inv", (2, 2)),
        ("cholesky", 1): ("cholesky_lo", (2, 2)),
        ("det", 1): ("det", (2, 0)),
        ("det", 2): ("slogdet", (2, 0, 0)),
        ("qr", 2): ("qr_complete" if _is_full(work) and rows > columns else "qr_reduced", (2, 2, 2)),
        ("eigh", 1): ("eigvalsh_lo", (2, 1)),
        ("eigh", 2): ("eigh_lo", (2, 1, 2)),
        ("eig", 1): ("eigvals", (2, 1)),
        ("eig", 2): ("eig", (2, 1, 2)),
        ("svd", 1): ("svd", (2, 1)),
        ("svd", 3): ("svd_f" if _is_full(work) else "svd_s", (2, 2, 1, 2)),
        ("lstsq", 4): ("lstsq", (2, 2, 2, 1, 0, 1)),
    }.get((work.method, len(work.results)), ("", ()))


def _qr(reflect: np.ufunc, form_basis: np.ufunc, a: HostArray, r: HostArray, q: HostArray) -> None:
    factors = reflect(reflectors := a.copy())
    form_basis(reflectors, factors, q)
    r[...] = np.triu(reflectors[:, : r.shape[1]])


def _least_squares(ufunc: np.ufunc, rcond: float, *stacks: HostArray) -> None:
    a, b, x, residuals, rank, s = stacks
    ufunc(a, b, rcond, out=(x, residuals if residuals.size else None, rank, s))
    if residuals.size and rank[0] < a.shape[2]:
        residuals[...] = _residuals(a[0], b[0], x[0])


def _residuals(a: HostArray, b: HostArray, x: HostArray) -> Any:
    """LAPACK gives none below full rank."""
    return np.sum(np.abs(b - a @ x) ** 2, 0)


def _by_ufunc(
    job: _Job,
    shapes: Sequence[Shape],
    ufunc: Callable[..., Any],
    places: Sequence[int],
    forms: Sequence[Shape],
    *data: HostArray,
) -> None:
    """It leaves to the public functions any stack with a matrix that may have failed."""
    if not job.needs_finite or np.count_nonzero(np.isfinite(data[1])) == data[1].size:
        try:
            result = _STRICT.copy().run(ufunc, *map(np.ndarray.reshape, map(data.__getitem__, places), forms))
        except FloatingPointError:
            pass
        else:
            if job.method != "cholesky" or not np.count_nonzero(np.isnan(result[:, -1, -1])):
                return data[0].fill(0)
    return _by_functions(job, shapes, *data)


def _by_functions(job: _Job, shapes: Sequence[Shape], *data: HostArray) -> None:
    (_root if job.method == "root" else _by_halves)(job, *map(np.ndarray.reshape, data, shapes))


def _by_halves(job: _Job, failures: HostArray, *stacks: HostArray) -> None:
    inputs, results = stacks[: job.inputs], stacks[job.inputs :]
    is_refused = job.needs_finite and not _is_finite(stacks[0], job.method == "eigh")
    try:
        if is_refused:
            raise np.linalg.LinAlgError
        for out, values in zip(results, _results(job, results, *inputs), strict=False):
            out[...] = values.reshape(out.shape)
    except np.linalg.LinAlgError:  # It does not say where, so each half is tried by itself.
        failures[...] = 1 + is_refused
        half = len(failures) // 2
        for part in (slice(half), slice(half, None)) if half else ():
            _by_halves(job, failures[part], *(stack[part] for stack in stacks))
    else:  # OpenBLAS takes a NaN for a positive pivot.
        failures[...] = job.method == "cholesky" and np.isnan(stacks[1][:, -1, -1])


def _root(job: _Job, failures: HostArray, a: HostArray, root: HostArray, rest: HostArray) -> None:
    """`pm::Root`, to the same bits."""
    rest[...], matrices, diagonal = a, np.arange(len(a)), rest.diagonal(0, 1, 2)
    allowed = diagonal.max(1, initial=0) * job.rcond
    for row in root.swapaxes(0, 1):
        best = diagonal.argmax(1)
        pivot = np.where(diagonal[matrices, best] > 0, diagonal[matrices, best], 0)[:, None]
        ratios = np.where(pivot, np.clip(rest[matrices, best] / pivot, -1, 1), 0)
        rest -= ratios[..., None] * ratios[:, None] * pivot[..., None]
        row[...] = ratios * np.sqrt(pivot)
    failures[...] = ~(np.abs(rest).max((1, 2)) <= allowed)


def _is_finite(a: HostArray, reads_lower: bool) -> bool:
    return bool(np.isfinite(np.tril(a) if reads_lower else a).all())


def _is_full(work: Factorisation) -> bool:
    side = max(work.inputs[0].shape[1:])
    return any(basis.shape[1:] == (side, side) for basis in work.results[1:])


def _results(job: _Job, outs: Sequence[HostArray], a: HostArray, b: Any = None) -> Sequence[Any]:
    wants_all = len(outs) > 1
    match job.method:
        case "solve":
            return [np.linalg.inv(a) if b is None else np.linalg.solve(a, b)]
        case "substitute":
            return [_substitute(a if a.shape[1] <= _LARGEST_TRIANGLE else _forwards(a), b.copy())]
        case "cholesky":
            return [np.linalg.cholesky(a)]
        case "det":
            return np.linalg.slogdet(a) if wants_all else [np.linalg.det(a)]
        case "qr" if wants_all:
            return np.linalg.qr(a, "complete" if job.is_full else "reduced")[::-1]
        case "qr":
            return [np.linalg.qr(a, "r")]
        case "eigh":
            return np.linalg.eigh(a) if wants_all else [np.linalg.eigvalsh(a)]
        case "eig":
            return np.linalg.eig(a) if wants_all else [np.linalg.eigvals(a)]
        case "svd" if wants_all:
            u, s, vh = np.linalg.svd(a, job.is_full)
            return s, u, vh
        case "svd":
            return [np.linalg.svdvals(a)]
    x, residuals, rank, s = np.linalg.lstsq(a[0], b[0], job.rcond)
    if not residuals.size and outs[1].size:
        residuals = _residuals(a[0], b[0], x)
    return x, residuals, rank, s


def _forwards(a: HostArray) -> HostArray:
    """BLAS cannot step backwards."""
    return a if min(a.strides) >= 0 else a.copy()


def _substitute(a: HostArray, x: HostArray) -> HostArray:
    """In place. NumPy has no triangular solve, but by halves nearly all of one is products."""
    half = a.shape[1] // 2
    if a.shape[1] <= _LARGEST_TRIANGLE:
        x[...] = np.linalg.solve(np.triu(a), x)  # It finds nothing to eliminate.
    else:
        x[:, :half] -= a[:, :half, half:] @ _substitute(a[:, half:, half:], x[:, half:])
        _substitute(a[:, :half, :half], x[:, :half])
    return x
