"""Random draws on the host, by a compiled kernel or on NumPy alone."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from pmat._ir.dtypes import DType, HostArray, quietly
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Function, Operand
from pmat.backends._geometry import Axis, pieces
from pmat.backends._numpy import kernels
from pmat.backends._numpy.launching import launcher
from pmat.backends._render import template, type_name
from pmat.backends._runs import runs_of

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_LONGEST_STRETCH, _MOST_ABREAST = 512, 16  # As in cpu/draw.h.
_BLOCK = 1 << 14  # Elements. NumPy's temporaries then stay in cache.


def draw(
    toolchain: Toolchain | None,
    distribution: Function,
    dtype: DType,
    operands: Sequence[Operand],
    out: Layout,
) -> Launch:
    if toolchain is None:
        return partial(quietly, _draw_in_blocks, distribution, dtype)
    runs = runs_of(out)
    abreast = min(runs.in_layer, _MOST_ABREAST)
    stretches = _MOST_ABREAST // abreast
    tasks = pieces(runs.length, stretches * _LONGEST_STRETCH) * pieces(runs.in_layer, abreast) * runs.layers
    axes = [*runs.along, *(runs.others or [Axis(1, (0,))])]
    table = [tasks, runs.length, abreast, stretches, len(runs.along), len(axes), *kernels.flattened(axes)]
    call = template("pm::draw", distribution.code.format(type_name(dtype)), type_name(out.dtype))
    return launcher(toolchain, toolchain.kernel("cpu/draw.h", call), out.size, table, [out, *operands])


def _draw_in_blocks(distribution: Function, dtype: DType, out: HostArray, *arguments: Any) -> None:
    key, position, parameters = arguments[:2], int(arguments[2]), arguments[3:]
    if out.size <= _BLOCK:
        out[...] = distribution.numpy(key, position, out.size, dtype, *parameters).reshape(out.shape)
        return
    in_layer = out.size // len(out)
    layers = max(_BLOCK // in_layer, 1)
    for start in range(0, len(out), layers):
        block = out[start : start + layers] if layers > 1 else out[start]
        _draw_in_blocks(distribution, dtype, block, *key, position + start * in_layer, *parameters)
