"""The records of reductions and scans, which work on the lines that run along some axes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from pmat._core import arguments, dtypes, transfer
from pmat._core.dispatch import Result, apply, as_matrix
from pmat._core.dtypes import DType
from pmat._core.layout import Layout, Shape
from pmat._core.matrix import Matrix
from pmat._core.program import LineFunction, Scalar
from pmat._ops.elementwise import Data
from pmat.backends._interface import Launch, LineWork

if TYPE_CHECKING:
    from pmat._facade import PMAT

Axes: TypeAlias = int | Sequence[int] | None

REDUCTIONS: dict[str, Reduction] = {}
SCANS: dict[str, Scan] = {}


def sum_dtype(dtype: DType) -> DType:
    return {"f": dtype, "u": dtypes.UINT64}.get(dtype.kind, dtypes.INT64)


def mean_dtype(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else dtypes.FLOAT64


@dataclass(frozen=True, eq=False)
class Reduction(LineFunction):
    result_dtype: Callable[[DType], DType]
    of_nothing: float | None
    """The result for an empty line, or None if there is none."""
    works_in_place: ClassVar[bool] = False

    def run(self, x: Data, axis: Axes, keepdims: bool, target: PMAT | None, ddof: float = 0.0) -> PMAT:
        if not isinstance(x, Matrix):
            x = as_matrix(self.name, x, target)
        if type(ddof) is not float:
            if type(ddof) is not int and not isinstance(ddof, numbers.Real):
                raise TypeError(f"{self.name}: ddof must be a number, got {ddof!r}")
            ddof = float(ddof)
        if axis is not None and type(axis) is not int:
            axis = arguments.integers(self.name, "axis", axis)
        return apply(self, (x, ddof), target, False, (axis, bool(keepdims)))

    def _axes(self, source: Layout, axis: Axes) -> Shape:
        return tuple(sorted(arguments.axes(self.name, axis, source.shape)))

    def infer(self, operands: Sequence[Any], options: tuple[Axes, bool]) -> Result:
        source, axes, keepdims = operands[0], self._axes(operands[0], options[0]), options[1]
        if self.of_nothing is None and not math.prod(source.shape[axis] for axis in axes):
            raise ValueError(f"{self.name}: shape {source.shape} has no elements along axes {axes}")
        shape = tuple(1 if a in axes else n for a, n in enumerate(source.shape) if keepdims or a not in axes)
        return Result(shape, self.result_dtype(source.dtype), source.order, (source.dtype, dtypes.FLOAT64))

    def work(
        self, operands: Sequence[Any], options: tuple[Axes, bool], result: Result, out: Layout
    ) -> LineWork:
        axes, keepdims = self._axes(operands[0], options[0]), options[1]
        if not keepdims:
            shape, strides = list(out.shape), list(out.strides)
            for axis in axes:
                shape.insert(axis, 1)
                strides.insert(axis, 0)
            out = out.viewed(tuple(shape), tuple(strides))
        return LineWork(self, operands[0], axes, result.dtype, out)

    def prepare(
        self, operands: Sequence[Any], options: tuple[Axes, bool], result: Result, out: Layout
    ) -> Launch:
        if not operands[0].size:
            fill, value = transfer.copier(Scalar(out.dtype), out), out.dtype.type(self.of_nothing)
            return lambda data, *_: fill(data, value)
        return out.backend.reduce(self.work(operands, options, result, out))


@dataclass(frozen=True, eq=False)
class Scan(LineFunction):
    result_dtype: Callable[[DType], DType]
    works_in_place: ClassVar[bool] = True

    def run(self, x: PMAT, axis: int, target: PMAT | None, inplace: bool) -> PMAT:
        return apply(self, (x,), target, inplace, arguments.axis(self.name, axis, x._layout.shape))

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        (source,) = operands
        return Result(source.shape, self.result_dtype(source.dtype), source.order, (source.dtype,))

    def work(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> LineWork:
        return LineWork(self, operands[0], (options,), result.dtype, out)

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Launch:
        return out.backend.scan(self.work(operands, options, result, out))


def define_reduction(
    name: str,
    numpy: Callable[..., Any],
    code: str,
    result_dtype: Callable[[DType], DType],
    *,
    of_nothing: float | None = None,
    positional: bool = False,
    transcendental: bool = False,
) -> Reduction:
    REDUCTIONS[name] = Reduction(name, numpy, code, transcendental, positional, result_dtype, of_nothing)
    return REDUCTIONS[name]


def define_scan(
    name: str,
    numpy: Callable[..., Any],
    code: str,
    result_dtype: Callable[[DType], DType],
    *,
    positional: bool = False,
    transcendental: bool = False,
) -> Scan:
    SCANS[name] = Scan(name, numpy, code, transcendental, positional, result_dtype)
    return SCANS[name]
