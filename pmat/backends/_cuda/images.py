"""The plans for translated crops and for correlation."""

from __future__ import annotations

from pmat._ir.kernels import Correlation, Crop, Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Scalar
from pmat.backends import _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._geometry import Axis, pieces
from pmat.backends._render import template, type_name

_THREADS, _ELEMENTS_EACH = 256, 4


def translate(
    device: Device, crop: Crop, source: Layout, offsets: tuple[Layout, Layout], out: Layout
) -> Launch:
    batch, images_are_fastest = out.shape[1], out.order == "C"
    pixels = max(source.shape[0], out.shape[0])
    axes = [
        Axis(extent, (out.strides[axis], source.strides[axis])) for axis, extent in enumerate((pixels, batch))
    ]
    index = kernel.index_type(pixels * batch, axes)
    image = [crop.target_width * crop.channels, crop.target_width]
    words = [crop.source_width, crop.target_width, crop.channels, crop.pad, out.size]
    words += kernel.extents([batch, *image] if images_are_fastest else [*image, batch], index)
    words += [*out.strides, *source.strides, *(each.strides[0] for each in offsets)]

    parameters = [
        Parameter("pm::Translation", fixed=words),
        *(Parameter(f"pm::Stored<{type_name(each.dtype)}>*", "Q") for each in (out, source, *offsets)),
        Parameter(f"pm::Word<{type_name(source.dtype)}>", _render.word_format(Scalar(source.dtype))),
    ]
    call = template("pm::translate", type_name(source.dtype), type_name(out.dtype), index, images_are_fastest)
    entry = Entry(call, parameters, _THREADS, pieces(out.size, _THREADS * _ELEMENTS_EACH))
    return kernel.launchers(device, "gpu/translate.cuh", [entry])[0]


def correlate(device: Device, work: Correlation) -> Launch:
    arrays, shape = (work.out, work.source, work.weights), work.out.shape
    bundles = [shape[work.fast_axis], pieces(shape[1 - work.fast_axis], _ELEMENTS_EACH)]
    # A coordinate goes past the image's edge by less than the size of the weights.
    spans = [(high - low) // each.dtype.itemsize for each in arrays for low, high in [each.byte_bounds()]]
    index = _render.index_type(max(work.out.size + work.weights.size, *spans))
    parameters = [
        Parameter("pm::Correlation", fixed=_render.correlation_words(work, work.fast_axis)),
        Parameter("pm::Extents<2>", fixed=kernel.extents(bundles, index)),
        *(Parameter(f"pm::Stored<{type_name(each.dtype)}>*", "Q") for each in arrays),
    ]
    call = template("pm::correlate", *_render.correlation_types(work), index, _ELEMENTS_EACH)
    entry = Entry(call, parameters, _THREADS, pieces(bundles[0] * bundles[1], _THREADS))
    return kernel.launchers(device, "gpu/correlate.cuh", [entry])[0]
