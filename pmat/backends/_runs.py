"""How the kernels for random draws walk a target. Draws come in C order, which memory may not follow."""

from __future__ import annotations

import math
from dataclasses import dataclass

from pmat._ir.layout import Layout, dense_strides
from pmat.backends._geometry import Axis, coalesce

WORDS_IN_BLOCK = 4  # As in ops/philox.h.
_SHORTEST_RUN = 32  # Each run may waste part of a block at both ends.


@dataclass(frozen=True)
class Runs:
    """A run is a stretch of elements that follow each other in C order.

    A layer is the runs that lie side by side in memory. Kernels walk those abreast, to write whole cache
    lines. Where C order does that by itself, the whole target is one run.
    """

    along: list[Axis]
    """The axes within a run, fastest in C order first, each with the target's stride."""
    others: list[Axis]
    """The remaining axes, likewise. The first is the one within a layer."""

    @property
    def length(self) -> int:
        return math.prod(axis.extent for axis in self.along)

    @property
    def in_layer(self) -> int:
        return self.others[0].extent if self.others else 1

    @property
    def layers(self) -> int:
        return math.prod(axis.extent for axis in self.others[1:])


def runs_of(out: Layout) -> Runs:
    in_c_order = coalesce(out.shape, [dense_strides(out.shape, "C"), out.strides])
    axes = [Axis(axis.extent, axis.strides[1:]) for axis in in_c_order]
    fastest = min(range(len(axes)), key=lambda axis: axes[axis].pace())
    crossed = Runs(axes[:fastest], axes[fastest:])
    return crossed if crossed.length >= _SHORTEST_RUN else Runs(axes, [])
