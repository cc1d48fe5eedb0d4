"""The C extension: it changes no result, leaks nothing, and is not missed where it cannot be built."""

import functools
import gc
import inspect
import sys
import weakref

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._interop import numpy_protocols
from pmat._ops import planning
from pmat._runtime import gate, shortcuts
from tests.processes import output_of, python

WITHOUT = "import sys; sys.modules['pmat._native._extension'] = None\n"
STALE = (
    "import sys, types\n"
    "sys.modules['pmat._native._extension'] = types.SimpleNamespace(CHECKSUM='of other source')\n"
)
SAMPLE = """
import hashlib, numpy as np, pmat
digest = hashlib.sha256()
def step(tree, rate):
    tree["x"] *= rate
    return {"product": tree["x"] * tree["y"]}
for side in (3, 300):
    x = pmat.PMAT(np.random.default_rng(0).normal(size=(side, side)), dtype="float32")
    out, picks = pmat.empty_like(x), pmat.PMAT([2, -1, 0])
    results = [x.add(x, target=out), x * 0.1, x * 1e300, (x * 2**24).add(1), x.sum(), x[::-1, 1]]
    results += [x.slice_rows(picks), x.add(x.T, inplace=True), x.dot(x[0], alpha=3)]
    results += [np.add(x, 2), np.diff(x, axis=0), np.vdot(x, x), np.add.reduceat(x, picks & 1), *np.modf(x)]
    results += [np.diff(x, axis=0), np.vdot(x, x), pmat.tril(x, target=out), pmat.tril(out, -1, target=out)]
    for fused in (pmat.fuse(step), pmat.fuse(step, replay=True)):
        for y in (out, x.T, x, out):
            results += fused({"x": x, "y": y}, 0.5).values()
    for result in results:
        digest.update(result.to_numpy().tobytes())
rng = pmat.random.Generator(0)
rng.state = {**rng.state, "position": 2**64 - 30}
for scale in range(5):
    digest.update(rng.normal(3, 1.0, scale / 2).tobytes() + rng.spawn(2)[1].uniform(2).tobytes())
for call in 2 * [
    lambda: rng.normal(5),
    lambda: rng.spawn(2**64),
    lambda: pmat.fuse(lambda: rng.normal(3, 0, -abs(x[0, 0])), replay=True)(),
    lambda: np.sum(x, dtype=object),
    lambda: np.sum(x, x, dtype=object),
    lambda: np.sum(x, out=np.empty(())),
    lambda: np.var(x, dtype=int),
    lambda: np.add.reduceat(x, picks),
    lambda: np.outer(*[pmat.broadcast_to(x[0, 0], (2**29,))] * 2),
]:
    try:
        call()
    except Exception as error:
        digest.update(repr(error).encode())
    else:
        raise AssertionError
print(digest.hexdigest(), pmat.memory_stats()["allocations"], rng)
print(pmat._native.why_missing)
"""


pytestmark = pytest.mark.usefixtures("extension")


def test_results_and_allocations_are_the_same_without_it_or_with_a_stale_one():
    def run(prologue):
        result = python("-W", "error", "-c", prologue + SAMPLE)
        assert result.stderr == ""
        return result.stdout

    (answer, built), without, stale = (run(prologue).splitlines() for prologue in ("", WITHOUT, STALE))
    assert built == "None"
    assert without == [answer, "it is not built"]
    assert stale == [answer, "it was built from older source"]


def functions_run_by(calls):
    """The file and name of each Python function that a late round of the calls runs."""
    codes = []
    for _ in range(8):
        codes.clear()
        sys.setprofile(lambda frame, event, _: event == "call" and codes.append(frame.f_code))
        try:
            calls()
        finally:
            sys.setprofile(None)
    return {(code.co_filename, code.co_name) for code in codes}


def test_common_calls_do_not_reach_the_python_gate():
    x, out = pmat.ones((4, 4)), pmat.empty((4, 4))

    def common_calls():
        x.add(x, target=out), x * 2.0, x.sum(0), x[1:].mult(2, inplace=True), x.dot(x, target=out)

    assert (gate.__file__, "apply") not in functions_run_by(common_calls)
    assert (gate.__file__, "apply") in functions_run_by(lambda: x.add(x.T, inplace=True))


def test_common_calls_of_numpys_and_of_planned_ops_reach_no_python_look_up():
    x, out = pmat.ones((4, 4)), pmat.empty((4, 4))
    look_ups = {(numpy_protocols.__file__, name) for name in ("array_ufunc", "array_function", "find")}
    look_ups.add((planning.__file__, "call"))

    def common_calls():
        np.add(x, 2), np.vecdot(x, x), np.diff(x, axis=0), np.sum(x, (0, 1)), pmat.tril(x, target=out)

    assert not look_ups & functions_run_by(common_calls)
    assert len(look_ups & functions_run_by(lambda: (np.add(x, range(4)), pmat.tril(x, target=x)))) == 2


def test_a_warm_replay_runs_no_python_and_a_fused_op_is_recorded_without_it():
    tree, out = {"x": pmat.ones((4, 4)), "rate": 0.5}, pmat.empty((4, 4))
    step = pmat.fuse(lambda tree: [tree["x"] * tree["rate"]], replay=True)
    calls = functools.partial(step, tree, target=(out,))
    assert functions_run_by(calls) == set()
    names = {name for _, name in functions_run_by(functools.partial(pmat.fuse(step.__wrapped__), tree))}
    assert "_run" in names
    assert not names & {"apply", "record", "tape"}


def test_numpys_protocols_are_methods_with_their_signatures():
    x = pmat.ones(2)
    assert list(inspect.signature(x.__array_ufunc__).parameters) == ["ufunc", "method", "inputs", "keywords"]
    assert x.__array_ufunc__(np.add, "__call__", x, 1).tolist() == [2, 2]
    assert x.__array_function__(np.sum, [PMAT], (x,), {}).item() == 2
    with pytest.raises(TypeError, match="missing 2 required"):
        x.__array_ufunc__()


def test_no_path_leaks_a_reference():
    x, out, scalar = pmat.ones((80, 80)), pmat.empty((80, 80)), float("2.5")
    small, huge = pmat.ones(3, "int8"), PMAT(np.broadcast_to(1.0, (2**29, 2**29)), copy=False)
    failures = [
        (ValueError, lambda: x.add(small)),
        (OverflowError, lambda: small.add(1000)),
        (TypeError, lambda: x.add(x, target=scalar)),
        (MemoryError, lambda: huge + scalar),
        (MemoryError, lambda: np.add(huge, scalar)),
        (MemoryError, lambda: np.diff(huge, axis=0)),
        (TypeError, lambda: np.sum(x, dtype=object)),
        # NumPy itself leaks the inputs of a ufunc's method that fails.
        (IndexError, lambda: x.__array_ufunc__(np.add, "reduceat", x, small - 2)),
    ]

    def step(tree, rate):
        return {"a": tree[0][1:] * rate, "b": [tree[0], rate]}

    fused, replayed, lookup = pmat.fuse(step), pmat.fuse(step, replay=True), pmat.fuse(pmat.take, replay=True)
    failures.append((IndexError, lambda: lookup(small, small + 5)))

    def exercise():
        fused([x], scalar), replayed([x], scalar), replayed([out], rate=scalar), replayed((x,), 1)
        lookup(small, small)
        x.add(scalar), x.add(scalar, target=out), x.add(x.T, inplace=True), x.add([scalar]), x[1:].sum(1)
        np.add(x, scalar), np.clip(x, a_min=0, a_max=scalar), np.trapezoid(x, dx=scalar)
        np.diff(x, 0), np.modf(x)
        pmat.tril(x, target=out), pmat.tril(x, target=x)
        for kind, call in failures:
            with pytest.raises(kind, match=r"^(add|add.reduceat|diff|numpy.sum|take): "):
                call()
        gc.collect(1)

    watched = [
        x,
        out,
        scalar,
        x._storage,
        out._storage,
        x._layout,
        x.dtype,
        small._storage,
        huge._storage,
        PMAT,
    ]
    exercise()
    exercise()  # A call that is noted for a shortcut fills other caches.
    shortcuts.forget()
    gc.collect()
    before = list(map(sys.getrefcount, watched))
    for _ in range(20):
        exercise()
    shortcuts.forget()
    gc.collect()
    assert list(map(sys.getrefcount, watched)) == before
    result = weakref.ref(x + x)
    assert result() is None


def test_large_blocks_are_aligned_and_reused_within_a_bound(extension):
    def address(matrix):
        return matrix.mat.ctypes.data

    assert {address(each) % 64 for each in [pmat.empty(1001 + n) for n in range(8)]} == {0}
    first = pmat.empty(1_234_567)
    view, place = first[5:], address(first)
    del first
    assert address(pmat.empty(1_234_567)) != place
    del view
    assert address(pmat.empty(1_234_567)) == place

    together = [pmat.empty(5_000_000 + extra) for extra in range(12)]
    del together
    assert 200 << 20 < extension.spare_bytes() <= 256 << 20
    assert np._core.multiarray.get_handler_name(np.empty(1_234_567)) == "default_allocator"


def test_a_snapshot_can_be_resized_like_any_array():
    array = pmat.arange(100_000).to_numpy()
    array.resize(300_000, refcheck=False)
    assert (array[99_999], array[100_000:].any()) == (99_999, False)


def test_a_finalizer_may_set_a_context_variable_during_an_allocation():
    script = """
        import gc
        class Cyclic:
            def __init__(self): self.itself = self
            def __del__(self):
                with np.errstate(all="ignore"): pass
        x = pmat.ones(8192)
        for turn in range(20_000):
            Cyclic()
            padding = [[] for _ in range(turn % 7)]
            gc.set_threshold(1 + turn % 11)
            total = x + x
        print(total[0].item(), gc.isenabled())
    """
    assert output_of(script) == "2.0 True"


def test_a_free_threaded_python_never_loads_it():
    script = "import sys; sys.abiflags = 't'\n" + SAMPLE + "print('pmat._native._extension' in sys.modules)"
    result = python("-W", "error", "-c", script)
    assert result.stderr == ""
    assert result.stdout.splitlines()[1:] == ["it needs the GIL, and this Python is free-threaded", "False"]
