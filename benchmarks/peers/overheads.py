"""The costs of starting up, and the memory of a fused call, each in fresh processes."""

import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks.peers.contest import Contest
from benchmarks.report import ROOT, Sections, duration, table, verdict

_MIB = 2**20


def _number_from(*arguments: str, **variables: str) -> float:
    environment = {**os.environ, **variables}
    return float(subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=environment))


def _timed_row(label: str, samples: list[float], limit: float) -> list[str]:
    seconds = statistics.median(samples)
    return [label, duration(seconds), f"{1e3 * limit:,.0f} ms", verdict(seconds < limit)]


def _first_calls(rounds: int) -> list[list[str]]:
    cold: list[float] = []
    warm: list[float] = []
    for _ in range(min(rounds, 3)):
        with tempfile.TemporaryDirectory() as cache:
            for samples in (cold, warm):
                samples.append(
                    _number_from("-m", "benchmarks.peers.probe", "first_call", PMAT_CACHE_DIR=cache)
                )
    return [
        _timed_row("first call of the fused chain, 512×512, cold cache", cold, 1),
        _timed_row("the same, warm cache", warm, 0.02),
    ]


def _imports(rounds: int) -> list[list[str]]:
    script = "import numpy; from time import perf_counter as now; t = now(); import pmat; print(now() - t)"
    # Empty means unset: an installed package has its bytecode, so it must be allowed to have it here.
    extra = [_number_from("-c", script, PYTHONDONTWRITEBYTECODE="") for _ in range(rounds + 1)]
    return [_timed_row("`import pmat`, beyond `import numpy`", extra[1:], 0.05)]


def _memory(rounds: int) -> list[list[str]]:
    label = "peak extra memory of the fused chain into a target of 64 MiB"
    if sys.platform != "linux":
        return [[label, "n/a", "1 MiB", verdict(None)]]
    extra = _number_from("-m", "benchmarks.peers.probe", "extra_memory")
    return [[label, f"{extra / _MIB:.2f} MiB", "1 MiB", verdict(extra < _MIB)]]


def measure(contest: Contest) -> Sections:
    probes = {"overhead first call": _first_calls, "overhead import": _imports, "overhead memory": _memory}
    rows = [row for name, probe in probes.items() if contest.wants(name) for row in probe(contest.rounds)]
    return {"cpu-overheads": table(["cost", "measured", "limit", ""], rows)} if rows else {}
