"""The one way from a stack of matrices to a `Factorisation`, and from its failures to a `LinAlgError`."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pmat._autodiff import custom
from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.formulas import unless_formulas
from pmat._ir.kernels import Factorisation
from pmat._ir.layout import Layout, Shape, dense
from pmat._ir.task import Task
from pmat._ops.composing import common_shape
from pmat._ops.declaration import Data
from pmat._ops.manipulation import views
from pmat._ops.spellings import Target
from pmat._process import reproducibility
from pmat._runtime import gate, watching
from pmat._runtime.matrix import PMAT, allocate, submit, view
from pmat._runtime.views import reshaped
from pmat.backends._interface import DeviceBackend

RULES: dict[str, Callable[..., Sequence[PMAT]]] = {}
"""For a method, from the op's name, the operands, the results and their cotangents to the operands'."""

_BYTE = np.dtype(np.uint8)
# These are NumPy's words, which programs look for.
_FAILURES = {
    "solve": "Singular matrix",
    "substitute": "Singular matrix",
    "cholesky": "Matrix is not positive definite",
    "root": "Matrix is not symmetric and positive semidefinite",
    "eigh": "Eigenvalues did not converge",
    "eig": "Eigenvalues did not converge",
    "svd": "SVD did not converge",
    "lstsq": "SVD did not converge",
}
_BY_VENDORS = {
    **dict.fromkeys(["eigh", "eig"], "eigenvalues come from LAPACK and cuSOLVER"),
    **dict.fromkeys(["svd", "lstsq"], "singular values come from LAPACK and cuSOLVER"),
}


def as_stack(name: str, x: Data, target: Target = None, *, square: bool = False) -> PMAT:
    x = gate.as_matrix(name, x, target)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        needed = "square matrices" if square else "matrices"
        raise np.linalg.LinAlgError(
            f"{name}: needs {needed} in the last two axes, but the shape is {x.shape}"
        )
    return x


def result_dtype(*operands: PMAT | Layout) -> DType:
    return dtypes.common([dtypes.inexact(x.dtype) for x in operands])


def _forms(method: str, a: Shape, b: Shape, is_full: bool) -> list[tuple[Shape, str]]:
    """For one matrix, each result's shape and the kind of its dtype. With no kind, it is the operands'."""
    (m, n), k, sides = a, min(a), b[1]
    left, right = a if is_full else (k, k)
    forms: dict[str, list[tuple[Shape, str]]] = {
        "solve": [(b, "")],
        "substitute": [(b, "")],
        "cholesky": [(a, "")],
        "root": [(a, "f"), (a, "f")],
        "det": [((), ""), ((), "f")],
        "qr": [((left, n), ""), ((m, left), "")],
        "eigh": [((n,), "f"), (a, "")],
        "eig": [((n,), "c"), (a, "c")],
        "svd": [((k,), "f"), ((m, left), ""), ((right, n), "")],
        "lstsq": [((n, sides), ""), ((sides * (m > n),), "f"), ((), "i"), ((k,), "f")],
    }
    return forms[method]


class _Plan(NamedTuple):
    dtype: DType
    """That of the work. As in NumPy, single precision is computed in double."""
    failures: Layout
    results: list[Layout]
    kinds: list[str]
    rounded: list[DType]


@lru_cache(maxsize=256)
def _plan(name: str, method: str, count: int, is_full: bool, *operands: Layout) -> _Plan:
    gate.check_one_backend(name, operands)
    backend, dtype = operands[0].backend, result_dtype(*operands)
    wide = np.promote_types(dtype, dtypes.FLOAT64)
    stack = common_shape(name, *(x.shape[:-2] for x in operands))
    forms = _forms(method, operands[0].shape[-2:], operands[-1].shape[-2:], is_full)[:count]
    results = [dense(backend, _of_kind(kind, wide), stack + shape) for shape, kind in forms]
    kinds = [kind for _, kind in forms]
    return _Plan(wide, dense(backend, _BYTE, stack), results, kinds, [_of_kind(k, dtype) for k in kinds])


def factorise(
    name: str, method: str, *operands: PMAT, count: int = 1, is_full: bool = False, rcond: float = 0
) -> list[PMAT]:
    """The first `count` of the results that `Factorisation` lists for the method, as new matrices.

    On a GPU, a method that can fail waits for the verdict.
    """
    failures, *results = attempt(name, method, operands, count, is_full, rcond)
    if method in _FAILURES and failures._layout.size:
        submit(name, _check(name, method, failures._layout, operands[0].ndim - 2), failures)
    return results


def attempt(
    name: str, method: str, operands: Sequence[PMAT], count: int = 1, is_full: bool = False, rcond: float = 0
) -> Sequence[PMAT]:
    """Which matrices failed, and then the results."""
    if not watching.live or method not in RULES:
        return _attempt(name, method, count, is_full, rcond, *operands)
    return custom.by_rule(
        name,
        partial(_attempt, name, method, count, is_full, rcond),
        operands,
        lambda given, results, g: RULES[method](name, given, results[1:], g[1:]),
    )


def _attempt(name: str, method: str, count: int, is_full: bool, rcond: float, *operands: PMAT) -> list[PMAT]:
    if (mode := reproducibility.is_on()) and method in _BY_VENDORS:
        raise reproducibility.refusal(_BY_VENDORS[method], name)
    plan = _plan(name, method, count, is_full, *[x._layout for x in operands])
    failures, results = allocate(name, plan.failures), [allocate(name, layout) for layout in plan.results]
    stack = plan.failures.shape
    if all(x._layout.size for x in operands):
        inputs = [_along_one_axis(_cast(x, plan.dtype), stack) for x in operands]
        matrices = [failures, *inputs, *results]
        submit(name, _task(name, method, rcond, mode, count, *[x._layout for x in matrices]), *matrices)
    else:
        failures.fill(0)
        for result, kind in zip(results, plan.kinds, strict=True):
            result.fill(0)
            if not kind:  # A full basis, or a determinant.
                views.diagonal(view(result, _stacked(result._layout, len(stack))), 0, 1, 2).fill(1)
    return [failures, *map(_cast, results, plan.rounded)]


def _cast(x: PMAT, dtype: DType) -> PMAT:
    return x if x._layout.dtype == dtype else x.astype(dtype)


def _of_kind(kind: str, dtype: DType) -> DType:
    if kind == "c":
        return np.promote_types(dtype, dtypes.COMPLEX64)
    return dtypes.real_form(dtype) if kind == "f" else dtypes.INT64 if kind == "i" else dtype


def _along_one_axis(x: PMAT, stack: Shape) -> PMAT:
    if layout := _flattened(x._layout, stack):
        return x if layout is x._layout else view(x, layout)
    return views.broadcast_to(x, stack + x.shape[-2:]).reshape(-1, *x.shape[-2:])


@unless_formulas
@lru_cache(maxsize=256)
def _flattened(x: Layout, stack: Shape) -> Layout | None:
    shape = stack + x.shape[-2:]
    return reshaped(x.viewed(shape, x.broadcast_strides(shape)), (math.prod(stack), *shape[-2:]), "C")


def _stacked(result: Layout, rank: int) -> Layout:
    """Three axes, for a result whose first `rank` are those of the stack."""
    shape = (math.prod(result.shape[:rank]), *(1, 1, *result.shape[rank:])[-2:])
    return dense(result.backend, result.dtype, shape)


@lru_cache(maxsize=256)
def _task(
    name: str, method: str, rcond: float, mode: bool, count: int, failures: Layout, *operands: Layout
) -> Task:
    """The last `count` operands are the results."""
    flat = dense(failures.backend, failures.dtype, (failures.size,))
    results = [_stacked(x, len(failures.shape)) for x in operands[-count:]]
    work = Factorisation(method, flat, operands[:-count], results, rcond, is_reproducible=mode)
    return Task(name, failures, operands, lambda: work, results=count, is_reproducible=mode)


@lru_cache(maxsize=256)
def _check(name: str, method: str, layout: Layout, rank: int) -> Task:
    """`rank` is that of the stack that is to blame, which may have been broadcast."""
    backend = layout.backend if isinstance(layout.backend, DeviceBackend) else None
    none = bytes(layout.size)

    def check(data: Any) -> None:
        failures = data
        if backend:
            backend.download(data, failures := np.empty(layout.shape, _BYTE))
        if failures.tobytes() != none:
            index = np.argwhere(failures)[0].tolist()
            reason = _FAILURES[method] if failures[*index] == 1 else "Array must not contain infs or NaNs"
            place = f", at {index[-rank:]} of the stack" if rank else ""
            raise np.linalg.LinAlgError(f"{name}: {reason}{place}")

    return Task(f"check {name}", layout, (), lambda: check, is_check=True)
