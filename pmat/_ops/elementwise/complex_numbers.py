"""The parts of complex numbers. All of these take real numbers too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pmat._ir import dtypes
from pmat._ir.derivatives import CONSTANT
from pmat._ir.dtypes import DType, Promotable
from pmat._ir.program import ALIKE
from pmat._ops.declaration import Data
from pmat._ops.elementwise.records import Elementwise, elementwise, like
from pmat._ops.spellings import implements
from pmat._runtime import arguments, tracing
from pmat._runtime.gate import as_matrix
from pmat._runtime.matrix import PMAT


@implements(np.real)
def real(x: Data) -> PMAT:
    """The real parts.

    Args:
        x: A matrix, host data or a number.

    Returns:
        A view, which is `x` itself if that is real.

    Raises:
        TypeError: The data is not numbers.

    Example:
        >>> pmat.real([1 + 2j]).tolist()
        [1.0]
    """
    return as_matrix("real", x).real


@implements(np.imag)
def imag(x: Data) -> PMAT:
    """The imaginary parts.

    Args:
        x: A matrix, host data or a number.

    Returns:
        A view, or new zeros if `x` is real.

    Raises:
        TypeError: The data is not numbers.

    Example:
        >>> pmat.imag([1 + 2j]).tolist()
        [2.0]
    """
    return as_matrix("imag", x).imag


def _real_floats(types: Sequence[Promotable]) -> tuple[DType, ...]:
    dtype = dtypes.floating(dtypes.common(types))
    return dtype, dtypes.real_form(dtype)


_RADIANS = Elementwise(
    "angle",
    np.angle,
    "pm::atan2(pm::imag({0}), pm::real({0}))",
    _real_floats,
    header="math/inverse_trigonometric.h",
    transcendental=True,
    cost=4,
    derivative=CONSTANT,
    for_complex=ALIKE,
)
_DEGREES = replace(_RADIANS, numpy=lambda z: np.angle(z, deg=True), code=f"{_RADIANS.code} * {180 / np.pi!r}")


@implements(np.angle)
def angle(x: Data, deg: bool = False, *, target: PMAT | None = None) -> PMAT:
    """The angle from the positive real axis, from -pi to pi: `atan2(x.imag, x.real)`.

    Args:
        x: A matrix, host data or a number.
        deg: Whether to give degrees instead of radians.
        target: A matrix of the result's shape to write into. It may overlap `x`.

    Returns:
        The target, or else a new matrix of floats.

    Raises:
        ValueError: The target has another shape or backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.angle([1, 1j, -1], deg=True).tolist()
        [0.0, 90.0, 180.0]
    """
    return (_DEGREES if deg else _RADIANS)(x, target=target)


_of_imaginary_part = partial(elementwise, rule=like(np.isnan), for_complex=ALIKE)


@implements(np.isreal)
@_of_imaginary_part("pm::imag({0}) == 0", numpy=np.isreal)
def isreal(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether the imaginary part of each element is 0.

    Example:
        >>> pmat.isreal([1, 1j]).tolist()
        [True, False]
    """


@implements(np.iscomplex)
@_of_imaginary_part("pm::imag({0}) != 0", numpy=np.iscomplex)
def iscomplex(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
    """Whether the imaginary part of each element is not 0.

    Example:
        >>> pmat.iscomplex([1, 1j]).tolist()
        [False, True]
    """


@implements(np.real_if_close)
def real_if_close(x: Data, tol: float = 100) -> PMAT:
    """The real parts if all imaginary parts are near 0, and else `x`. It waits for the GPU to know which.

    Args:
        x: A matrix, host data or a number.
        tol: The size that they must stay below. Above 1, it counts in the dtype's epsilons.

    Returns:
        A view.

    Raises:
        TypeError: `tol` is not a real number, or `x` is complex and inside a fused function.

    Example:
        >>> pmat.real_if_close([1 + 1e-15j]).tolist()
        [1.0]
    """
    z, limit = as_matrix("real_if_close", x), arguments.coefficient("real_if_close", "tol", tol)
    if z.dtype.kind != "c":
        return z
    tracing.refuse_reading("real_if_close")
    return z.real if (z.imag.abs() < (limit * np.finfo(z.dtype).eps if limit > 1 else limit)).all() else z
