"""From a caller's numbers and arrays to a kernel's parameters, with the checks of their values."""

import math
import numbers
import reprlib
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Operand, Scalar
from pmat._ir.task import Task
from pmat._ops.random.source import Source
from pmat._ops.readback import Finder, only_element, read_count
from pmat._process import journal
from pmat._runtime import foreign, gate, tracing, transfer, watching
from pmat._runtime.matrix import PMAT, Matrix, wrap
from pmat.backends._interface import Backend

_T = TypeVar("_T")

NUMBERS = (float, int, numbers.Real, np.bool)


class Bounds(NamedTuple):
    """What a parameter must be: finite in the float `dtype`, and from `least` to `most`."""

    role: str
    dtype: DType
    least: float = -math.inf
    most: float = math.inf
    narrow: DType | None = None
    """A narrower dtype that it must also be finite in."""

    def rounded(self, name: str, value: Any) -> Any:
        """`value` is a number, or a matrix of rank 0."""
        if isinstance(value, PMAT):
            value = tracing.untraced(value.item)
        for dtype in filter(None, (self.narrow, self.dtype)):
            try:
                rounded = dtypes.quietly(dtype.type, value)
            except OverflowError:
                rounded = math.inf
            if not math.isfinite(rounded):
                raise ValueError(f"{name}: {self.role} must be finite in {dtype}, got {value}")
        if not self.least <= float(value) <= self.most:
            rule = "not be negative" if self.most == math.inf else f"be from {self.least:g} to {self.most:g}"
            raise ValueError(f"{name}: {self.role} must {rule}, got {value}")
        return rounded

    def verify(self, name: str, x: PMAT) -> None:
        for extreme in (x.min(), x.max()) if x.size else ():
            if not read_count(name, extreme, self._safety):
                self.rounded(name, extreme)

    @property
    def safe(self) -> tuple[float, float]:
        """A range that needs no closer look, in any dtype."""
        return max(self.least, -3e38), min(self.most, 3e38)

    def _safety(self, layout: Layout) -> Finder:
        (least, most), find = self.safe, only_element(layout)
        return lambda data: bool(least <= find(data) <= most)


@lru_cache(maxsize=256)
def _rounding(name: str, bounds: Bounds) -> Callable[[Any], Any]:
    """`bounds.rounded`, but quick for the usual numbers."""
    (least, most), convert = bounds.safe, dtypes.scalar_converter(name, float, bounds.dtype)
    return lambda x: convert(x) if type(x) in (float, int) and least <= x <= most else bounds.rounded(name, x)


def real_matrix(name: str, role: str, value: Any) -> PMAT:
    """`value` where it lies."""
    if not isinstance(value, str | bytes) and foreign.is_array_like(value):
        x = foreign.wrapped(name, value, dtypes.FLOAT64)
        if x.dtype.kind in "biuf":
            return x
    given = f"dtype {value.dtype}" if getattr(value, "shape", ()) else reprlib.repr(value)
    raise TypeError(f"{name}: {role} must be a number or a matrix, and real, got {given}")


def has_axes(value: object) -> bool:
    return isinstance(value, list | tuple | range) or bool(getattr(value, "shape", ()))


def has_a_backend(value: object) -> bool:
    """Whether it says where to draw. Host data can go anywhere, and so can a single number."""
    if isinstance(value, Matrix):
        return bool(value._layout.shape)
    return hasattr(value, "__cuda_array_interface__")


def placed(name: str, backend: Backend, x: PMAT, given: object) -> PMAT:
    """`x`, which was made from `given`, on `backend`."""
    if x._layout.backend is backend:
        return x
    if has_a_backend(given):
        gate.check_one_backend(name, [x._layout, dense(backend, x.dtype, ())])
    return transfer.copied(name, x, backend=backend)


def is_number(x: object) -> bool:
    """A matrix of rank 0 counts as one, unless a fused call has yet to compute it."""
    return not (isinstance(x, PMAT) and (x.ndim or _is_awaited(x)))


def checked(source: Source, value: Any, bounds: Bounds) -> Any:
    """A NumPy scalar, or a matrix on the source's backend. Host data is checked before it is uploaded."""
    x: Any = value if isinstance(value, NUMBERS) else real_matrix(source.name, bounds.role, value)
    if is_number(x):
        return journal.computed(_rounding(source.name, bounds), x)
    check(Bounds.verify, (bounds, source.name), x)
    return placed(source.name, source.backend, x, value)


def _is_awaited(x: object) -> bool:
    return isinstance(x, Matrix) and tracing.is_awaited(x._handle, x._layout)


def early(function: Callable[..., _T], *arguments: Any) -> _T:
    """Run it at once if its arguments have their values, so that even in a fused call it can fail in time."""
    return (
        function(*arguments) if any(map(_is_awaited, arguments)) else tracing.untraced(function, *arguments)
    )


def check(verify: Callable[..., None], options: tuple[Hashable, ...], *operands: Any) -> None:
    """Call `verify(*options, *operands)`, which may read values, as soon as the operands have theirs."""
    if not any(map(_is_awaited, operands)):
        tracing.untraced(verify, *options, *operands)
        return
    kinds = [each._layout if isinstance(each, Matrix) else Scalar(each.dtype) for each in operands]
    data = [each._storage if isinstance(each, Matrix) else each for each in operands]
    awaited = next(filter(_is_awaited, operands))
    tracing.submit(_checking(verify, options, awaited._layout, *kinds), awaited._storage, *data)


@lru_cache(maxsize=256)
def _checking(
    verify: Callable[..., None], options: tuple[Hashable, ...], out: Layout, *kinds: Operand
) -> Task:
    """Its target is an operand, so that a fused call runs it between that one's writer and its readers."""

    def launch(_: Any, *data: Any) -> None:
        pairs = zip(data, kinds, strict=True)
        values = (wrap(each, kind) if isinstance(kind, Layout) else each for each, kind in pairs)
        watching.unwatched(verify, *options, *values)

    return Task("check parameters", out, kinds, lambda: launch, is_check=True)
