"""Ops on images: translated crops of a batch, and the correlation of one image with a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import FLOAT64, INT64
from pmat._ir.kernels import Correlation, Crop, Translation
from pmat._ir.layout import Layout
from pmat._ir.program import Scalar
from pmat._ops.composing import destination
from pmat._ops.declaration import Data
from pmat._runtime import arguments
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices
from pmat._runtime.matrix import PMAT

_NAME = "generate_translations"


def _translated_back(g: PMAT, b: PMAT, c: PMAT, options: Crop) -> PMAT:
    back = Crop(options.target_width, options.source_width, options.channels)
    far = options.source_width + options.target_width
    offsets = [-options.pad - back.pad - x.astype(FLOAT64).clip(-far, far).astype(INT64) for x in (b, c)]
    return apply(_Translation(_NAME), (g, *offsets, 0), None, False, back)


class _Translation(NamedOp):
    derivative = (_translated_back,)

    def infer(self, operands: Sequence[Any], options: Crop) -> Result:
        source, *offsets, fill = operands
        batch = source.shape[1]
        for role, layout in zip(("off_x", "off_y"), offsets, strict=True):
            if layout.shape not in ((1, batch), (batch,)):
                raise ValueError(
                    f"{_NAME}: {role} must have shape {(1, batch)} or {(batch,)}, not {layout.shape}"
                )
            if layout.dtype.kind in "bc":
                raise TypeError(f"{_NAME}: {role} must hold integers or floats, not {layout.dtype}")
        if not isinstance(fill, Scalar):
            raise TypeError(f"{_NAME}: fill must be a number, not an array of shape {fill.shape}")
        shape = (options.target_width**2 * options.channels, batch)
        return Result(
            shape, source.dtype, source.order, (source.dtype, *(o.dtype for o in offsets), source.dtype)
        )

    def prepare(self, operands: Sequence[Any], options: Crop, result: Result, out: Layout) -> Translation:
        rows, columns = (layout.viewed(layout.shape[-1:], layout.strides[-1:]) for layout in operands[1:3])
        return Translation(options, operands[0], (rows, columns), out)


def generate_translations(
    x: PMAT,
    source_w: int,
    target_w: int,
    off_x: Data,
    off_y: Data,
    target: PMAT | None = None,
    *,
    fill: float = 0,
) -> PMAT:
    """Cut a square from each image of a batch, at an offset from its centre.

    Args:
        x: One image in each column. Pixel (r, c) of channel ch is row `(r * source_w + c) * channels + ch`.
        source_w: The images' side.
        target_w: The squares' side.
        off_x: For each image, the offset in rows, of shape (batch,) or (1, batch). Floats are truncated.
        off_y: The same in columns.
        target: A matrix of the result's shape to write into. It may overlap the operands.
        fill: The value of pixels outside the image.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: A width is not positive, or a shape does not fit. The target has another shape or backend,
            or is read-only.
        TypeError: The offsets are bool, or `fill` is no number.

    Example:
        >>> image = pmat.arange(16).reshape(16, 1)
        >>> image.generate_translations(4, 2, [0], [1]).ravel().tolist()
        [6.0, 7.0, 10.0, 11.0]
    """
    source_width = arguments.integer(_NAME, "source_w", source_w)
    target_width = arguments.integer(_NAME, "target_w", target_w)
    if source_width < 1 or target_width < 1:
        raise ValueError(f"{_NAME}: widths must be positive, got source_w={source_w} and target_w={target_w}")
    if x.ndim != 2 or x.shape[0] % source_width**2:
        raise ValueError(
            f"{_NAME}: shape {x.shape} is not ({source_width} * {source_width} * channels, batch)"
        )
    crop = Crop(source_width, target_width, channels=x.shape[0] // source_width**2)
    operands = *as_matrices(_NAME, (x, off_x, off_y)), arguments.as_number(_NAME, fill)
    return apply(_Translation(_NAME), operands, target, False, crop)


def _of_weights(g: PMAT, a: PMAT, layouts: Sequence[Layout]) -> PMAT:
    shape = layouts[1].shape
    result = destination("correlate", g, shape, None)
    for index in np.ndindex(shape):
        shifts = [place - extent // 2 for place, extent in zip(index, shape, strict=True)]
        here, there = (
            tuple(slice(s, None) if s >= 0 else slice(s) for s in each)
            for each in ([-s for s in shifts], shifts)
        )
        (g[here] * a[there]).sum(target=result[index])
    return result


class _Correlate(NamedOp):
    derivative = (lambda g, b: correlate(g, b[::-1, ::-1]), _of_weights)

    def infer(self, operands: Sequence[Any], options: None) -> Result:
        source, weights = operands
        if len(source.shape) != 2 or len(weights.shape) != 2:
            raise ValueError(
                f"correlate: the matrix and the kernel need 2 dimensions, but have shapes {source.shape} and "
                f"{weights.shape}"
            )
        if not all(extent % 2 for extent in weights.shape):
            raise ValueError(
                f"correlate: the kernel needs odd extents to have a centre, but has shape {weights.shape}"
            )
        dtypes.refuse_complex("correlate", dtype := dtypes.common([source.dtype, weights.dtype]))
        return Result(source.shape, dtype, source.order, (dtype, dtype))

    def prepare(self, operands: Sequence[Any], options: None, result: Result, out: Layout) -> Correlation:
        return Correlation(operands[0], operands[1], result.dtype, out)


def correlate(x: Data, kernel: Data, *, target: PMAT | None = None) -> PMAT:
    """At each element, the sum of `kernel` times the neighbourhood centred there, with zeros outside.

    Args:
        x: A matrix of rank 2.
        kernel: Weights of rank 2, with odd extents. They are not flipped, as they would be in a convolution.
        target: A matrix of the result's shape to write into. It may overlap the operands.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: A rank is not 2, or an extent of the kernel is even. The target has another shape or
            backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> PMAT([[1, 2, 3]]).correlate([[1, 0, -1]]).tolist()
        [[-2, -2, 2]]
    """
    return apply(_Correlate("correlate"), as_matrices("correlate", (x, kernel), target), target)
