"""The convolution of two vectors, summed directly."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmat._compile.fuse import composite
from pmat._ir import dtypes
from pmat._ir.derivatives import Derivative
from pmat._ir.kernels import Convolution
from pmat._ir.layout import Layout
from pmat._ops.composing import conjugated, delivered
from pmat._ops.linalg.labelled import Term, contract
from pmat._ops.manipulation import views
from pmat._ops.planning import Given, planned
from pmat._ops.spellings import Target, implements
from pmat._runtime import arguments
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT

_FEWEST_RESULTS = 256  # The kernels are parallel only over results.


class _Convolution(NamedOp):
    """Its options are the places that it keeps of the full result."""

    @property
    def derivative(self) -> Derivative:
        @composite
        def of(g: PMAT, other: PMAT, count: int, kept: range) -> PMAT:
            first = len(other) - 1 - kept.start
            return _part(
                self.name, g.astype(other.dtype, copy=False), other[::-1], range(first, first + count)
            )

        return (
            lambda g, b, layouts, options: of(g, b, layouts[0].size, options),
            lambda g, a, layouts, options: of(g, a, layouts[1].size, options),
        )

    def infer(self, operands: Sequence[Any], options: range) -> Result:
        dtype = operands[0].dtype
        return Result((len(options),), dtype, "C", (dtype, dtype))

    def prepare(self, operands: Sequence[Any], options: range, result: Result, out: Layout) -> Convolution:
        return Convolution(operands[0], operands[1], options.start, out)


def _vectors(name: str, *operands: PMAT) -> list[PMAT]:
    if any(x.ndim > 1 or not x.size for x in operands):
        shapes = " and ".join(str(x.shape) for x in operands)
        raise ValueError(f"{name}: needs vectors that are not empty, got shapes {shapes}")
    dtype = dtypes.common([x.dtype for x in operands])
    return [x.reshape(-1).astype(dtype, copy=False) for x in operands]


def _convolved(name: str, x: PMAT, y: PMAT, mode: Any, leans_right: bool = False) -> PMAT:
    m, n = sorted((len(x), len(y)))
    middle = (m - 1 + leans_right) // 2
    modes = {"full": range(n + m - 1), "same": range(middle, middle + n), "valid": range(m - 1, n)}
    return _part(name, x, y, modes[arguments.choice(name, "mode", mode, modes)])


def _part(name: str, x: PMAT, y: PMAT, kept: range) -> PMAT:
    source, weights = (x, y) if len(x) >= len(y) else (y, x)
    n, m = len(source), len(weights)
    if kept == range(m - 1, n) and len(kept) < _FEWEST_RESULTS < m:
        windows = views.sliding_window_view(source, m)
        factors = windows, views.broadcast_to(_dense(weights[::-1]), windows.shape)
        return contract(name, [Term(each, "ik") for each in factors], "i", None)
    return apply(_Convolution(name), (_dense(source), weights), None, False, kept)


def _dense(x: PMAT) -> PMAT:
    return x if x._layout.is_dense() else x.copy()


@implements(np.convolve)
@planned
def convolve(x: Given, other: Given, mode: str = "full", *, target: Target = None) -> PMAT:
    """The convolution of two vectors: element k is the sum of `x[j] * other[k - j]`.

    Args:
        x: A vector, host data or a number.
        other: The same.
        mode: `"full"` for every overlap, `"valid"` for the complete ones, or `"same"` for as many from the
            middle as the longer vector has elements.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: An operand is empty or no vector, or the mode is unknown. The target has another shape or
            backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.convolve([1, 2, 3], [1, 10]).tolist()
        [1, 12, 23, 30]
    """
    x, other = _vectors("convolve", x, other)
    return delivered("convolve", _convolved("convolve", x, other, mode), target)


@implements(np.correlate)
@planned
def correlate(x: Given, other: Given, mode: str = "valid", *, target: Target = None) -> PMAT:
    """For each shift k, the sum of `x[j + k] * conj(other[j])`. The method of this name is for images.

    Args:
        x: A vector, host data or a number.
        other: The same.
        mode: Which shifts to keep, as for `convolve`.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: An operand is empty or no vector, or the mode is unknown. The target has another shape or
            backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.correlate([1, 2, 3], [1, 10]).tolist()
        [21, 32]
    """
    x, other = _vectors("correlate", x, other)
    result = _convolved("correlate", x, conjugated(other)[::-1], mode, leans_right=len(x) < len(other))
    return delivered("correlate", result, target)
