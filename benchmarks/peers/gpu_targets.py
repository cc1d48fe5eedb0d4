"""The GPU's speed targets against the peers. `benchmarks.gpu_bandwidth` has the single ops."""

import math
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.peers import targets, workloads
from benchmarks.peers.contest import Contest
from benchmarks.peers.libraries import peer_names
from benchmarks.peers.targets import Case, Target
from benchmarks.report import Sections, dimensions


def cases(size: int) -> Iterator[Case]:
    """The most telling come first, in case the time runs out."""
    rows = 2 ** int(math.log2(size) // 2)

    def chain(dtype: str) -> Case:
        shape = (rows, size // rows)
        make = partial(workloads.chain, shape, dtype)
        wanted = [Target(3, "CuPy"), Target(0.95, "torch.compile")]
        return Case(f"fused chain, {dtype}, {dimensions(shape)}", make, wanted)

    def softmax(axis: int, shape: workloads.Shape) -> Case:
        make = partial(workloads.softmax, axis, shape, "float32", kind="softmax_by_hand")
        return Case(f"fused softmax({axis}) by hand, float32, {dimensions(shape)}", make, [Target(None)])

    add = partial(workloads.elementwise, "add", (4, 4), "float32")
    yield Case("`add`, float32, 4×4, host time", add, [Target(1, "CuPy")])
    yield chain("float32")
    yield softmax(1, (size // 1024, 1024))
    yield chain("float64")
    yield softmax(0, (32, size // 32))


def measure(contest: Contest, size: int, deadline: float) -> Sections:
    """No workload starts after `deadline`, on the clock of `time.monotonic`."""
    results = []
    for case in cases(size):
        if not contest.wants(f"target {case.label}"):
            continue
        if time.monotonic() > deadline:
            contest.failures.append(f"Not run, for lack of time (see `--seconds`): {case.label}")
        else:
            results.append((case, contest.run(case.label, case.make)))
    return targets.tables("gpu", results, peer_names("cuda"))
