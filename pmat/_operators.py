"""Python's operators, each in terms of a named op."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pmat._core import foreign
from pmat._core.matrix import Matrix
from pmat._ops import binary, comparisons, linalg, unary
from pmat._ops.elementwise import Data

if TYPE_CHECKING:
    from pmat._facade import PMAT


def _forward(op: Callable[..., PMAT]) -> Callable[[Any, Data], PMAT]:
    return lambda x, other: op(x, other) if foreign.is_array_like(other) else NotImplemented


def _reflected(op: Callable[..., PMAT]) -> Callable[[Any, Data], PMAT]:
    return lambda x, other: op(other, x) if foreign.is_array_like(other) else NotImplemented


def _in_place(op: Callable[..., PMAT]) -> Callable[[Any, Data], PMAT]:
    return lambda x, other: op(x, other, target=x) if foreign.is_array_like(other) else NotImplemented


class Operators(Matrix):
    __slots__ = ()

    __neg__ = unary.negative
    __abs__ = unary.abs
    __invert__ = unary.invert

    __add__ = _forward(binary.add)
    __radd__ = _reflected(binary.add)
    __iadd__ = _in_place(binary.add)
    __sub__ = _forward(binary.subtract)
    __rsub__ = _reflected(binary.subtract)
    __isub__ = _in_place(binary.subtract)
    __mul__ = _forward(binary.mult)
    __rmul__ = _reflected(binary.mult)
    __imul__ = _in_place(binary.mult)
    __truediv__ = _forward(binary.divide)
    __rtruediv__ = _reflected(binary.divide)
    __itruediv__ = _in_place(binary.divide)
    __floordiv__ = _forward(binary.floor_divide)
    __rfloordiv__ = _reflected(binary.floor_divide)
    __ifloordiv__ = _in_place(binary.floor_divide)
    __mod__ = _forward(binary.remainder)
    __rmod__ = _reflected(binary.remainder)
    __imod__ = _in_place(binary.remainder)
    __pow__ = _forward(binary.pow)
    __rpow__ = _reflected(binary.pow)
    __ipow__ = _in_place(binary.pow)
    __matmul__ = _forward(linalg.dot)
    __rmatmul__ = _reflected(linalg.dot)
    __imatmul__ = _in_place(linalg.dot)
    __and__ = _forward(binary.bitwise_and)
    __rand__ = _reflected(binary.bitwise_and)
    __iand__ = _in_place(binary.bitwise_and)
    __or__ = _forward(binary.bitwise_or)
    __ror__ = _reflected(binary.bitwise_or)
    __ior__ = _in_place(binary.bitwise_or)
    __xor__ = _forward(binary.bitwise_xor)
    __rxor__ = _reflected(binary.bitwise_xor)
    __ixor__ = _in_place(binary.bitwise_xor)

    __eq__ = _forward(comparisons.equal)  # type: ignore[assignment]
    __ne__ = _forward(comparisons.not_equal)  # type: ignore[assignment]
    __lt__ = _forward(comparisons.less)
    __le__ = _forward(comparisons.less_equal)
    __gt__ = _forward(comparisons.greater)
    __ge__ = _forward(comparisons.greater_equal)
