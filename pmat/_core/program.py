"""What a backend is asked to run: programs of elementwise steps, and work along lines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

from pmat._core.dtypes import INT64, DType
from pmat._core.layout import Layout, Shape, dense_strides


@dataclass(frozen=True)
class Scalar:
    """An operand that reaches the kernel by value, so that its value never causes a compile."""

    dtype: DType
    weak: type[int] | type[float] | None = None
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


@dataclass(frozen=True, eq=False)
class Function:
    """One computation, in the two forms that backends run."""

    name: str
    numpy: Callable[..., Any]
    code: str
    """C++: an expression in `{0}`, `{1}`..., or a reducer's type in `{source}`, `{result}` and `{index}`."""
    transcendental: bool
    """Whether it rests on pmat's own `exp` or `log`, whose bits the NumPy form only comes close to."""


@dataclass(frozen=True, eq=False)
class LineFunction(Function):
    """A reduction or a scan. A line is the set of elements that differ only along the chosen axes."""

    positional: bool
    """Whether the result depends on where in the line an element stands."""


CAST = Function("cast", lambda x: x, "{0}", transcendental=False)
"""A step casts its arguments, so this one has nothing left to do."""


class Step(NamedTuple):
    function: Function
    arguments: tuple[int, ...]
    """Indices into the program's values: its inputs, then the results of earlier steps."""
    argument_dtypes: tuple[DType, ...]
    dtype: DType


class Program(NamedTuple):
    """Elementwise steps whose last value is cast to `dtype`. Without steps it is a copy or a cast."""

    inputs: tuple[DType, ...]
    steps: tuple[Step, ...]
    dtype: DType
    result: int = -1
    """The value for the target, if not the last."""
    extras: tuple[tuple[int, DType], ...] = ()
    """More values to store, with their dtypes. The arrays that take them follow the inputs as operands."""
