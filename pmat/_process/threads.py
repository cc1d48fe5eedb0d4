"""How many threads compiled CPU kernels may use, in a process that shares its machine."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import threadpoolctl

from pmat._process import environment

limit = ctypes.c_int64(2**31)
"""What threadpoolctl last asked for. The pool reads it at each launch, so it binds cached plans too."""


def thread_count() -> int:
    """`PMAT_NUM_THREADS`, or else the least of the other bounds. `limit` can lower the latter for a while."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return environment.own_threads() or min(cpus, environment.openmp_threads() or cpus, *cpu_quotas())


def cpu_quotas(root: Path = Path("/")) -> Iterator[int]:
    """The quota, in whole CPUs, of each control group that holds this process and has one."""
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            # Version 1 names its controllers, and version 2 none.
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            mount, group = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
            for folder in (group, *group.parents):  # A container may see its own group as the top one.
                with suppress(OSError, ValueError):  # No such group, or "max".
                    text = " ".join((mount / folder / name).read_text() for name in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "pmat"
    # threadpoolctl finds a pool by a loaded library. Ours comes only with the first kernel, which would miss
    # a limit set before then, so NumPy's stands in.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return min(thread_count(), limit.value)

    def set_num_threads(self, num_threads: int) -> None:
        if not environment.own_threads():
            limit.value = max(num_threads, 1)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)
