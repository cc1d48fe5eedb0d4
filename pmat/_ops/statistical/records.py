"""The records of reductions and scans, which work on the lines that run along some axes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes, kernels
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch, LineWork
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import LineFunction, Scalar, Step
from pmat._ops.composing import delivered, flat_if_no_axis
from pmat._ops.declaration import INPLACE, TARGET, Data, Declaration, declared
from pmat._ops.spellings import left_to_numpy
from pmat._process.forking import no_fork
from pmat._runtime import arguments, transfer
from pmat._runtime.gate import Result, apply, as_matrix, in_place_of
from pmat._runtime.matrix import PMAT, Matrix

Axes: TypeAlias = int | Sequence[int] | None

REDUCTIONS: dict[str, Reduction] = {}
SCANS: dict[str, Scan] = {}

_ARGUMENTS = {
    "x": "x: A matrix, or host data.",
    "axis": "axis: The axis or axes to reduce. `None` means all.",
    "keepdims": "keepdims: Whether the reduced axes stay, with one element each.",
    "ddof": "ddof: What to take off the count before dividing by it.",
    "correction": "correction: The array API standard's name for `ddof`.",
    "dtype": "dtype: That of the terms and of the result, if not the usual one.",
    "include_initial": "include_initial: Whether each line begins with the result for no elements.",
    "target": TARGET,
    "inplace": INPLACE,
}
AXIS_OR_FLAT = "The axis that the lines run along. `None` makes one line of all elements, in C order."


def described(declaration: Declaration, body: Callable[..., Any], errors: str, **own: str) -> Declaration:
    """`body` as declared. Its parameters mean what they do for any statistic, but for the `own`."""
    names = [name for name in declaration.__annotations__ if name != "return"]
    return declared(
        declaration, body, [f"{n}: {own[n]}" if n in own else _ARGUMENTS[n] for n in names], errors
    )


def degrees_off(name: str, ddof: float, correction: float | None) -> float:
    if correction is not None and ddof:
        raise ValueError(f"{name}: give ddof or correction, not both")
    return ddof if correction is None else correction


def _planned_as(name: str, function: Callable[..., PMAT]) -> Callable[..., PMAT]:
    with no_fork:  # The compiler loads on first use.
        from pmat._ops.planning import planned

    function.__name__ = name
    return planned(function)


def with_casts(
    name: str, op: Callable[..., PMAT], x: Data, dtype: DTypeLike, target: PMAT | None, **options: Any
) -> PMAT:
    """`op(x, target=, **options)`, a reduction or scan, with both its terms and its result in `dtype`."""
    terms, wanted = as_matrix(name, x, target), dtypes.checked(name, dtype)
    if wanted == terms.dtype and wanted.kind in "fc":
        return op(terms, target=target, **options)
    return _casting(name, op)(terms, wanted, (*options.items(),), target=target)


@lru_cache(maxsize=64)
def _casting(name: str, op: Callable[..., PMAT]) -> Callable[..., PMAT]:
    def run(x: Data, dtype: DType, options: Any, *, target: PMAT | None) -> PMAT:
        result = op(cast(PMAT, x).astype(dtype, copy=False), target=None, **dict(options))
        return delivered(name, result.astype(dtype, copy=False), target)

    return _planned_as(name, run)


@cache
def _joining_parts(record: Reduction, join: Callable[[PMAT, PMAT], PMAT]) -> Callable[..., PMAT]:
    def run(z: Data, axis: Axes, keepdims: bool, ddof: float, *, target: PMAT | None) -> PMAT:
        parts = (record.run(x, axis, keepdims, None, ddof) for x in (cast(PMAT, z).real, cast(PMAT, z).imag))
        return delivered(record.name, join(*parts), target)

    return _planned_as(record.name, run)


@dataclass(frozen=True, eq=False, repr=False)
class Reduction(LineFunction):
    result_dtype: Callable[[DType], DType]
    of_nothing: complex | None = None
    """The result for an empty line, or None if there is none."""
    takes_ddof: bool = False
    join_parts: Callable[[PMAT, PMAT], PMAT] | None = None
    """If it takes the real and the imaginary parts of complex numbers apart, what joins their results."""
    for_bool: Mapping[str, Any] | None = None
    """The fields that differ if the source is a mask."""
    works_in_place: ClassVar[bool] = False

    def form_for(self, *operand_dtypes: DType) -> Self:
        if self.for_bool and operand_dtypes == (dtypes.BOOL,):
            return replace(self, **self.for_bool)
        return super().form_for(*operand_dtypes)

    def run(self, x: Data, axis: Axes, keepdims: bool, target: PMAT | None, ddof: float = 0.0) -> PMAT:
        if not isinstance(x, Matrix):
            x = as_matrix(self.name, x, target)
        if type(ddof) is not float:
            ddof = ddof if type(ddof) is int else arguments.as_number(self.name, ddof)
            if not isinstance(ddof, (int, numbers.Real)):
                raise TypeError(f"{self.name}: ddof must be a number, got {ddof!r}")
            ddof = float(ddof)
        if axis is not None and type(axis) is not int:
            axis = arguments.integers(self.name, "axis", axis)
        if (join := self.join_parts) and x._layout.dtype.kind == "c":
            if target is not None:  # Fused, the parts' results need no memory.
                return _joining_parts(self, join)(x, axis, keepdims, ddof, target=target)
            z = cast(PMAT, x)
            return join(*(self.run(part, axis, keepdims, None, ddof) for part in (z.real, z.imag)))
        return apply(self, (x, ddof), target, False, (axis, bool(keepdims)))

    def _axes(self, source: Layout, axis: Axes) -> Shape:
        return tuple(sorted(arguments.axes(self.name, axis, source.shape)))

    def infer(self, operands: Sequence[Any], options: tuple[Axes, bool]) -> Result:
        source, axes, keepdims = operands[0], self._axes(operands[0], options[0]), options[1]
        if self.of_nothing is None and not math.prod(source.shape[axis] for axis in axes):
            raise ValueError(f"{self.name}: shape {source.shape} has no elements along axes {axes}")
        shape = tuple(1 if a in axes else n for a, n in enumerate(source.shape) if keepdims or a not in axes)
        dtype = self.form_for(source.dtype).result_dtype(source.dtype)
        return Result(shape, dtype, source.order, (source.dtype, dtypes.FLOAT64))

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
        count, form = 1 + self.takes_ddof, self.form_for(operands[0].dtype)
        step = Step(form, (0, 1)[:count], result.operand_dtypes[:count], result.dtype)
        return kernels.Reduce(form, operands[0], axes, result.dtype, out, () if self.positional else (step,))

    def prepare(
        self, operands: Sequence[Any], options: tuple[Axes, bool], result: Result, out: Layout
    ) -> Launch:
        if not operands[0].size:
            nothing = np.array(self.form_for(operands[0].dtype).of_nothing).astype(result.dtype)
            value, fill = nothing.astype(out.dtype)[()], transfer.copier(Scalar(out.dtype), out)
            return lambda data, *_: fill(data, value)
        return out.backend.prepare(self.work(operands, options, result, out))


def reduction(
    code: str, numpy: Callable[..., Any], result_dtype: Callable[[DType], DType], **fields: Any
) -> Callable[[Declaration], Declaration]:
    """Declares an op `(x, axis=None, *, keepdims=False, target=None)`, with `dtype` or `ddof` if it asks."""

    def declare(declaration: Declaration) -> Declaration:
        name = declaration.__name__
        takes_dtype, takes_ddof = (each in declaration.__annotations__ for each in ("dtype", "ddof"))
        record = REDUCTIONS[name] = Reduction(
            name, numpy, code, result_dtype, takes_ddof=takes_ddof, **fields
        )

        def body(
            x: Data, axis: Axes = None, *, keepdims: bool = False, target: Any = None, **others: Any
        ) -> PMAT:
            dtype, ddof = others.pop("dtype", None) if takes_dtype else None, 0.0
            if takes_ddof:
                ddof = degrees_off(name, others.pop("ddof", ddof), others.pop("correction", None))
            if others:
                own = {"ddof": ddof} if takes_ddof else {"dtype": dtype}
                return left_to_numpy(name, others, x, axis, keepdims=keepdims, out=target, **own)
            if dtype is not None:
                return with_casts(name, body, x, dtype, target, axis=axis, keepdims=keepdims)
            if not takes_ddof and isinstance(x, Matrix) and (axis is None or type(axis) is int):
                return apply(record, (x, 0.0), target, False, (axis, bool(keepdims)))  # Quicker in a trace.
            return record.run(x, axis, keepdims, target, ddof)

        errors = "An axis is out of range" + (", or has no elements. " if record.of_nothing is None else ". ")
        return described(declaration, body, errors)

    return declare


@dataclass(frozen=True, eq=False, repr=False)
class Scan(LineFunction):
    result_dtype: Callable[[DType], DType]
    definition: Callable[[DType], tuple[Step, ...]] | None = None
    """From the result's dtype to the op in terms of primitives, if it is a composite."""
    works_in_place: ClassVar[bool] = True

    def infer(self, operands: Sequence[Any], options: int) -> Result:
        (source,) = operands
        dtype = self.form_for(source.dtype).result_dtype(source.dtype)
        return Result(source.shape, dtype, source.order, (source.dtype,))

    def work(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> LineWork:
        steps = self.definition(result.dtype) if self.definition else ()
        return kernels.Scan(
            self.form_for(operands[0].dtype), operands[0], (options,), result.dtype, out, steps
        )

    def prepare(self, operands: Sequence[Any], options: int, result: Result, out: Layout) -> Launch:
        return out.backend.prepare(self.work(operands, options, result, out))

    def accumulate(
        self,
        x: Data,
        axis: int | None = None,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
        inplace: bool = False,
        **others: Any,
    ) -> PMAT:
        """A running scan, as NumPy has them: without an axis it goes through all elements."""
        target = in_place_of(self.name, x, target) if inplace else target
        terms = as_matrix(self.name, x, target)
        if others:
            return left_to_numpy(self.name, others, x, axis, dtype=dtype, out=target)
        terms, axis = flat_if_no_axis(self.name, terms if terms._layout.shape else terms[None], axis)
        if dtype is None:
            return apply(self, (terms,), target, False, axis)
        return with_casts(self.name, self.accumulate, terms, dtype, target, axis=axis)


def scan(
    code: str, numpy: Callable[..., Any], result_dtype: Callable[[DType], DType], **fields: Any
) -> Callable[[Declaration], Declaration]:
    """Declares an op `(x, axis, *, target=None, inplace=False)` that keeps the shape, or one that takes the
    arguments of `Scan.accumulate`.
    """

    def declare(declaration: Declaration) -> Declaration:
        name = declaration.__name__
        record = SCANS[name] = Scan(name, numpy, code, result_dtype, **fields)

        def body(x: PMAT, axis: int, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
            return apply(record, (x,), target, inplace, arguments.axis(name, axis, x._layout.shape))

        errors = "The axis is out of range. "
        if "dtype" in declaration.__annotations__:
            return described(
                declaration, lambda *a, **k: record.accumulate(*a, **k), errors, axis=AXIS_OR_FLAT
            )
        return described(
            declaration, body, errors, x="The matrix.", axis="The axis that the lines run along."
        )

    return declare
