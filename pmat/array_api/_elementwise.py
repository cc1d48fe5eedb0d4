"""The one elementwise function whose special cases are not NumPy's."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pmat._ops.declaration import Data
from pmat._ops.elementwise.records import RECORDS
from pmat._runtime.matrix import PMAT


def _numpy_floor_divide(a: Any, b: Any) -> Any:
    return np.where(np.isinf(a) | np.isinf(b), a / b, a // b) if a.dtype.kind == "f" else a // b


_FLOOR_DIVIDE = replace(
    RECORDS["floor_divide"],
    numpy=_numpy_floor_divide,
    code="pm::isinf({0}) || pm::isinf({1}) ? {0} / {1} : pm::floor_divide({0}, {1})",
)


def floor_divide(x: Data, other: Data, *, target: PMAT | None = None) -> PMAT:
    """`x // other`, but `x / other` where either is infinite.

    Args:
        x: A matrix, host data or a number.
        other: The same. The two broadcast.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The shapes do not broadcast. The target has another shape or backend, or is read-only.
        TypeError: An operand is complex. The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.array_api.floor_divide([np.inf, -1.0, 7.0], [2.0, np.inf, 2.0]).tolist()
        [inf, -0.0, 3.0]
    """
    return _FLOOR_DIVIDE(x, other, target=target)
