"""Python's operators, each in terms of a named op."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from pmat._interop import libraries
from pmat._ops import linalg
from pmat._ops.declaration import Data
from pmat._ops.elementwise import unary
from pmat._ops.elementwise.records import RECORDS, UFUNCS
from pmat._runtime import foreign, gate
from pmat._runtime.matrix import PMAT, Matrix
from pmat._runtime.shortcuts import shortcut

_Operator = Callable[[Any, Data], "PMAT"]
_OPS = {**UFUNCS, np.matmul: linalg.at_operator}
_USUAL = (Matrix, int, float, complex)


def _mixed(op: Callable[..., PMAT], ufunc: np.ufunc, left: Any, right: Any, other: object) -> Any:
    """An operator with a matrix on one side, and on the `other` something that may have its own rules."""
    if libraries.is_pandas(other) or libraries.is_dask(other):
        return ufunc(left, right)
    if foreign.is_array_like(other) and not libraries.takes_over(other):
        return op(left, right)
    return NotImplemented


def _operator(op: Callable[..., PMAT], method: Callable[..., Any], order: int = 0) -> Callable[..., PMAT]:
    """With an `order`, the method passes its operands on in that direction, and the op may reuse one."""

    def reuse(spare: PMAT, *given: Any) -> PMAT:
        operands = given[::order]
        fits = gate.can_hold_result(spare, RECORDS[op.__name__], operands)
        return op(*operands, target=spare if fits else None)

    fast = partial(shortcut, op_of=lambda *_: op)
    return fast(method, reuse=fast(reuse) if order and op.__name__ in RECORDS else None)


def _unary(op: Callable[..., PMAT]) -> Callable[[Any], PMAT]:
    return _operator(op, wraps(op)(lambda x: op(x)), 1)


def _forward(ufunc: np.ufunc) -> _Operator:
    op = _OPS[ufunc]

    def forward(x: Any, other: Any) -> Any:
        return op(x, other) if isinstance(other, _USUAL) else _mixed(op, ufunc, x, other, other)

    return _operator(op, forward, 1)


def _reflected(ufunc: np.ufunc) -> _Operator:
    op = _OPS[ufunc]
    # Python asks these last, so `history += x` would make a matrix of a deque in place of extending it.
    deferred = (deque, array) if ufunc in (np.add, np.multiply) else ()

    def reflected(x: Any, other: Any) -> Any:
        if isinstance(other, deferred):
            return NotImplemented
        return op(other, x) if isinstance(other, _USUAL) else _mixed(op, ufunc, other, x, other)

    return _operator(op, reflected, -1)


def _in_place(op: Callable[..., PMAT]) -> _Operator:
    def in_place(x: Any, other: Any) -> Any:
        if not isinstance(other, _USUAL):
            # Declining would make Python rebind the name, and leave the matrix as it was.
            if libraries.takes_over(other) and not libraries.is_pandas(other):
                kind = f"{type(other).__module__.partition('.')[0]}.{type(other).__name__}"
                raise TypeError(
                    f"{op.__name__}: cannot update a PMAT from a {kind}; compute or convert it first"
                )
            if not foreign.is_array_like(other):
                return NotImplemented
        return op(x, other, target=x)

    return _operator(op, in_place)


def _all_three(ufunc: np.ufunc) -> tuple[_Operator, _Operator, _Operator]:
    return _forward(ufunc), _reflected(ufunc), _in_place(_OPS[ufunc])


class Operators(Matrix):
    __slots__ = ()

    def __pos__(self: Any) -> PMAT:
        return self.copy()  # type: ignore[no-any-return]

    def __divmod__(self: Any, other: Data) -> tuple[PMAT, PMAT]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Data) -> tuple[PMAT, PMAT]:
        return other // self, other % self

    __neg__ = _unary(unary.negative)
    __abs__ = unary.abs
    __invert__ = _unary(unary.invert)

    __add__, __radd__, __iadd__ = _all_three(np.add)
    __sub__, __rsub__, __isub__ = _all_three(np.subtract)
    __mul__, __rmul__, __imul__ = _all_three(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _all_three(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _all_three(np.floor_divide)
    __mod__, __rmod__, __imod__ = _all_three(np.remainder)
    __pow__, __rpow__, __ipow__ = _all_three(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _all_three(np.matmul)
    __and__, __rand__, __iand__ = _all_three(np.bitwise_and)
    __or__, __ror__, __ior__ = _all_three(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _all_three(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _all_three(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _all_three(np.right_shift)

    __eq__, __ne__ = _forward(np.equal), _forward(np.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)
