"""The record of a distribution, and the place in a stream from which one call draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from pmat._autodiff import custom
from pmat._autodiff.overrides import stop_gradient
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.kernels import Draw
from pmat._ir.layout import Layout, Shape, broadcast_shape, dense
from pmat._ir.program import Function, Operand
from pmat._ops import creation
from pmat._ops.composing import common_shape
from pmat._ops.elementwise.records import Elementwise, all_in_common
from pmat._ops.random import stream
from pmat._ops.random.numpy_variates import Key
from pmat._ops.random.stream import Derivation
from pmat._process import journal
from pmat._runtime import gate, tracing, watching
from pmat._runtime.gate import Result
from pmat._runtime.matrix import PMAT, allocate
from pmat.backends._interface import Backend


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Function):
    """Its operands are the key's two words, the position, and its parameters. Its code takes the dtype."""

    _: KW_ONLY
    header: str = "ops/distributions.h"
    cpu_header: str = "cpu/draw.h"
    matrix_dtype: DType | None = None
    """What it reads matrices as, if not the dtype of the draws."""
    is_long: bool = False
    """Whether the NumPy form takes so many steps that a kernel pays at any size."""
    standard: Callable[..., tuple[Any, ...]] | None = None
    """From its parameters to a location, a scale, and the parameters of the draw that they move."""
    works_in_place: ClassVar[bool] = True

    def infer(self, operands: Sequence[Operand], options: tuple[Shape, DType]) -> Result:
        return Result(*options, "C", tuple(operand.dtype for operand in operands))

    def prepare(self, operands: Sequence[Operand], options: Any, result: Result, out: Layout) -> Draw:
        matrix_dtype = self.matrix_dtype or result.dtype
        return Draw(self, result.dtype, operands, matrix_dtype, out, self.is_long, self.cpu_header)


_SHIFTED_AND_SCALED = Elementwise(
    "draw",
    lambda draw, *_: draw,
    "{0}",
    all_in_common,
    derivative=(None, lambda d: d, lambda: 1, lambda b: b),
)
"""The values of a draw, with the derivatives of `location + scale * standard`."""


def _scalars(derive: Derivation | None, key: Key, position: int) -> tuple[Any, ...]:
    first, last = derive(key, position) if derive else (np.uint64(position), ())
    return (*key, first, *last)


@dataclass(slots=True)
class Source:
    """One call of a generator's method."""

    name: str
    backend: Backend
    state: HostArray
    shape: Shape | None
    target: PMAT | None
    fills: list[Any] | None
    """For a call that will be replayed, how to find each kernel's scalars from another key and position."""
    key: Key = ()
    first: int = 0
    count: int = 0

    def take(self, count: int) -> None:
        """Spend all the call's positions. A shortcut gives them back only if its kernel fails."""
        low, high, first = stream.reserve(self.name, self.state, count)
        self.key, self.first, self.count = (low, high), int(first), count

    def dtypes(
        self, dtype: DTypeLike | None, kinds: str, default: DType | None = None
    ) -> tuple[DType, DType]:
        """The dtype to draw in, and the one to store in. The target's is both if it is of one of `kinds`."""
        target = self.target
        if dtype is None and target is not None and target.dtype.kind in kinds:
            return target.dtype, target.dtype
        drawn = creation.dtype_or_default(self.name, default if dtype is None else dtype)
        if drawn.kind not in kinds:
            wanted = {"f": "float32 or float64", "biu": "an integer or bool"}.get(kinds, "a real number")
            raise TypeError(f"{self.name}: dtype must be {wanted}, not {drawn}")
        return drawn, drawn if target is None else target.dtype

    def shape_for(self, *parameters: Shape, before: int = 0, after: int = 0) -> Shape:
        """That of the draws, which the parameters must broadcast to. The result may have axes around it."""
        if (shape := self.shape) is None:
            if self.target is None:
                return common_shape(self.name, (), *parameters)
            shape = self.target.shape[before : max(self.target.ndim - after, 0)]
        for each in filter(None, parameters):
            if broadcast_shape([each, shape]) != shape:
                raise ValueError(f"{self.name}: parameters of shape {each} do not broadcast to shape {shape}")
        return shape

    def empty(self, shape: Shape, dtype: DType) -> PMAT:
        return allocate(self.name, dense(self.backend, dtype, shape))

    def destination(self, shape: Shape, dtype: DType) -> PMAT:
        """The target, if it can take such a result, or else a new matrix."""
        if self.target is None:
            return self.empty(shape, dtype)
        gate.check_destination(self.name, dense(self.backend, dtype, shape), self.target)
        return self.target

    def fill(
        self,
        out: PMAT,
        dtype: DType,
        distribution: Distribution,
        *parameters: Any,
        derive: Derivation | None = None,
    ) -> PMAT:
        """`parameters` are NumPy scalars or matrices, in the order of the C++ struct's fields.

        Whatever else depends on the key or the position must come from `derive`, which a replay calls again.
        """
        scalars = _scalars(derive, self.key, self.first)
        operands = (*scalars[:3], *parameters, *scalars[3:])
        gate.apply(distribution.renamed(self.name), operands, out, False, (out._layout.shape, dtype))
        if noted := journal.current():
            noted.drew(self.state, stream.repeater(self.name, self.count, derive))
        if self.fills is not None and out.size:
            end = len(tracing.recording().scalars)
            start = end - sum(not isinstance(each, PMAT) for each in operands)
            places = (start, start + 1, start + 2, *range(end - len(scalars[3:]), end))
            self.fills.append((places, partial(_scalars, derive)))
        return out

    def draw(self, distribution: Distribution, dtype: DType, *parameters: Any) -> PMAT:
        """The call's result, where each element is a draw from its own position and its own parameters."""
        out = self.destination(self.shape_for(*[each.shape for each in parameters]), dtype)
        self.take(out.size)
        if not (distribution.standard and watching.live and custom.following(parameters)):
            return self.fill(out, dtype, distribution, *parameters)
        location, scale, *standard = distribution.standard(*parameters)
        number = (distribution.matrix_dtype or dtype).type
        draws = [
            self.fill(self.empty(out.shape, out.dtype), dtype, distribution, *each)
            for each in (stop_gradient(parameters), [number(x) if type(x) is int else x for x in standard])
        ]
        return _SHIFTED_AND_SCALED(*draws, location, scale, target=out)
