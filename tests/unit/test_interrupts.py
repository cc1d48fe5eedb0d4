"""An exception at any line of an op or a fused call leaves the library working."""

import contextlib
import itertools
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._runtime import shortcuts
from tests import paths
from tests.parity.harness import assert_same_bits

PACKAGE = str(Path(pmat.__file__).parent)


@contextlib.contextmanager
def interrupted_at(line):
    """Raises `KeyboardInterrupt` at that one of the lines that pmat runs. Yields whether it has."""
    lines, fired = itertools.count(), []

    def watch(frame, event, argument):
        if event == "line" and next(lines) == line:
            fired.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            raise KeyboardInterrupt
        return watch if frame.f_code.co_filename.startswith(PACKAGE) else None

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        yield fired
    except KeyboardInterrupt:
        assert fired
    finally:
        sys.settrace(previous)


@pmat.fuse
def step(x, picked):
    x += 1
    return (x @ x.T).slice_rows(picked * 1) - x.sum()


RNG = pmat.random.Generator(0)
CALLS = {
    "fused": lambda x: step(x, PMAT([1, 0])),
    "explained": lambda x: pmat.fuse(lambda x: x * 2 + 1).explain(x),
    "overlapping": lambda x: x.add(x.T, inplace=True),
    "reduction": lambda x: x.var(0).to_numpy(),
    # A replay, a route of the C extension's, and a call that has no route.
    "numpy": lambda x: (np.nanmax(x), np.max(x), np.max(x, where=True)),
    "draw": lambda x: RNG.uniform(target=x),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("path", [paths.COMPILED, paths.CUDA], indirect=True)
@pytest.mark.slow
def test_the_library_works_after_an_interrupt_at_any_line(path, name):
    call, typ = CALLS[name], pmat.get_backend()
    shortcuts.forget()  # Earlier tests may have left scripts, which run no lines.
    call(pmat.ones((2, 2)))
    with pmat.use_backend("numpy"):  # So that a default that leaks from a matrix shows.
        for line in itertools.count():
            x = pmat.ones((2, 2), typ=typ)
            with (
                pmat.use_backend(typ) if name == "fused" else contextlib.nullcontext(),
                interrupted_at(line) as fired,
            ):
                call(x)
            if not fired:
                break
            assert pmat.get_backend() == "numpy", fired
            assert_same_bits(x.fill(2), np.full((2, 2), 2.0))
            assert_same_bits(step(x, PMAT([1, 0], typ)), np.full((2, 2), 6.0))
    assert line > 20
    # A lock that is left held shows only in another thread.
    other = threading.Thread(target=lambda: np.sum(RNG.uniform(target=x)).item(), daemon=True)
    other.start()
    other.join(timeout=60)
    assert not other.is_alive()


@pytest.mark.slow
def test_an_interrupt_while_a_call_is_first_scheduled_spoils_no_cache():
    with paths.entered(paths.PLAIN):
        for line in itertools.count(0, 7):
            x, picked = pmat.ones((2, 3 + line)), PMAT([1, 0])
            with interrupted_at(line) as fired:
                step(x, picked)
            if not fired:
                break
            assert_same_bits(step(x.fill(2), picked), np.full((2, 2), 3.0 * x.shape[1]))
    assert line > 500
