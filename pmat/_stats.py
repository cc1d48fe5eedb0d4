"""Counts of the memory that matrices take and of the copies that cross to a GPU."""

from __future__ import annotations

import gc
from contextlib import suppress
from dataclasses import asdict, dataclass


@dataclass(slots=True)
class _Counts:
    allocations: int = 0
    uploads: int = 0
    downloads: int = 0


counts = _Counts()


def memory_stats() -> dict[str, int]:
    """Totals for this process, over all backends.

    `allocations` is how many matrices have been given new memory, temporaries included. `bytes_in_use` is the
    size of that memory which live matrices hold. `uploads` and `downloads` count copies to and from a GPU.
    """
    from pmat._core.deferral import Pending
    from pmat._core.matrix import Matrix

    # Looking for the live matrices now spares every op the cost of keeping a register of them.
    live = (each for each in gc.get_objects() if issubclass(type(each), Matrix))
    blocks: dict[int, int] = {}
    for matrix in live:
        with suppress(AttributeError, ValueError):  # It is half made, or its fused call never computed it.
            if type(matrix._storage) is not Pending:
                blocks.update([matrix._layout.backend.own_block(matrix._storage)])
    return {**asdict(counts), "bytes_in_use": sum(blocks.values())}
