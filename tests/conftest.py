"""Chooses the device for CUDA tests: a real GPU if there is one, else the stand-in."""

import gc
import os
from importlib.util import find_spec
from pathlib import Path

import hypothesis
import pytest

from pmat import BackendError, _native
from pmat._runtime import general
from tests import fake_gpu, paths, sampling

ROOT = Path(__file__).resolve().parent.parent

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="fail unless CUDA tests run on a real GPU")
    parser.addoption("--blas", default="", help="the PMAT_BLAS to test with")
    parser.addoption("--sample", action="store_true", help="run a third of the cases of each test")


def pytest_configure(config):
    cuda_was_asked_for = "cuda" in os.environ.get("PMAT_BACKEND", "").lower() or os.environ.get("CI")
    for setting in ("BACKEND", "FLOATX", "JIT", "LOOPS", "FUSE", "CUDA_POOL", "CHECK", "REPRODUCIBLE"):
        os.environ.pop(f"PMAT_{setting}", None)
    os.environ["PMAT_WAIT_FOR_COMPILER"] = (
        "1"  # Else what a test runs would depend on the cache and the clock.
    )
    os.environ["PMAT_BLAS"] = config.getoption("--blas")
    os.environ.setdefault("PMAT_CACHE_DIR", str(ROOT / "build" / "test-cache"))
    # Hundreds of child processes would each compile pmat's modules afresh, and leave BLAS's threads spinning.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    gc.set_threshold(50_000)  # At the usual 700, plans and caches would be walked for an eighth of the time.
    has_gpu = fake_gpu.has_real_gpu()
    if config.getoption("--real-gpu") and not has_gpu:
        raise pytest.UsageError("--real-gpu was given, but no GPU was found; run python -m pmat to see why")
    paths.why_no_cuda = _why_no_cuda(has_gpu)
    if paths.why_no_cuda and (cuda_was_asked_for or config.getoption("--real-gpu")):
        raise pytest.UsageError(f"CUDA tests must run here, but {paths.why_no_cuda}")


def _why_no_cuda(has_gpu):
    """Without a GPU, this puts the stand-in in its place."""
    if missing := [name for name in ("pycuda", "cuda", "nvmath") if find_spec(name) is None]:
        return f"Python lacks {', '.join(missing)}, which `make test` installs"
    try:
        if not has_gpu:
            fake_gpu.activate()
    except fake_gpu.Unavailable as reason:
        return f"there is no GPU, and {reason}"
    return None


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "stand_in" in item.fixturenames:
            item.add_marker("stand_in")
    yield  # To -m and -k.
    if config.getoption("--sample"):
        kept = sampling.sample(items)
        config.hook.pytest_deselected(items=list({*items} - {*kept}))
        items[:] = kept


def pytest_terminal_summary(terminalreporter):
    if paths.why_no_cuda:
        terminalreporter.write_line(f"CUDA did NOT run: {paths.why_no_cuda}")
        return
    try:
        name = paths._backend(paths.CUDA).device.handle.name()
    except BackendError as error:
        terminalreporter.write_line(f"CUDA did NOT start: {error}")
        return
    kind = "the stand-in driver, not a GPU" if fake_gpu.is_active() else "a real GPU"
    terminalreporter.write_line(f"CUDA device: {name} ({kind})")


@pytest.fixture(autouse=True, scope="module")
def earlier_objects_frozen():
    """Spares `gc.collect()` and `pmat.memory_stats()` a walk through every library that is loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def extension():
    if _native.extension is None and not os.environ.get("CI"):
        pytest.skip(f"the extension is missing: {_native.why_missing}")
    assert _native.extension is not None, _native.why_missing
    return _native.extension


@pytest.fixture(autouse=True)
def no_general_scripts():
    """One would carry a planner's constants, as one test has patched them, into the sizes of another."""
    general.forget()


@pytest.fixture(params=[paths.PLAIN, paths.COMPILED, paths.CUDA])
def path(request):
    """Runs the test once on each path."""
    with paths.entered(request.param):
        yield request.param


@pytest.fixture(params=[paths.COMPILED, paths.CUDA])
def exact_path(request):
    """Runs the test on the paths that use pmat's own exp and log."""
    with paths.entered(request.param):
        yield request.param


@pytest.fixture
def plain():
    """No kernel is compiled."""
    with paths.entered(paths.PLAIN):
        yield


@pytest.fixture
def cuda():
    with paths.entered(paths.CUDA):
        yield


@pytest.fixture
def stand_in():
    """Variables that put a subprocess on the stand-in, for what a real GPU cannot be made to do."""
    paths.need_cuda()
    try:
        return fake_gpu.stand_in_variables(fake_gpu.build())
    except fake_gpu.Unavailable as reason:
        pytest.skip(str(reason))
