"""Programs of elementwise steps and reductions, and the part of an op's record that a backend reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from pmat._ir import dtypes
from pmat._ir.bounds import Bound
from pmat._ir.derivatives import Derivative
from pmat._ir.dtypes import INT64, DType
from pmat._ir.layout import Layout, Shape, dense_strides


@dataclass(frozen=True)
class Scalar:
    """An operand that reaches the kernel by value, so that its value never causes a compile."""

    dtype: DType
    weak: type[int] | type[float] | type[complex] | None = None
    """Set for a Python number, which takes the dtype of the matrices beside it."""
    shape: ClassVar[Shape] = ()


@dataclass(frozen=True)
class Positions:
    """An operand without memory, whose elements are their own offsets. Its argument is 0."""

    shape: Shape
    strides: Shape | None = None
    """By default those of C order."""
    dtype: ClassVar[DType] = INT64

    def broadcast_strides(self, shape: Shape) -> Shape:
        return (0,) * (len(shape) - len(self.shape)) + (self.strides or dense_strides(self.shape, "C"))


Operand: TypeAlias = Layout | Scalar | Positions


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """One computation, in the two forms that backends run."""

    name: str
    numpy: Callable[..., Any]
    code: str
    """C++: an expression in `{0}`, `{1}`..., or a reducer's type in `{source}`, `{result}` and `{index}`."""
    _: KW_ONLY
    header: str = "math/arithmetic.h"
    """What defines the names in `code`. A kernel includes no more than it needs, and so compiles sooner."""
    transcendental: bool = False
    """Whether it rests on pmat's own `exp` or `log`, whose bits the NumPy form only comes close to."""
    cost: int = 1
    """If it is slow, how many sums take about as long, as a power of two. Threads then help out sooner."""
    usual: Mapping[str, str] | None = None
    """From dtypes' characters to its quicker form in cpu/usual.h, for those that have one."""
    derivative: Derivative | None = None
    """As pmat/_ir/derivatives.py describes. Without one, a gradient that reaches it is a `TypeError`."""
    jumps: Callable[..., Any] | None = None
    """For `PMAT_CHECK`: where, on arguments from `low` to `high`, it is not monotonic on each side of 0."""
    least_size: Callable[..., Any] | None = None
    """For `PMAT_CHECK`: from the arguments to a size whose ULP counts, if the result's own is smaller."""
    for_complex: Mapping[str, Any] | None = None
    """The fields that differ if an operand is complex. Without this, such an operand is a `TypeError`."""

    @cache  # noqa: B019 (Records live as long as the process, and plans are found by their identity.)
    def renamed(self, name: str) -> Any:
        """The same computation for a function of another name, which its errors then begin with."""
        return replace(self, name=name)

    def form_for(self, *operand_dtypes: DType) -> Self:
        """The record that computes on these dtypes."""
        if self.for_complex is None:
            dtypes.refuse_complex(self.name, *operand_dtypes)
        if self.for_complex and any(dtype.kind == "c" for dtype in operand_dtypes):
            return replace(self, **self.for_complex)
        return self


ALIKE: Mapping[str, Any] = {}
"""The `for_complex` of a record that serves complex numbers as it stands."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LineFunction(Function):
    """A reduction or a scan. A line is the set of elements that differ only along the chosen axes.

    The NumPy form takes an array, the axes, and for a reduction `ddof`. It keeps the reduced axes.
    """

    positional: bool = False
    """Whether the result depends on where in the line an element stands."""
    has_pivot: bool = False
    """Whether a kernel goes over each block twice."""
    has_run_kernel: bool = False
    """Whether the CPU has a kernel for contiguous floats that is quick on even short lines."""
    error: Bound | None = None
    """How far the result may stray, before the result is rounded. None if it is exact."""
    drift: Bound | None = None
    """How far the result moves when each value moves by its term. None if it rises with every value."""

    def rounds(self, dtype: DType) -> bool:
        """Whether a result of this dtype depends on the order, as `rounds` says of the C++ reducer."""
        return self.error is not None and dtype.kind in "fc"


CAST = Function("cast", lambda x: x, "{0}")
"""A step casts its arguments, so this one has nothing left to do."""

REAL, IMAG = Function("real", np.real, "{0}.re"), Function("imag", np.imag, "{0}.im")


class Step(NamedTuple):
    function: Function
    arguments: tuple[int, ...]
    """Indices into the values: the inputs, then earlier steps' results. A reduction's second is ddof."""
    argument_dtypes: tuple[DType, ...]
    dtype: DType

    @property
    def reduces(self) -> bool:
        return isinstance(self.function, LineFunction)


class Program(NamedTuple):
    """Elementwise steps whose last value is cast to `dtype`. Without steps it is a copy or a cast."""

    inputs: tuple[DType, ...]
    steps: tuple[Step, ...]
    dtype: DType
    result: int = -1
    """The value for the target, if not the last."""
    extras: tuple[tuple[int, DType], ...] = ()
    """More values to store, with their dtypes. The arrays that take them follow the inputs as operands."""


def evaluate(steps: Sequence[Step], inputs: Sequence[Any], shape: Shape = (), axes: Shape = ()) -> list[Any]:
    """The inputs, then each step's value by its NumPy form. `shape` and `axes` are for reductions."""
    values = list(inputs)
    for step in steps:
        pairs = zip(step.arguments, step.argument_dtypes, strict=True)
        arguments: list[Any] = [dtypes.cast(values[index], dtype) for index, dtype in pairs]
        if step.reduces:
            source, ddof, *_ = *arguments, 0.0
            arguments = [np.broadcast_to(source, shape), axes, ddof]
        values.append(dtypes.cast(step.function.numpy(*arguments), step.dtype))
    return values
