"""The system's C++ compiler: from source text to a function that can be called."""

from __future__ import annotations

import ctypes
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmat import _environment
from pmat.backends import _cache, _render
from pmat.backends._numpy.launching import address_of
from pmat.errors import BackendError

if TYPE_CHECKING:
    from subprocess import CompletedProcess

_CURE = "Install g++ 11 or newer, or clang++, or name a compiler in CXX; PMAT_JIT=0 chooses plain NumPy"

# No flag here may change a result: fused multiply-adds are written out where they are wanted.
_FLAGS = [
    *("-std=c++17", "-O3", "-shared", "-fPIC", "-pipe", "-w"),
    "-march=native" if platform.machine().lower() in ("x86_64", "amd64") else "-mcpu=native",
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"),
    *("-fno-exceptions", "-fno-rtti", "-fvisibility-inlines-hidden"),
    "-falign-loops=64",  # A short loop that straddles a cache line runs at half speed.
]
# Kernels use nothing from the C++ library, and linking it takes as long as compiling a small one.
_LIBRARIES = (
    ["-nodefaultlibs", "-pthread", "-lm", "-lc", "-lgcc"] if sys.platform == "linux" else ["-pthread"]
)


class Toolchain:
    """Raises `BackendError` if no compiler works here."""

    def __init__(self) -> None:
        self.threads = _environment.thread_count()
        self.command = _find_compiler()
        executable = Path(self.command[0]).resolve()
        status = executable.stat()
        # The file's size and date stand for its version, so that a warm start runs no process.
        self._identity = [*self.command, f"{executable} {status.st_size} {status.st_mtime_ns}", _processor()]
        self._kernels: dict[str, Callable[[bytes, bytes], None]] = {}
        self._pool = self._library('#include "cpu_threads.cpp"\n')
        self.services = [address_of(self._pool.pm_parallel), address_of(self._pool.pm_workspace)]
        """The functions in a kernel's `Threads`."""

    def version(self) -> str:
        return self._run(["--version"]).stdout.decode(errors="replace").partition("\n")[0]

    def _run(self, options: list[str], text: str = "") -> CompletedProcess[bytes]:
        import subprocess  # Slow to import, and not needed once the cache is warm.

        return subprocess.run(
            [*self.command, *options], input=text.encode(), capture_output=True, check=False
        )

    def kernel(self, header: str, call: str, definitions: str = "") -> Callable[[bytes, bytes], None]:
        """The function template `call` from `header`. It takes a table and the operands' words."""
        source = (
            f'#include "{header}"\n\nnamespace {{\n{definitions}}}\n\n'
            f'extern "C" void pm_kernel(const void* table, const char* words) {{\n'
            f"    {call}(table, words);\n}}\n"
        )
        if source not in self._kernels:
            function: Any = self._library(source).pm_kernel
            function.restype = None
            self._kernels[source] = function
        return self._kernels[source]

    def _library(self, source: str) -> ctypes.CDLL:
        text = _render.self_contained(source)
        return _load(_cache.fetch([text, *self._identity, *_FLAGS, *_LIBRARIES], lambda: self._compile(text)))

    def _compile(self, text: str) -> bytes:
        try:
            with tempfile.TemporaryDirectory(prefix="pmat-") as folder:
                output = Path(folder, "kernel.so")
                result = self._run([*_FLAGS, "-x", "c++", "-", "-o", str(output), *_LIBRARIES], text)
                if result.returncode == 0:
                    return output.read_bytes()
                reason = (
                    result.stderr.decode(errors="replace").strip()[:2000] or f"status {result.returncode}"
                )
        except OSError as error:
            reason = str(error)
        raise BackendError(f"the C++ compiler {self.command[0]} failed: {reason}. {_CURE}")


def _find_compiler() -> list[str]:
    if named := _environment.compiler_command():
        import shlex

        with suppress(ValueError):
            program, *options = [named] if os.path.isfile(named) else shlex.split(named)
            if path := shutil.which(program):
                return [path, *options]
        raise BackendError(f"the C++ compiler that CXX names, {named!r}, was not found. {_CURE}")
    for program in ("g++", "clang++", "c++"):
        if path := shutil.which(program):
            return [path]
    raise BackendError(f"no C++ compiler was found. {_CURE}")


def _processor() -> str:
    """What "native" means here. Machines that share a home folder must not run each other's kernels."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as lines:
        fields = []
        for line in lines:
            if not line.strip():
                break
            if line.startswith(("model", "flags", "Features", "CPU ", "cpu family", "cpu\t", "isa")):
                fields.append(line)
        if fields:
            return "".join(fields)
    return f"{platform.machine()} {platform.node()}"


def _load(binary: bytes) -> ctypes.CDLL:
    """Load a private copy, so that what runs is what was checked, whatever then happens to the cache."""
    reason = ""
    for parent in (None, _cache.folder()):  # The temporary folder may be mounted noexec.
        try:
            with tempfile.TemporaryDirectory(
                prefix="pmat-", dir=parent, ignore_cleanup_errors=True
            ) as folder:
                path = Path(folder, "kernel.so")
                path.write_bytes(binary)
                return ctypes.CDLL(str(path))
        except OSError as error:
            reason = reason or str(error)
    raise BackendError(
        f"a compiled kernel could not be loaded: {reason}. Set TMPDIR to a folder that allows that"
    )
