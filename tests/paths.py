"""The ways that an op can run. Entering a path makes it the default backend."""

import contextlib
import functools
import math
import os
from unittest import mock

import pytest

import pmat
from pmat._ir.kernels import Factorisation
from pmat._runtime import gate, shortcuts, transfer
from pmat.backends import _selection
from pmat.backends._cuda.backend import CudaBackend
from pmat.backends._numpy import background
from pmat.backends._numpy.backend import NumpyBackend
from tests import gpu_batches

PLAIN, COMPILED, CUDA, UNPOOLED = "plain", "compiled", "cuda", "cuda-unpooled"
CHECKED = "compiled-and-checked"
ON_THE_HOST = (PLAIN, COMPILED, CHECKED)

why_no_cuda = None
"""Set by conftest.py where there is neither a GPU nor a stand-in, and neither was asked for."""


@functools.cache
def _backend(path):
    if path == CHECKED:
        with mock.patch.dict(os.environ, PMAT_CHECK="1"):
            return _selection.checked_if_asked(NumpyBackend(jit=True, smallest_compiled=0))
    if path in (PLAIN, COMPILED):
        return NumpyBackend(jit=path == COMPILED, smallest_compiled=0)
    # A pool rounds sizes up and reuses blocks, which hides overruns and reads of unwritten memory.
    with mock.patch.dict(os.environ, PMAT_CUDA_POOL=str(int(path == CUDA))):
        return CudaBackend(0)


def need_cuda():
    if why_no_cuda:
        pytest.skip(why_no_cuda)


class _Rehearsal(NumpyBackend):
    """It goes ahead without kernels wherever a first run would, and notes the work."""

    def __init__(self):
        super().__init__(jit=True, smallest_compiled=0, waits=False)
        self._toolchains.append(toolchain := _backend(COMPILED)._toolchain)
        self._background = background.Background(toolchain, self._plan, self._plain)
        self._background._compilers.append(None)  # As if the cache were empty.
        self.works = []

    def prepare(self, work):
        # A large factorisation is planned in parts, which come here too.
        if self.kernels[type(work)].cost(work) >= 0 and not isinstance(work, Factorisation):
            self.works.append(work)
        return super().prepare(work)

    def general(self, task):
        return None


_rehearsal = functools.cache(_Rehearsal)
_stage = None


def rehearsed(check):
    """Runs `check` first with every path but the plain one led to what a first run does. That tests it, and
    shows which kernels the real run will need, so that they can share a start of the compiler."""

    @functools.wraps(check)
    def twice(*arguments, **keywords):
        global _stage
        if _stage or keywords.get("path", COMPILED) != COMPILED:
            return check(*arguments, **keywords)
        backend = _rehearsal()
        try:
            _stage = "rehearsal"
            with mock.patch.object(background, "HOT_SECONDS", math.inf), entered(COMPILED):
                check(*arguments, **keywords)
            planners = [functools.partial(backend._plan, work=each) for each in backend.works]
            backend._toolchain.compile_together(planners, threads=1)
            if not why_no_cuda:
                gpu_batches.compile_together(_backend(CUDA), backend.works)
            _stage = "real run"
            return check(*arguments, **keywords)
        finally:
            _stage = None
            backend.works.clear()

    return twice


def every_path():
    if _stage == "rehearsal":
        return (COMPILED,)
    return (PLAIN, COMPILED) if why_no_cuda else (PLAIN, COMPILED, CUDA, UNPOOLED)


@contextlib.contextmanager
def entered(path):
    if _stage == "rehearsal" and path != PLAIN:
        typ, backends = "numpy", {"numpy": _rehearsal()}
    elif path in ON_THE_HOST:
        typ, backends = "numpy", {"numpy": _backend(path)}
    else:
        need_cuda()
        typ, backends = "cuda", {"numpy": _backend(PLAIN), "cuda:0": _backend(path)}
    replaced = {key: _selection._started.get(key) for key in backends}
    _selection._started.update(backends)
    try:
        with pmat.use_backend(typ):
            yield path
    finally:
        for key, backend in replaced.items():
            del _selection._started[key]
            if backend is not None:
                _selection._started[key] = backend


def forget_plans():
    """For a test that changes how kernels are planned."""
    for cache in (transfer.copier, transfer.copy_task):
        cache.cache_clear()
    gate.forget_plans()
    shortcuts.forget()
