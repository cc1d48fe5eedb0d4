"""What only a fresh process can measure. Run with a probe's name, it prints one number."""

import sys
import time

from benchmarks.peers.libraries.with_pmat import chain
from benchmarks.peers.workloads import uniform
from benchmarks.timing import peak_growth
from pmat import PMAT


def _operands(side: int) -> list[PMAT]:
    """The target, then the chain's operands. They share NumPy's memory, so no kernel has run yet."""
    shapes = [(side, side), (side, side), (side, 1), (1, side), (1, side), (side, side)]
    return [PMAT(uniform(0, shape, "float32"), "numpy", copy=False) for shape in shapes]


def first_call() -> float:
    out, *operands = _operands(512)
    began = time.perf_counter()
    chain(*operands, target=out)
    return time.perf_counter() - began


def extra_memory() -> float:
    first_call()  # The compiler's and the threads' memory is paid once, and is not the call's.
    out, *operands = _operands(4096)
    return peak_growth(lambda: chain(*operands, target=out))


if __name__ == "__main__":
    print({"first_call": first_call, "extra_memory": extra_memory}[sys.argv[1]]())
