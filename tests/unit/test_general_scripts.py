"""A function that keeps meeting new sizes gets general scripts, and nothing else about it changes."""

import gc
import math
import signal
import sys
import threading
from functools import partial

import numpy as np
import pytest

import pmat
from pmat._ir.dtypes import FLOAT64
from pmat._ir.formulas import Worksheet
from pmat._ir.memory import host_address
from pmat._ops.elementwise.records import RECORDS
from pmat._ops.linalg import product
from pmat._ops.statistical.records import REDUCTIONS
from pmat._process import journal
from pmat._runtime import gate, general
from pmat._runtime.shortcuts import shortcut
from pmat.backends import _selection
from pmat.backends._numpy import backend, background
from pmat.backends._numpy.backend import NumpyBackend
from pmat.backends._numpy.launching import native_form
from tests import paths
from tests.machines import hosts
from tests.parity.harness import assert_same_bits
from tests.processes import output_of

CALLS = [
    *("v.copy()", "x.T.astype('float32')", "np.diff(v)"),
    *("v + 1", "v * v", "np.exp(v)", "x - x[0]", "v > 0.5", "v.__iadd__(2)", "np.add(v, 1, out=x[:, 1])"),
    *("v.sum()", "v.std()", "v.max()", "x.sum(0)", "x.sum(1)", "v.cumsum()", "v @ v", "x @ x[0]", "v @ x"),
    *(
        "v[v > 0.5]",
        "v[v > 2]",
        "x[v > 0.5]",
        "v[i]",
        "np.concatenate([v, v[:0], v[3:]])",
        "np.zeros_like(v)",
    ),
    *("v[k:-3]", "v[::-1][: k // 2]", "x[k]", "v[:count]", "x.reshape(-1)", "pmat.zeros((k, 4))"),
    *("v * array", "v + k / 7", "np.concatenate([v, array])", "np.delete(v, k)", "np.linalg.norm(v)"),
    *("v.__setitem__(slice(k), k / 7) or v", "x[:, :2].T"),
    *("np.compress(v > 0.5, v)", "pmat.arange(k, dtype=int)", "np.arange(1, k, like=v)", "v.argsort()"),
]


@pytest.fixture(autouse=True)
def fresh(extension):
    paths.forget_plans()
    with paths.entered(paths.COMPILED):
        yield
    paths.forget_plans()


def exact_plans():
    return gate._plan.cache_info().misses


def call_of(code, length):
    rng = np.random.default_rng(length)
    arrays = {"v": rng.random(length), "x": rng.random((length, 4)), "i": rng.permutation(length)}
    names = {"np": np, "pmat": pmat, "array": rng.random(length), "k": length // 3}
    names |= {name: pmat.PMAT(x) for name, x in arrays.items()}
    return partial(eval, code, names | {"count": pmat.PMAT(names["k"])})


def python_run_by(call):
    """The names of pmat's functions that it enters, and its result."""
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        result = call()
    finally:
        sys.setprofile(None)
    return {code.co_name for code in frames if code.co_filename.startswith(pmat.__path__[0])}, result


@pytest.mark.parametrize("code", CALLS)
def test_new_sizes_run_no_python_and_give_the_same_bits(code):
    lengths, expected = range(1000, 1100, 20), []
    for length in lengths:
        general.forget()
        expected.append(call_of(code, length)())
    paths.forget_plans()
    for length in range(1001, 1101, 2):
        call_of(code, length)()
    for length, wanted in zip(lengths, expected, strict=True):
        functions, result = python_run_by(call_of(code, length))
        assert not functions
        assert result._layout is wanted._layout
        assert (result.mat.strides, result.mat.flags.fnc) == (wanted.mat.strides, wanted.mat.flags.fnc)
        assert result._held.flags.c_contiguous == wanted._held.flags.c_contiguous
        assert_same_bits(result.to_numpy(), wanted.to_numpy())


def test_lapack_is_not_planned_for_a_new_size_and_still_finds_a_failure():
    rng = np.random.default_rng(0)
    for side in range(20, 50):
        a, b = rng.random((side, side)), rng.random(side)
        functions, x = python_run_by(partial(np.linalg.solve, pmat.PMAT(a), pmat.PMAT(b)))
        assert_same_bits(x.to_numpy(), np.linalg.solve(a, b))
    assert functions == {"_by_ufunc", "check"}
    with pytest.raises(np.linalg.LinAlgError, match=r"^solve: Singular matrix"):
        np.linalg.solve(pmat.ones((50, 50)), pmat.ones(50))


def test_a_function_that_needs_the_value_of_a_size_still_needs_no_plans():
    x = pmat.arange(100.0)

    @shortcut
    def by_the_root(v):
        return gate.apply(RECORDS["add"], (v, math.sqrt(len(v))))

    for length in range(10, 60):
        before = exact_plans()
        assert by_the_root(x[:length]).tolist() == [n + math.sqrt(length) for n in range(length)]
    assert exact_plans() == before


def test_draws_of_new_sizes_need_no_plans_and_keep_their_stream():
    pieces, generator = [], pmat.random.Generator(0)
    for length in [*range(20, 50), *range(50, 60), *range(50, 60)]:
        if len(pieces) == 30:
            before = exact_plans()
        pieces.append(generator.uniform(length))
    assert exact_plans() == before
    other = pmat.random.Generator(0)
    for piece in pieces:
        general.forget()
        assert_same_bits(piece.to_numpy(), other.uniform(piece.size).to_numpy())


def test_every_slice_of_a_new_size_is_numpys():
    array, rng = np.arange(60.0), np.random.default_rng(0)
    x = pmat.asarray(array)
    for length, start, stop, step in rng.integers([0, -70, -70, -3], [60, 70, 70, 4], (600, 4)).tolist():
        key = slice(start if start % 5 else None, stop if stop % 5 else None, step or None)
        assert x[:length][key].tolist() == array[:length][key].tolist()


def test_a_number_that_a_function_looks_at_is_never_taken_for_another():
    x = pmat.arange(1.0, 101.0)
    for length in range(10, 100):
        exponent, axis = (2, 3, 0.5)[length % 3], (-1, -2)[length % 2]
        assert_same_bits((x[:length] ** exponent).to_numpy(), (x**exponent).to_numpy()[:length])
        assert pmat.ones((length, 4)).sum(axis).shape == ((length,) if axis == -1 else (4,))
        assert pmat.full(length, length).tolist() == [length] * length
        assert np.power(x[:length], 9)[1].item() == 512


@pytest.mark.parametrize("first", [-0.0, math.nan, -(2**63)])
def test_no_bits_of_a_number_make_a_script_serve_any_other(first):
    doubled = shortcut(lambda length, value: pmat.zeros(length).fill(value * 2.0))
    for length in range(10, 40):
        doubled(length, first)
    assert doubled(40, type(first)(3)).tolist() == [6] * 40


def test_a_general_script_follows_the_settings(monkeypatch):
    for dtype in ("float64", "float32"):
        monkeypatch.setattr(pmat.config, "floatX", dtype)
        assert all(pmat.zeros(length).dtype == dtype for length in range(10, 40))


def test_a_host_library_gets_its_downloads_at_any_size():
    x, names = pmat.arange(100.0), {"__name__": "scipy.stats", "np": np}
    for length in range(10, 40):
        assert type(eval("np.ravel(v)", names, {"v": x[:length]})) is np.ndarray


def test_a_host_array_of_a_new_size_is_never_taken_for_a_matrix():
    for length in range(10, 40):
        array = np.zeros(length)
        assert pmat.asarray(array).fill(1).tolist() == array.tolist() == [1] * length
        with pytest.raises(TypeError, match="add: can write only into a PMAT"):
            pmat.add(array, 1, target=array)


def test_a_rehearsal_has_no_effect_and_warns_of_nothing():
    x, before = pmat.zeros(100), pmat.memory_stats()["allocations"]
    for length in range(1, 100):
        x[:length] += 1
    assert pmat.memory_stats()["allocations"] == before
    assert x.tolist() == [*range(99, -1, -1)]
    with hosts.entered(NumpyBackend(jit=True)), pytest.warns(np.exceptions.ComplexWarning) as caught:
        [pmat.asarray(np.ones(length, complex)).astype("float64") for length in range(10, 40)]
    assert len(caught) == 30


def test_no_finalizer_runs_in_a_rehearsal_though_another_thread_meets_new_sizes():
    x, collecting = pmat.ones(100), []

    @shortcut
    def watched(v):
        if journal.rehearsal():
            other = threading.Thread(target=lambda: [x[:length] * x[:length] for length in range(10, 40)])
            other.start()
            other.join()
            collecting.append(gc.isenabled())
        return v

    for length in range(10, 40):
        watched(x[:length])
    assert collecting == [False]
    assert gc.isenabled()


def test_a_signals_handler_waits_for_the_end_of_a_rehearsal_and_its_error_is_heard():
    x, seen = pmat.ones(100), []

    def time_out(*_):
        seen.append((x + 1).tolist()[0])
        raise TimeoutError

    @shortcut
    def signalling(v):
        if journal.rehearsal():
            signal.raise_signal(signal.SIGUSR1)
        return v

    usual = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError):
            [signalling(x[:length]) for length in range(10, 40)]
        with pytest.raises(TimeoutError):
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, usual)
    assert seen == [2, 2]
    assert gc.isenabled()


def test_a_script_that_is_interrupted_in_a_check_passes_the_error_on():
    errors = []

    def check(number):
        if errors:
            raise errors.pop()

    checked = shortcut(lambda v, number: journal.computed(check, number) or v.copy())
    for _ in range(5):
        checked(x := pmat.ones(3), 2.5)
    errors.append(TimeoutError())
    with pytest.raises(TimeoutError):
        checked(x, 2.5)


def test_integers_that_are_equal_only_in_some_calls_are_known_to_be_so():
    x = pmat.asarray(np.random.default_rng(0).random(100))
    for length in range(50, 100):
        twice = np.partition(x[:length], [20, 20 if length > 80 else 30])
        np.flip(tall := x[:length].reshape((1,) * 10 + (-1,)), (9, 10))
    assert twice.tolist() == np.partition(x[:99], 20).tolist()
    with pytest.raises(ValueError, match="name one axis twice"):
        np.flip(tall, (10, 10))


def test_a_size_that_outgrows_64_bits_is_still_compared_with_a_limit_beyond_them():
    is_countable = shortcut(lambda v: v.shape[0] * 2**56 < 2**64)
    assert [is_countable(pmat.empty(length)) for length in range(10, 300, 5)] == [True] * 50 + [False] * 8


PLANNED = {
    "sum of vectors": (RECORDS["add"], None, lambda m, n: [(m * n,), (m * n,)]),
    "sum with a row": (RECORDS["add"], None, lambda m, n: [(m, n), (n,)]),
    "total": (REDUCTIONS["sum"], (None, False), lambda m, n: [(m * n,), float]),
    "totals of columns": (REDUCTIONS["sum"], (0, False), lambda m, n: [(m, n), float]),
    "totals of rows": (REDUCTIONS["sum"], (1, True), lambda m, n: [(m, n), float]),
    "product": (product._DOT, product._PRODUCT_ALONE, lambda m, n: [(m, n), (n,), bool, bool]),
}


@pytest.mark.parametrize("name", PLANNED)
def test_a_general_script_has_the_very_kernel_and_table_of_an_exact_plan(name, extension, monkeypatch):
    def note(model, places, sheet, *arguments):
        scratch_bytes, size, *table = extension.numbers_from(tuple, places, sheet)
        launches.append(model.form._replace(table=tuple(table), scratch_bytes=scratch_bytes, size=size))

    monkeypatch.setattr(extension, "launch_from", note)
    (op, options, kinds_for), served = PLANNED[name], 0
    for m, n in (2 ** np.random.default_rng(0).uniform(1, 11, (150, 2))).astype(int).tolist():
        operands = [pmat.empty(x, FLOAT64) if type(x) is tuple else x() for x in kinds_for(m, n)]
        launches, kinds = [], [getattr(x, "_layout", type(x)) for x in operands]
        result = gate.apply(op, tuple(operands), None, False, options)
        exact = gate._plan(op, options, None, _selection.host(), None, *kinds)
        assert result._layout is exact.out
        assert launches in ([], [native_form(exact.task.compile())])
        served += len(launches)
    assert served >= 30


def test_small_work_that_has_no_kernel_gets_general_scripts_on_numpy(monkeypatch):
    monkeypatch.setattr(backend, "_SECONDS_BEFORE_WAITING", math.inf)
    x = np.random.default_rng(0).integers(-9, 9, (100, 3), "int16")
    with hosts.entered(NumpyBackend(jit=True)):
        for length in range(70, 100):
            before, part = exact_plans(), pmat.asarray(x)[:length]
            assert_same_bits((part ^ 5).to_numpy(), x[:length] ^ 5)
            assert_same_bits(part.max(1).to_numpy(), x[:length].max(1))
            assert_same_bits(part[pmat.asarray(x[:length, 0])].to_numpy(), x[:length][x[:length, 0]])
    assert exact_plans() == before


@pytest.mark.parametrize("waits", [True, False])
def test_small_work_of_new_sizes_moves_to_its_kernel_once_it_is_hot(waits, monkeypatch):
    monkeypatch.setattr(backend, "_SECONDS_BEFORE_WAITING", 0)
    monkeypatch.setattr(background, "HOT_SECONDS", 0)
    monkeypatch.setattr(background._worker, "request", lambda job: jobs.append(job))
    array, jobs = np.arange(200.0), []
    with hosts.entered(host := NumpyBackend(jit=True, waits=waits)):
        host._toolchain.loops = None
        if not waits:
            host._never_waiting(host._toolchain)._compilers.append(None)  # As if the cache were empty.
        x = pmat.asarray(array)
        for length in range(10, 100):
            if length == 30:
                assert "timed" in python_run_by(lambda: x[:30] * x[:30])[0]
                for job in jobs:
                    job.outcome = host._toolchain._compile(job.kernel)
            assert (x[:length] * x[:length]).tolist() == (array[:length] ** 2).tolist()
        assert not python_run_by(lambda: x[:150] * x[:150])[0]


def test_a_size_that_stays_gets_its_own_script_in_the_end():
    x = pmat.ones(100)
    for length in range(10, 60):
        np.diff(x[:length]).sum()
    before = exact_plans()
    for _ in range(600):
        np.diff(x[:77]).sum()
    assert exact_plans() > before
    general.forget()
    assert not python_run_by(lambda: np.diff(x[:77]).sum())[0]


def test_a_number_that_is_a_size_gets_its_own_script_only_if_it_stays():
    for length in range(10, 60):
        pmat.ones(length)
    before = exact_plans()
    assert [pmat.ones(length).size for length in range(100, 1300)] == [*range(100, 1300)]
    assert exact_plans() == before
    for _ in range(600):
        pmat.ones(77)
    assert exact_plans() > before


def test_a_target_of_a_new_size_may_overlap_an_operand():
    for length in range(10, 40):
        x = pmat.arange(100.0)
        x[:length].add(x[:length], target=x[30 : 30 + length])
        assert x[30 : 30 + length].tolist() == [*range(0, 2 * length, 2)]


def test_new_sizes_that_break_a_rule_raise_as_ever():
    x = pmat.ones(100)
    for length in range(10, 40):
        x[:length].add(x[:length], target=x[50 : 50 + length]), x[:length] @ x[:length], x[:length].max()
        pmat.asarray(np.ones(length, "int8")) + 1, x[:length][np.arange(length)], x[:length][length - 1]
    with pytest.raises(IndexError, match=r"getitem: index 41 is out of range for axis 0 of shape \(41,\)"):
        x[:41][np.arange(1, 42)]
    with pytest.raises(IndexError, match=r"getitem: index 41 is out of range for axis 0 of shape \(41,\)"):
        x[:41][41]
    with pytest.raises(ValueError, match=r"add: shapes \(41,\) and \(42,\) do not broadcast"):
        x[:41].add(x[:42], target=x[50:91])
    with pytest.raises(ValueError, match=r"add: the result has shape \(41,\), but the target has \(42,\)"):
        x[:41].add(x[:41], target=x[50:92])
    with pytest.raises(ValueError, match="add: the target is read-only"):
        x[:41].add(x[:41], target=pmat.broadcast_to(x[0], (41,)))
    with pytest.raises(ValueError, match="do not align: 41 is not 42"):
        x[:41] @ x[:42]
    with pytest.raises(ValueError, match="has no elements"):
        x[:0].max()
    with pytest.raises(OverflowError, match="add: 300 does not fit in int8"):
        pmat.asarray(np.ones(41, "int8")) + 300


def test_a_new_size_that_is_too_large_is_a_memory_error_with_the_ops_name():
    one = pmat.ones(())
    for length in range(2**18, 2**18 + 20):
        pmat.broadcast_to(one, (length,)) + 1
    for length in (2**58, 2**59 + 1):
        with pytest.raises(MemoryError, match="add"):
            pmat.broadcast_to(one, (length,)) + 1
    with pytest.raises(ValueError, match="too big"):
        pmat.broadcast_to(one, (2**61,))


def test_a_size_that_a_general_script_has_served_can_be_traced_and_differentiated():
    x = pmat.arange(100.0)
    for length in range(10, 40):
        (x[:length] * x[:length]).sum()
    assert pmat.fuse(lambda v: (v * v).sum())(x[:39]).item() == sum(n * n for n in range(39))
    assert pmat.grad(lambda v: (v * v).sum())(x[:39]).tolist() == [*range(0, 78, 2)]


USES = [float, int, range, str, repr, "{}".format, math.sqrt, lambda n: n / 2, lambda n: n * 0.5]


@pytest.mark.parametrize("use", [*USES, lambda n: n <= math.nan, lambda n: n in {5}])
def test_a_formula_never_gives_its_value_away(use):
    with pytest.raises(TypeError):
        use(Worksheet([5]).inputs[0])


def test_equal_layouts_stay_one_object_while_those_that_nothing_holds_are_freed():
    """In a process of its own, since the table has room in proportion to all the layouts that are held."""
    script = """
        import sys
        whole = pmat.ones(30_000)._layout
        held, before = [whole.viewed((n,), (-1,)) for n in range(3000)], sys.getallocatedblocks()
        for length in range(30_000):
            whole.viewed((length,), (3,))
        assert sys.getallocatedblocks() - before < 60_000  # Each has five.
        assert all(each is whole.viewed((np.int64(n),), (-1,)) for n, each in enumerate(held))
        assert held[1] is whole.viewed((1,), (5,))
    """
    output_of(script)


def test_a_freed_block_serves_a_size_that_is_nearly_its_own():
    for length in (100, 10_000, 1_000_000):
        [pmat.empty(other) for other in range(length - 30, length)]
        address = host_address((x := pmat.empty(length))._held)
        del x
        assert host_address(pmat.empty(length + 1)._held) == address
