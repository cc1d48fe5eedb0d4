"""`python -m pmat._build`: compiles the built-in loops. setup.py runs this.

No kernel is described here. `_calls` uses pmat as a program would, and whatever kernels the planners then ask
for are compiled, in one translation unit for each walker and vector level.
"""

import argparse
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import pmat
from pmat import PMAT, linalg
from pmat._ir.kernels import Launch, Work
from pmat._ops import catalogue  # noqa: F401 (fills the tables of records)
from pmat._ops.elementwise.records import RECORDS, chained
from pmat._ops.statistical.records import REDUCTIONS, SCANS
from pmat._process import environment, reproducibility, threads
from pmat._runtime.gate import apply
from pmat.backends import _selection
from pmat.backends._numpy import by_loops, loops
from pmat.backends._numpy.backend import NumpyBackend
from pmat.backends._numpy.compiler import POOL, Compiler, find_compiler
from pmat.backends._numpy.loops import LEVELS, Kernel
from pmat.errors import BackendError


def _needed(x: PMAT) -> None:
    """All calls whose bits NumPy does not match, and with them every other single op on dense floats."""
    for record in RECORDS.values():
        count = sum(f"{{{place}}}" in record.code for place in range(4))
        with suppress(TypeError):  # It is not defined for floats.
            apply(record, (x,) * count)
            if count == 2:
                apply(record, (x, 3.5))
    pmat.angle(x), pmat.angle(x, deg=True), x**3, x**7, x**15
    for axis in (0, 1):
        for name, reduction in REDUCTIONS.items():
            if name not in ("any", "all"):  # They are seldom taken of floats.
                reduction.run(x, axis, False, None)
        for scan in SCANS.values():
            apply(scan, (x,), None, False, axis)
        # Fused, these are made of steps of their own.
        pmat.fuse(lambda x, axis: ((x + x).softmax(axis), (x * x).log_softmax(axis)))(x, axis)
    for matrix in (pmat.eye(4, dtype=x.dtype), pmat.eye(100, dtype=x.dtype)):  # Taken whole, and by panels.
        linalg.solve(matrix, matrix), linalg.solve_triangular(matrix, matrix), matrix @ matrix
        linalg.cholesky(matrix), linalg.det(matrix), linalg.qr(matrix)
    pmat.convolve(x[0], x[1])


def _common(x: PMAT) -> None:
    """Calls that are here for speed alone."""
    for op in (pmat.add, pmat.subtract, pmat.multiply, pmat.divide):
        op(3.5, x), op(x, x[:, :1])
    x**2, x**0.5, x**-1, pmat.full_like(x, 3.5), x.astype("float32"), x.astype("float64")
    x[pmat.zeros(1 << 20, "int64")]  # So many that a kernel checks them, even with the extension.
    mask = x > 0
    x[mask] = x[mask]
    mask.nonzero(), mask & mask, mask | mask, mask ^ mask, ~mask, pmat.logical_not(mask)
    x * mask, pmat.where(mask, x, x), pmat.where(mask, x, 3.5), pmat.where(mask, 3.5, x), x.clip(0, 1)
    (
        chained(x, x),
        chained(x, mask),
        chained(x, x.dtype.type(2)),
        chained(pmat.broadcast_to(x[0, 0], x.shape), x),
    )
    z = x.astype(f"complex{16 * x.dtype.itemsize}")
    z * z, pmat.square(z)  # Tuned for one processor, GCC may load each vector four times.
    generator = pmat.random.Generator(0)
    generator.uniform(x.shape, dtype=x.dtype), generator.normal(x.shape, dtype=x.dtype)


def _unmatched(x: PMAT) -> None:
    """Common calls that would have to wait for the compiler, since NumPy cannot stand in for them."""
    z = x.astype(f"complex{16 * x.dtype.itemsize}")
    z.exp(), z.abs(), pmat.angle(z)
    with pmat.reproducible(False):
        stack, large = x.reshape(-1, 4, 4), pmat.ones((1024, 1024), x.dtype)
        stack @ stack, stack @ stack[..., :1], large @ large[0], large[0] @ large


def _calls() -> None:
    for dtype in ("float32", "float64"):
        _needed(x := pmat.ones((64, 64), dtype))
        _common(x)
        _unmatched(x)


class _Recorder(NumpyBackend):
    """Runs on plain NumPy, and notes the kernels that a machine with no compiler would need instead."""

    threads, services = 1, (0, 0)

    def __init__(self) -> None:
        super().__init__(jit=False)
        self.wanted: dict[Kernel, None] = {}

    def prepare(self, work: Work) -> Launch:
        if len(work.functions) <= 1:
            self._note(work)
        by_loops.prepare(work, by_loops.Means(self._note, self._plain, lambda _: None, 1))
        return self._plain(work)

    def _note(self, work: Work) -> Launch:
        if self.kernels[type(work)].cost(work) >= 0:
            self._compiled(cast(Any, self), work)
        return self._plain(work)

    def kernel(self, *description: Any, **keywords: Any) -> None:
        self.wanted[Kernel.of(*description, **keywords)] = None


def wanted_kernels() -> list[Kernel]:
    recorder = _Recorder()
    _selection.on_backend(recorder, partial(reproducibility.run_as, True, _calls))
    return list(recorder.wanted)


def _probe(level: str, is_built: bool) -> str:
    tests = (
        ["true", *(f'__builtin_cpu_supports("{each}")' for each in LEVELS[level])] if is_built else ["false"]
    )
    return f'extern "C" int {loops.probe_symbol(level)}() {{ return {" && ".join(tests)}; }}\n'


def build(folder: Path, kernels: Sequence[Kernel], levels: Sequence[str], command: list[str]) -> None:
    """Replaces `folder`, once all has compiled."""
    units = {loops.POOL_FILE: ("baseline", POOL + "".join(_probe(each, each in levels) for each in LEVELS))}
    for walker in dict.fromkeys(each.walker for each in kernels):
        source = loops.translation_unit([each for each in kernels if each.walker == walker])
        units |= {loops.library_file(level, walker): (level, source) for level in levels}

    def binary(name: str) -> bytes:
        level, source = units[name]
        return Compiler(command, [f"-m{feature}" for feature in LEVELS[level]]).binary(source)

    names = sorted(
        units, key=lambda name: -len(units[name][1])
    )  # The longest first, so that all end together.
    with ThreadPoolExecutor(threads.thread_count()) as pool:
        binaries = dict(zip(names, pool.map(binary, names), strict=True))
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name in sorted(names, key=loops.POOL_FILE.__eq__):  # Without the pool, the rest is never used.
        (folder / name).write_bytes(binaries[name])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pmat._build", description=__doc__)
    parser.add_argument("package", nargs="?", type=Path, default=loops.FOLDER.parent, help="a pmat/_native")
    folder, wanted = parser.parse_args().package / loops.FOLDER.name, environment.loops_name()
    if wanted == "off":
        shutil.rmtree(folder, ignore_errors=True)
        return
    for name in os.environ.keys() - {"PMAT_CACHE_DIR", "PMAT_NUM_THREADS"}:
        if name.startswith("PMAT_"):  # They would change what the calls ask for.
            del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("PMAT_CACHE_DIR", scratch)  # An install leaves nothing in the user's cache.
        command = find_compiler().command
        kernels = wanted_kernels()
        build(folder, kernels, list(LEVELS) if wanted == "auto" else [wanted], command)


if __name__ == "__main__":
    try:
        main()
    except (BackendError, ValueError) as error:
        sys.exit(f"pmat's built-in loops were not built, because {error}")
