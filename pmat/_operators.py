"""Python's operators, each in terms of a named op."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pmat import _neighbours
from pmat._core import foreign
from pmat._core.matrix import Matrix
from pmat._ops import binary, comparisons, linalg, unary
from pmat._ops.declaration import Data

if TYPE_CHECKING:
    from pmat._facade import PMAT


_Operator = Callable[[Any, Data], "PMAT"]
_USUAL = (Matrix, int, float)


def _mixed(op: Callable[..., PMAT], ufunc: np.ufunc, left: Any, right: Any, other: object) -> Any:
    """An operator with a matrix on one side, and on the `other` something that may have its own rules."""
    if _neighbours.is_pandas(other) or _neighbours.is_dask(other):
        return ufunc(left, right)
    if foreign.is_array_like(other) and not _neighbours.takes_over(other):
        return op(left, right)
    return NotImplemented


def _forward(op: Callable[..., PMAT], ufunc: np.ufunc) -> _Operator:
    return lambda x, other: op(x, other) if isinstance(other, _USUAL) else _mixed(op, ufunc, x, other, other)


def _reflected(op: Callable[..., PMAT], ufunc: np.ufunc) -> _Operator:
    return lambda x, other: op(other, x) if isinstance(other, _USUAL) else _mixed(op, ufunc, other, x, other)


def _in_place(op: Callable[..., PMAT]) -> _Operator:
    def in_place(x: Any, other: Any) -> Any:
        if not isinstance(other, _USUAL):
            # Declining would make Python rebind the name, and leave the matrix as it was.
            if _neighbours.takes_over(other) and not _neighbours.is_pandas(other):
                kind = f"{type(other).__module__.partition('.')[0]}.{type(other).__name__}"
                raise TypeError(
                    f"{op.__name__}: cannot update a PMAT from a {kind}; compute or convert it first"
                )
            if not foreign.is_array_like(other):
                return NotImplemented
        return op(x, other, target=x)

    return in_place


class Operators(Matrix):
    __slots__ = ()

    def __pos__(self: Any) -> PMAT:
        return self.copy()  # type: ignore[no-any-return]

    def __divmod__(self: Any, other: Data) -> tuple[PMAT, PMAT]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Data) -> tuple[PMAT, PMAT]:
        return other // self, other % self

    __neg__ = unary.negative
    __abs__ = unary.abs
    __invert__ = unary.invert

    __add__ = _forward(binary.add, np.add)
    __radd__ = _reflected(binary.add, np.add)
    __iadd__ = _in_place(binary.add)
    __sub__ = _forward(binary.subtract, np.subtract)
    __rsub__ = _reflected(binary.subtract, np.subtract)
    __isub__ = _in_place(binary.subtract)
    __mul__ = _forward(binary.mult, np.multiply)
    __rmul__ = _reflected(binary.mult, np.multiply)
    __imul__ = _in_place(binary.mult)
    __truediv__ = _forward(binary.divide, np.divide)
    __rtruediv__ = _reflected(binary.divide, np.divide)
    __itruediv__ = _in_place(binary.divide)
    __floordiv__ = _forward(binary.floor_divide, np.floor_divide)
    __rfloordiv__ = _reflected(binary.floor_divide, np.floor_divide)
    __ifloordiv__ = _in_place(binary.floor_divide)
    __mod__ = _forward(binary.remainder, np.remainder)
    __rmod__ = _reflected(binary.remainder, np.remainder)
    __imod__ = _in_place(binary.remainder)
    __pow__ = _forward(binary.pow, np.power)
    __rpow__ = _reflected(binary.pow, np.power)
    __ipow__ = _in_place(binary.pow)
    __matmul__ = _forward(linalg.dot, np.matmul)
    __rmatmul__ = _reflected(linalg.dot, np.matmul)
    __imatmul__ = _in_place(linalg.dot)
    __and__ = _forward(binary.bitwise_and, np.bitwise_and)
    __rand__ = _reflected(binary.bitwise_and, np.bitwise_and)
    __iand__ = _in_place(binary.bitwise_and)
    __or__ = _forward(binary.bitwise_or, np.bitwise_or)
    __ror__ = _reflected(binary.bitwise_or, np.bitwise_or)
    __ior__ = _in_place(binary.bitwise_or)
    __xor__ = _forward(binary.bitwise_xor, np.bitwise_xor)
    __rxor__ = _reflected(binary.bitwise_xor, np.bitwise_xor)
    __ixor__ = _in_place(binary.bitwise_xor)

    __eq__ = _forward(comparisons.equal, np.equal)  # type: ignore[assignment]
    __ne__ = _forward(comparisons.not_equal, np.not_equal)  # type: ignore[assignment]
    __lt__ = _forward(comparisons.less, np.less)
    __le__ = _forward(comparisons.less_equal, np.less_equal)
    __gt__ = _forward(comparisons.greater, np.greater)
    __ge__ = _forward(comparisons.greater_equal, np.greater_equal)
