"""Masks: how many elements they keep, which those are, and writing where they are true."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from pmat._ir.dtypes import BOOL, INT64, DType, HostArray
from pmat._ir.kernels import Compact, Launch
from pmat._ir.layout import Layout, Shape, dense
from pmat._ir.program import ALIKE
from pmat._native import extension
from pmat._ops.composing import destination
from pmat._ops.elementwise import selection
from pmat._ops.elementwise.records import Elementwise
from pmat._ops.readback import Finder, finder, read_count
from pmat._ops.statistical.records import Reduction
from pmat._runtime import transfer
from pmat._runtime.gate import NamedOp, Result, apply, do_nothing
from pmat._runtime.matrix import PMAT
from pmat._runtime.shortcuts import shortcut

_FEWEST_FOR_A_KERNEL = 1 << 18  # NumPy counts as fast as one thread does, and starts sooner.


def _numpy_count(x: HostArray, axes: Shape, ddof: float) -> Any:
    if len(axes) == x.ndim:  # Without axes NumPy takes a much faster way.
        return np.array(np.count_nonzero(x), ndmin=x.ndim)
    return np.count_nonzero(x, axes, keepdims=True)


COUNT = Reduction(
    "count_nonzero",
    _numpy_count,
    "pm::CountNonzero<{source}>",
    lambda _: INT64,
    0,
    header="ops/counts.h",
    for_complex=ALIKE,
)


class _Compact(NamedOp):
    """It takes a mask and, unless positions are wanted, a vector. Its options are the result's layout."""

    def derivative(self, g: PMAT, a: PMAT) -> PMAT:
        unpack(self.name, spread := destination(self.name, g, a.shape, None).fill(0), a, g)
        return spread

    def infer(self, operands: Sequence[Any], options: Layout) -> Result:
        return Result(options.shape, options.dtype, "C", tuple(each.dtype for each in operands))

    def prepare(self, operands: Sequence[Any], options: Layout, result: Result, out: Layout) -> Compact:
        return Compact(operands[0], operands[1] if operands[1:] else None, out)


class _Unpack(NamedOp):
    """Its operands are a mask and the packed vector."""

    def derivative(self, g: PMAT, a: PMAT, layouts: Sequence[Layout]) -> PMAT:
        used = destination(self.name, g, layouts[1].shape, None).fill(0)
        return apply(_Compact(self.name), (a, g), used, False, used._layout)

    def derivative_of_target(self, options: None) -> Callable[..., None]:
        return lambda own, a: overlay(self.name, own, a, 0)

    def infer(self, operands: Sequence[Any], options: None) -> Result:
        mask, packed = operands
        return Result(mask.shape, packed.dtype, "C", (BOOL, packed.dtype))

    def prepare(
        self, operands: Sequence[Any], options: None, result: Result, out: Layout
    ) -> Compact | Launch:
        mask, packed = operands
        return Compact(mask, out, packed, unpacks=True) if packed.size else do_nothing


def vector(name: str, x: PMAT, dtype: DType) -> PMAT:
    """The elements in C order as a dense vector. It is a copy only if it must be."""
    if x._layout.dtype != dtype or not x._layout.is_dense("C"):
        x = transfer.copied(name, x, dtype=dtype, order="C")
    return x if x.ndim == 1 else x.reshape(-1)


def count(name: str, mask: PMAT, known: int | None = None) -> int:
    """How many elements a mask keeps. Unless that is known, it is read back."""
    return read_count(name, mask, _counter) if known is None else known


def _counter(mask: Layout) -> Finder:
    if mask.backend.device_id is not None or mask.size >= _FEWEST_FOR_A_KERNEL:
        return finder(COUNT, INT64, mask)
    return extension.count_nonzero if extension else lambda data: int(np.count_nonzero(data))


def kept(name: str, mask: PMAT, source: PMAT | None = None, known: int | None = None) -> PMAT:
    """The elements of `source` where `mask` is not 0, or else their positions. Both count in C order."""
    if mask._layout.strides != (1,) or mask._layout.dtype != BOOL:
        mask = vector(name, mask, BOOL)
    operands = (mask,) if source is None else (mask, source if source.ndim == 1 else source.reshape(-1))
    dtype = INT64 if source is None else source._layout.dtype
    result = dense(mask._layout.backend, dtype, (count(name, mask, known),))
    return apply(_Compact(name), operands, None, False, result)


@shortcut
def unpack(name: str, x: PMAT, mask: PMAT, values: PMAT) -> None:
    """Assign to the vector `x` where `mask` is true. There are enough values, and may be more."""
    apply(_Unpack(name), (vector(name, mask, BOOL), vector(name, values, x.dtype)), x, False)


@shortcut
def unravelled(flat: PMAT, shape: Shape) -> list[PMAT]:
    """Positions in C order, which lie within `shape`, as an index for each axis."""
    coordinates = []
    for extent in shape[:0:-1]:
        rest = flat // extent
        coordinates.append(rest.mult(-extent).add(flat, inplace=True))
        flat = rest
    return [flat, *reversed(coordinates)]


def indices(name: str, mask: PMAT, known: int | None = None) -> tuple[PMAT, ...]:
    """Where `mask` is not 0, as an index for each axis."""
    if not mask.ndim:
        raise ValueError(f"{name}: a matrix of shape () has no axis to give indices for; pass its reshape(1)")
    return tuple(unravelled(kept(name, mask, known=known), mask.shape))


@cache
def _overlay(name: str) -> Elementwise:
    """`where`, in the dtype of its last operand."""
    return replace(selection.where, name=name, rule=lambda types: (BOOL, *[np.dtype(types[2])] * 3))


def overlay(name: str, x: PMAT, mask: PMAT, value: Any) -> None:
    """Where `mask` is true, set `x` to `value`. Both broadcast to its shape. It waits for nothing."""
    apply(_overlay(name), (mask, value, x), x, False)
