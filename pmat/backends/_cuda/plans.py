"""Plans for the GPU kernels that index their arrays directly: crops, correlation and draws."""

from pmat._ir import headers
from pmat._ir.kernels import Correlation, Draw, Launch, Translation
from pmat.backends import _geometry, _render
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._geometry import Axis, ceil_div
from pmat.backends._render import template, type_name

_THREADS, _ELEMENTS_EACH = 256, 4
_DRAW_THREADS, _DRAW_VISITS_EACH = 128, 2


def translate(device: Device, work: Translation) -> Launch:
    crop, source, out = work.crop, work.source, work.out
    batch, images_are_fastest = out.shape[1], out.order == "C"
    pixels = max(source.shape[0], out.shape[0])
    axes = map(Axis, (pixels, batch), zip(out.strides, source.strides, strict=True))
    index = kernel.index_type(pixels * batch, axes)
    image = [crop.target_width * crop.channels, crop.target_width]
    words = [crop.source_width, crop.target_width, crop.channels, crop.pad, out.size]
    words += kernel.extents([batch, *image] if images_are_fastest else [*image, batch], index)
    words += [*out.strides, *source.strides, *(each.strides[0] for each in work.offsets)]

    parameters = [Parameter("pm::Translation", fixed=words), *map(kernel.parameter, work.operands)]
    call = template("pm::translate", type_name(source.dtype), type_name(out.dtype), index, images_are_fastest)
    entry = Entry(call, parameters, _THREADS, ceil_div(out.size, _THREADS * _ELEMENTS_EACH))
    return kernel.launchers(device, "gpu/translate.cuh", [entry])[0]


def correlate(device: Device, work: Correlation) -> Launch:
    arrays, shape = work.operands, work.out.shape
    bundles = [shape[work.fast_axis], ceil_div(shape[1 - work.fast_axis], _ELEMENTS_EACH)]
    # A coordinate goes past the image's edge by less than the size of the weights.
    spans = [(high - low) // each.dtype.itemsize for each in arrays for low, high in [each.byte_bounds()]]
    index = _render.index_type(max(work.out.size + work.weights.size, *spans))
    parameters = [
        Parameter("pm::Correlation", fixed=_render.correlation_words(work, work.fast_axis)),
        Parameter("pm::Extents<2>", fixed=kernel.extents(bundles, index)),
        *map(kernel.parameter, arrays),
    ]
    call = template("pm::correlate", *_render.correlation_types(work), index, _ELEMENTS_EACH)
    entry = Entry(call, parameters, _THREADS, ceil_div(bundles[0] * bundles[1], _THREADS))
    return kernel.launchers(device, "gpu/correlate.cuh", [entry])[0]


def draw(device: Device, work: Draw) -> Launch:
    runs, in_block = _geometry.runs_of(work), headers.integer("ops/philox.h", "words_in_block")
    axes = [*runs.along, *runs.others]
    # A run may begin at any word of a block.
    blocks_in_run = ceil_div(runs.length + in_block - 1, in_block)
    visits = runs.in_layer * blocks_in_run * runs.layers
    index = kernel.index_type(visits * in_block, axes)
    words = [visits, runs.length, *kernel.extents([runs.in_layer, blocks_in_run, runs.layers], index)]
    words += kernel.extents((axis.extent for axis in axes), index)
    words += [axis.strides[slot] for slot in range(1 + len(work.parameters)) for axis in axes]

    walk = Parameter(template("pm::DrawWalk", len(axes), 1 + len(work.parameters)), fixed=words)
    parameters = [walk, *map(kernel.parameter, work.operands[: -len(work.parameters)])]
    parameters += map(Parameter, _render.draw_parameters(work), map(_render.word_format, work.parameters))
    call = template("pm::draw", *_render.draw_types(work), index)
    blocks = ceil_div(visits, _DRAW_THREADS * _DRAW_VISITS_EACH)
    entry = Entry(call, parameters, _DRAW_THREADS, blocks)
    return kernel.launchers(device, "gpu/draw.cuh", [entry], work.functions)[0]
