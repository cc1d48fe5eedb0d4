"""An assertion that the tests of both layers share."""

from pmat._runtime.matrix import (
    counts,
)  # `memory_stats()` walks every live object, too slow to call this often.


def without_allocation(call, *arguments, **keywords):
    before = counts.allocations
    result = call(*arguments, **keywords)
    assert counts.allocations == before
    return result
