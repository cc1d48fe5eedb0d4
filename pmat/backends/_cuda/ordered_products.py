"""Plans for products in reproducible mode on the GPU. Nothing that is chosen here changes a result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pmat._ir import headers
from pmat._ir.kernels import Launch, Matmul
from pmat._ir.layout import dense
from pmat.backends import _geometry
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._geometry import Axis, ceil_div
from pmat.backends._render import template, type_name

_HEADER = "gpu/ordered_matmul.cuh"
# A thread's rows and columns. Its sums and totals then take about half of its registers.
_SHARES = {"float32": (8, 8), "float64": (8, 4), "complex64": (4, 4), "complex128": (4, 2)}
_THREADS_ALONG_TILE = 16
_THINNEST_TILED = 12
_ENOUGH_TILES = 128
_ADDING_THREADS = 256


def matmul(device: Device, work: Matmul) -> Launch:
    (rows, columns, inner), (run, section), dtype = work.sizes, _geometry.product_spans(), work.out.dtype
    down, across = (_THREADS_ALONG_TILE * share for share in _SHARES[dtype.name])
    tiles = work.out.size // (rows * columns) * ceil_div(rows, down) * ceil_div(columns, across)
    by_tiles = min(rows, columns) >= _THINNEST_TILED
    span = section if by_tiles and tiles * ceil_div(inner, section) >= _ENOUGH_TILES else run
    count, scratch = ceil_div(inner, span), dense(work.out.backend, dtype, work.out.shape)

    first = work if count == 1 else replace(work, out=scratch)
    if by_tiles:
        call = template("pm::ordered_tiles", type_name(dtype), *_SHARES[dtype.name])
        threads = headers.integer(_HEADER, "tile_threads")
        axes, blocks = _geometry.stack_axes(first), tiles * count
    else:
        call = template("pm::ordered_lines", type_name(dtype))
        threads = headers.integer(_HEADER, "line_threads")
        axes, blocks = _elements(first), ceil_div(scratch.size * count, threads)
    product = Parameter("pm::Product", fixed=_geometry.product_words(first))
    operands = [*map(kernel.parameter, work.operands)]
    parameters = [kernel.product_walk(axes), product, _parts(count, span, scratch.size), *operands]
    (multiply,) = kernel.launchers(device, _HEADER, [Entry(call, parameters, threads, blocks)])

    additions: list[tuple[Callable[[], Pointer], Launch]] = []
    while count > 1:
        given, span = count, section // run if span == run and not additions else count
        count = ceil_div(given, span)
        out = work.out if count == 1 else scratch
        walk = kernel.product_walk(_geometry.coalesce(scratch.shape, [out.strides, *[scratch.strides] * 2]))
        parameters = [walk, Parameter("pm::i64", fixed=[given]), _parts(count, span, scratch.size)]
        blocks = ceil_div(scratch.size * count, _ADDING_THREADS)
        entry = Entry("pm::add_parts", [*parameters, *operands[:2], *operands[3:]], _ADDING_THREADS, blocks)
        (add,) = kernel.launchers(device, _HEADER, [entry])
        additions.append((device.scratch(given * scratch.nbytes), add))

    def launch(target: Pointer, a: Pointer, b: Pointer, alpha: Any, beta: Any) -> None:
        outs = [*(allocate() for allocate, _ in additions), target]
        factors = [(dtype.type(1), dtype.type(0))] * len(additions) + [(alpha, beta)]
        multiply(outs[0], a, b, *factors[0])
        for stage, (_, add) in enumerate(additions, 1):
            add(outs[stage], outs[stage - 1], *factors[stage])

    return launch if additions else multiply


def _parts(count: int, span: int, stride: int) -> Parameter:
    return Parameter("pm::Parts", fixed=[count, span, stride])


def _elements(work: Matmul) -> list[Axis]:
    """In the order of the larger factor's memory. Those that read the same values of it come together."""
    larger = 1 if work.left.size > work.right.size else 2
    return sorted(_geometry.element_axes(work), key=lambda axis: abs(axis.strides[larger]))
