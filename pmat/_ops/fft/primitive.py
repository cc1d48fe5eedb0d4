"""The one primitive of all Fourier transforms, and the passes of it that a transform takes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.formulas import unless_formulas
from pmat._ir.kernels import Fourier, Transform
from pmat._ir.layout import Layout
from pmat._ops.composing import delivered, destination
from pmat._process import reproducibility
from pmat._runtime import copying
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT, Matrix, view

_MOST_AXES = 3


def _result_dtype(source: DType, transform: Transform) -> DType:
    """As in NumPy, integers of any width give double precision."""
    spectrum = np.result_type(source, 1j)
    return dtypes.real_form(spectrum) if transform.gives_real else spectrum


class _Pass(NamedOp):
    """Its options are a transform that the kernel takes."""

    works_in_place = True

    def infer(self, operands: Sequence[Any], options: Transform) -> Result:
        if reproducibility.is_on():
            raise reproducibility.refusal("transforms come from NumPy and cuFFT", self.name)
        (source,) = operands
        dtype = _result_dtype(source.dtype, options)
        return Result(options.shapes(source.shape)[1], dtype, source.order, (source.dtype,))

    def prepare(self, operands: Sequence[Any], options: Transform, result: Result, out: Layout) -> Fourier:
        return Fourier(options, operands[0], out)


def transformed(name: str, x: PMAT, transform: Transform, target: PMAT | None) -> PMAT:
    """Any transform: its axes may be many or none, and may repeat."""
    *earlier, last = _passes(transform)
    for each in earlier:
        x = _run(name, x, each, None)
    if isinstance(target, Matrix) and target.dtype != _result_dtype(x.dtype, last):
        return delivered(name, _run(name, x, last, None), target)
    return _run(name, x, last, target)


@unless_formulas
@lru_cache(maxsize=256)
def _passes(transform: Transform) -> tuple[Transform, ...]:
    axes, lengths = transform.axes, transform.lengths
    if transform.gives_real and len(axes) > 1:
        # The real axis comes last. Alone, it needs no symmetry of the spectrum along the others.
        others = transform._replace(axes=axes[1:], lengths=lengths[1:], is_real=False)
        return *_passes(others), transform._replace(axes=axes[:1], lengths=lengths[:1])
    count = min(len(axes), _MOST_AXES)
    while len(set(axes[:count])) < count:
        count -= 1
    if count == len(axes):
        return (transform,)
    others = transform._replace(axes=axes[count:], lengths=lengths[count:], is_real=False)
    return transform._replace(axes=axes[:count], lengths=lengths[:count]), *_passes(others)


def _run(name: str, x: PMAT, transform: Transform, target: PMAT | None) -> PMAT:
    layout = x._layout
    wanted, shape = transform.shapes(layout.shape)
    if wanted != layout.shape:
        x = view(x, layout.viewed(tuple(map(min, wanted, layout.shape)), layout.strides))
    if layout.size and max(transform.lengths, default=1) > 1:
        return apply(_Pass(name), (x,), target, False, _without_single_points(transform))

    # Nothing is to be summed: the result is all padding, or else the source itself.
    result = destination(name, x, shape, target, layout.order, _result_dtype(layout.dtype, transform))
    return copying.assign(name, result, (x.real if transform.gives_real else x) if layout.size else 0)


def _without_single_points(transform: Transform) -> Transform:
    if 1 not in transform.lengths:
        return transform
    kept = [pair for pair in zip(transform.axes, transform.lengths, strict=True) if pair[1] > 1]
    axes, lengths = zip(*kept, strict=True)
    return transform._replace(
        axes=axes, lengths=lengths, is_real=transform.is_real and transform.lengths[0] > 1
    )
