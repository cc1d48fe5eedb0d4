"""Correlation on the host, by a compiled kernel or on NumPy alone. Both give the same bits."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pmat._ir.dtypes import DType, HostArray, quietly
from pmat._ir.kernels import Correlation, Launch
from pmat.backends import _render
from pmat.backends._numpy import kernels
from pmat.backends._numpy.launching import launcher

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_TILE_SIDE = 128  # NumPy's temporaries then stay in cache.


def correlate(toolchain: Toolchain | None, work: Correlation) -> Launch:
    if toolchain is None:
        return partial(quietly, _correlate_in_tiles, work.dtype)
    shape, fast_axis = work.out.shape, work.fast_axis
    if shape[fast_axis] < min(kernels.SHORT, shape[1 - fast_axis]):
        fast_axis = 1 - fast_axis
    kernel = toolchain.kernel(
        "cpu/correlate.h", _render.template("pm::correlate", *_render.correlation_types(work))
    )
    table = _render.correlation_words(work, fast_axis)
    return launcher(toolchain, kernel, work.products, table, [work.out, work.source, work.weights])


def _correlate_in_tiles(dtype: DType, out: HostArray, source: HostArray, weights: HostArray) -> None:
    (rows, columns), (reach_down, reach_across) = out.shape, (extent // 2 for extent in weights.shape)
    width = min(columns, max(_TILE_SIDE, _TILE_SIDE**2 // rows))
    height = _TILE_SIDE**2 // width
    for top, left in itertools.product(range(0, rows, height), range(0, columns, width)):
        tile = out[top : top + height, left : left + width]
        patch = np.zeros((tile.shape[0] + 2 * reach_down, tile.shape[1] + 2 * reach_across), dtype)
        inside = source[max(top - reach_down, 0) :, max(left - reach_across, 0) :]
        unpadded = patch[max(reach_down - top, 0) :, max(reach_across - left, 0) :]
        common = tuple(map(slice, map(min, inside.shape, unpadded.shape)))
        unpadded[common] = inside[common]
        total = np.zeros(tile.shape, dtype)
        for (row, column), weight in np.ndenumerate(weights):
            total += dtype.type(weight) * patch[row : row + tile.shape[0], column : column + tile.shape[1]]
        tile[...] = total
