"""A call that recurs skips its Python, and nothing else about it changes."""

import copy
import gc
import inspect
import itertools
import pickle
import sys
import tracemalloc
import warnings
import weakref
from functools import partial
from operator import setitem

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ops.random import numpy_variates
from pmat._runtime import foreign, gate, scripting, shortcuts
from pmat._runtime.matrix import counts, owner
from pmat.backends import _selection
from pmat.backends._numpy import backend, warming
from pmat.random import Generator
from tests import paths
from tests.parity.harness import assert_same_bits

CALLS = [
    *("x + h", "h * x", "x @ h", "x.__setitem__(k, h[0])", "x[h_i]"),
    *("np.int64(k) * x", "np.add(x, np.float32(n), out=y)", "x.__setitem__(k, np.float32(n))", "h @ x"),
    *("np.dot(h, x)", "np.vstack([x, h])", "np.copyto(x, h)", "np.add.at(x, h_i, n)"),
    *("x + y", "x * n", "n - x", "c * x", "-x", "x * x", "x < n", "x @ y", "x.T", "x.sum(0)", "x.max()"),
    *("x[k]", "x[-k, 1]", "x[k : k + 2, None]", "x[..., ::-1]", "x[np.int64(k)]", "x[i]", "x[i, i]"),
    *("x.reshape(-1, 8)", "x.T.ravel()", "x.astype('float32')", "x.copy()", "pmat.concatenate([x, y], 1)"),
    *(
        "np.add(x, n)",
        "np.add(x, y, out=y)",
        "np.where(x > y, x, n)",
        "np.clip(x, -n, n)",
        "np.sum(x, axis=1)",
    ),
    *(
        "np.zeros((2, 3), like=x)",
        "np.zeros_like(x)",
        "np.split(x, 2)",
        "np.diff(x)",
        "np.roll(x, 1, 0)",
        "np.shape(x)",
    ),
    *("float(x[k, 0])", "bool(x[0, k])", "int(i[k])", "x.item(2, 1)", "i[k].__index__()"),
    *("x.tolist()", "x.tobytes()", "x.T.tobytes('F')", "x.T.to_numpy().tobytes('A')", "x.view('int64')"),
    *("x.diagonal(1)", "np.shares_memory(x, y)", "np.append(x, 1.5)", "pmat.broadcast_shapes((2, 1), 3)"),
    *("x.real", "x.squeeze()", "np.real(x)", "np.squeeze(x)", "x[0].item(k)", "x.item(k)", "float(i[k])"),
    *("np.add(x, x, out=y, where=x > 0)", "pmat.tril(x, target=y)"),
    *("x.__iadd__(n)", "x.__imul__(x)", "x.fill(n)", "x.__setitem__(k, y[0])", "x.__setitem__((k, 1), n)"),
    *("x.__setitem__(k, x[k].__iadd__(y[1]))", "x.__setitem__(3, x[k])", "x.__setitem__((k, 0), y[1, 1])"),
    *("x[[k, i[0]]]", "x + [1, 2, 3, 4]", "PMAT(x.T)", "PMAT(h)", "len(x)"),
]


@pytest.fixture(autouse=True)
def fresh(extension):
    shortcuts.forget()


def names_for(turn, convert):
    rng = np.random.default_rng(turn)
    arrays = {
        "x": rng.integers(-2, 3, (4, 4)) / 2,
        "y": rng.integers(9, size=(4, 4)) / 4,
        "i": rng.permutation(4),
    }
    numbers = {
        "k": 1 + turn % 2,
        "n": turn + 0.5,
        "c": np.float64(turn),
        "h": np.eye(4) + turn,
        "h_i": rng.permutation(4),
    }
    return {"np": np, "pmat": pmat, "PMAT": PMAT, **numbers, **{key: convert(x) for key, x in arrays.items()}}


def outcome(code, names):
    before = counts.allocations
    result = eval(code, names)
    allocations = counts.allocations - before
    parts = [*(result if isinstance(result, list) else [result]), names["x"], names["y"]]
    described = [
        (x._layout, x.tobytes(), [(x is names[key], np.shares_memory(x, names[key])) for key in "xy"])
        if isinstance(x, PMAT)
        else (type(x), x)
        for x in parts
    ]
    return type(result), allocations, described


def test_a_shortcut_does_what_the_function_does(path):
    for code in CALLS:
        expected = []
        for turn in range(5):
            shortcuts.forget()
            expected.append(outcome(code, names_for(turn, PMAT)))
        assert [outcome(code, names_for(turn, PMAT)) for turn in range(5)] == expected, code


def files_run_by(call, *arguments):
    files = set()
    sys.setprofile(lambda frame, event, _: event == "call" and files.add(frame.f_code.co_filename))
    try:
        call(*arguments)
    finally:
        sys.setprofile(None)
    return files


@pytest.mark.parametrize("code", CALLS)
def test_a_call_that_recurs_runs_no_python_above_the_backend(code):
    for turn in range(9):
        files = files_run_by(eval, code, names_for(turn, PMAT))
    assert not [name for name in files if any(f"pmat/_{layer}/" in name for layer in ("facade", "interop"))]
    assert not [name for name in files if "pmat/_runtime/" in name or name.endswith("records.py")]


@pytest.mark.parametrize("code", ["c < x", "x[[t, 0]]", "x[t, i]", "setitem(x, ([t, 0], slice(2)), 1)"])
def test_new_numbers_in_a_key_or_an_array_of_rank_0_need_no_python_at_the_gate(code):
    x, i = pmat.zeros((99, 2)), PMAT([0, 1])
    for t in range(12):
        files = files_run_by(eval, code, {"x": x, "i": i, "t": t, "c": np.float64(t), "setitem": setitem})
    assert gate.__file__ not in files


DRAWS = [
    *("uniform(3)", "uniform((2, 2), -n, n)", "normal(3, n, y[1, 1])", "normal(target=x)", "integers(3, 9)"),
    *(
        "normal(mean=x, std=n)",
        "normal(mean=h[0], std=y[0])",
        "permutation(9)",
        "shuffle(x)",
        "choice(2, a=x)",
    ),
    "categorical(p=y + 1)",
]


def test_a_draw_that_recurs_goes_on_in_its_own_stream_without_its_python(path):
    def draws(code, before_each):
        generators, outcomes = [Generator(0), Generator(1)], []
        for turn in range(8):
            before_each()
            names = {**names_for(turn, PMAT), "rng": generators[turn % 2]}
            outcomes.append((outcome(f"rng.{code}", names), names["rng"].state))
        return outcomes, files_run_by(eval, f"rng.{code}", {**names, "rng": Generator(2)})

    for code in DRAWS:
        (expected, _), (actual, files) = draws(code, shortcuts.forget), draws(code, lambda: None)
        assert actual == expected, code
        assert path != paths.COMPILED or pmat.random.__file__ not in files, code


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
def test_a_draw_that_recurs_still_checks_everything_and_fails_without_advancing(path, monkeypatch):
    rng, std, failures = Generator(0), pmat.ones(2), []
    fill = numpy_variates.words
    monkeypatch.setattr(numpy_variates, "words", lambda *given: failures[0] / 0 if failures else fill(*given))
    often(lambda: (rng.uniform(2, 0.0, 1.0), rng.normal(2, 0, std), rng.normal(2, 0, std[0]), rng.uniform(7)))
    before = rng.state
    std[0] = -1
    for call, text in [
        (lambda: rng.uniform(2, 2.0, 1.0), "low must be below high"),
        (lambda: rng.uniform(2, 0.0, np.inf), "high must be finite"),
        (lambda: rng.normal(2, 0, std), "std must not be negative"),
        (lambda: rng.normal(2, 0, std[0]), "std must not be negative"),
    ]:
        with pytest.raises(ValueError, match=f"{text}.* The order of arguments"):
            call()
    failures.append(1)
    with pytest.raises(ZeroDivisionError):
        rng.uniform(7)
    assert rng.state == before
    rng.state = last = {**before, "position": 2**64 - 7}
    with pytest.raises(ValueError, match=r"^uniform: .* draws left"):
        rng.uniform(7)
    assert rng.state == last


def test_subscripts_agree_with_numpy_wherever_they_start():
    rng, array = np.random.default_rng(0), np.arange(120).reshape(4, 5, 6)[::-1, :, 1:]
    x = PMAT(array, copy=False)
    items = [None, ..., 0, 3, -1, -4, 4, 7, np.uint8(2), slice(None), slice(1, 3), slice(2, 4), slice(3, 1)]
    items += [slice(None, None, -2), slice(-9, 2), slice(np.int64(3), 10**30), slice(0, 1, 0), slice(1.0, 2)]
    for _ in range(400):
        key = tuple(items[each] for each in rng.integers(len(items), size=rng.integers(5)))
        for _ in range(4):
            try:
                expected = array[key]
            except (IndexError, TypeError, ValueError):
                with pytest.raises((IndexError, TypeError, ValueError), match=r"^getitem: "):
                    x[key]
            else:
                assert_same_bits(x[key], np.asarray(expected))


@pytest.mark.parametrize("path", [paths.PLAIN, paths.CUDA], indirect=True)
@pytest.mark.parametrize(
    "key", ["t, i", "i, ..., t", "..., t, m", "m, t", "t : t + 2, None, i", "i[0], t", "True, t", "[t, 0], t"]
)
def test_numbers_beside_arrays_pick_what_they_do_in_numpy_wherever_they_start(path, key):
    array = np.arange(256.0).reshape(4, 4, 4, 4)
    theirs = {"x": array, "i": np.array([2, 0]), "m": np.eye(4, dtype=bool)}
    ours = {name: PMAT(each) for name, each in theirs.items()}
    for t in [0, 0, 0, 1, 2, -4]:
        for names in (ours, {**theirs, "x": ours["x"]}, theirs):
            exec(f"x[{key}] = t + 0.5; picked = x[{key}]", {"t": t}, names)
        assert_same_bits(ours["picked"], theirs["picked"])
        assert_same_bits(ours["x"], array)


def often(call):
    for _ in range(8):
        result = call()
    return result


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "int8", "bool", "complex64"])
def test_an_element_is_stored_and_loaded_wherever_it_lies(path, dtype):
    numbers = [(0.5, -0.0, 1e-40, np.nan, 1e300), (0, 3, 127), (np.float32(1.5),), (np.uint64(9),), (True,)]
    places = [*itertools.product((0, -1, 1), (1, -2))]

    def stored(before_each):
        block, seen = pmat.zeros((4, 5), dtype), []
        x = block[:0:-1, 1::2]
        for number, place in itertools.product(itertools.chain(*numbers), places):
            before_each()
            x[place] = number
            seen.append((block._storage.tobytes(), repr(x.item(*place)), repr(x[place].item())))
            assert seen[-1][1] == repr(x._storage.item(place))
        return seen

    assert stored(lambda: None) == stored(shortcuts.forget)


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_an_element_is_moved_from_wherever_it_lies(path, dtype):
    expected = np.arange(20).astype(dtype).reshape(4, 5)
    x = PMAT(expected)
    for turn in range(12):
        for each in (x, expected):
            each[turn % 4, -turn % 5] = each[::-1].T[turn % 5, turn % 3]
            each[1, turn % 5] += each[0, 0]
    assert_same_bits(x.to_numpy(), expected)
    x[1, 1] = PMAT(np.int16(3))
    assert x[1, 1].item() == 3


def test_a_list_of_indices_is_read_as_numpy_reads_it():
    x, two = pmat.arange(4.0), PMAT(2)
    for key in ([two, -1], [np.int64(1)], [], [True, False] * 2, [[0], [two]], [1, PMAT(np.int8(3))]):
        assert often(partial(x.__getitem__, key)).tolist() == x[key].tolist() == np.arange(4.0)[key].tolist()
    for key, text in [([two, 4], "index 4 is out of range"), ([1, PMAT(1.0)], "holds integers or bools")]:
        with pytest.raises(IndexError, match=text):
            x[key] = 9
    x[[two, 0]] = x[[0, two]]
    assert x.tolist() == [2, 1, 0, 3]


def test_an_array_is_shared_as_it_would_be_without_the_extension(monkeypatch):
    def described(array):
        x = pmat.asarray(array)
        data = x._storage
        return x._layout, data.strides, data.flags.num, data.ctypes.data, id(owner(data)), x[None][:0].shape

    whole = np.arange(24.0).reshape(4, 6)
    arrays = [whole, whole.T, whole[1:2], whole[:, :1], whole[:, None], whole[0, 0, ...], whole[::-1]]
    arrays += [whole[:0], np.frombuffer(bytes(8), "int16"), whole.view(complex), whole.view(np.longlong)]
    found = [*map(described, arrays)]
    monkeypatch.setattr(foreign, "extension", None)
    assert found == [*map(described, arrays)]


def test_an_element_that_recurs_is_still_checked(path):
    small, fixed = pmat.zeros(3, "int8"), pmat.broadcast_to(pmat.zeros((), "int8"), (3,))
    often(lambda: (small.__setitem__(1, 5), small.item(1)))
    for call, error, text in [
        (lambda: small.__setitem__(1, 1000), OverflowError, "^setitem: 1000 does not fit in int8"),
        (lambda: small.__setitem__(3, 5), IndexError, "^setitem: index 3 is out of range"),
        (lambda: fixed.__setitem__(slice(None), 5), ValueError, "^setitem: the target is read-only"),
        (lambda: small.item(-4), IndexError, "^item: index -4 is out of range"),
        (lambda: pmat.fuse(small.item)(1), TypeError, "^item: a matrix has no values yet"),
    ]:
        with pytest.raises(error, match=text):
            call()
    with pytest.raises(AttributeError, match="__delitem__"):
        del small[1]
    assert small.tolist() == [0, 5, 0]


def test_a_recent_view_serves_a_trace_a_tape_and_a_journal(path):
    def through_views(x):
        x[0, 0] = 2.0
        return (x.T.real * (x * 1).T).sum()

    x = PMAT([[1.0, 2.0], [3.0, 4.0]])
    assert often(lambda: through_views(x.copy())).item() == 33
    assert pmat.fuse(through_views)(x.copy()).item() == 33
    assert pmat.grad(lambda x: through_views(x * 1))(x).tolist() == [[0, 4], [6, 8]]
    first_column, runs = counted(lambda x: x.T.ravel("F")[::2])
    assert [first_column(x * n).tolist() for n in range(8)] == [[n, 3 * n] for n in range(8)]
    assert len(runs) < 8


def test_a_recent_answer_serves_only_its_own_layouts_and_callers():
    x, y, z = pmat.ones((2, 1)), pmat.ones((2, 1)), PMAT([1j, 2j], name="z")
    call = compile("np.squeeze(x), np.shape(x)", "a library", "eval")
    for _ in range(8):
        assert [(each.real is each, np.shape(each)) for each in (x, z)] == [(True, (2, 1)), (False, (2,))]
        assert [np.shares_memory(x, each) for each in (y, x[:], x)] == [False, True, True]
        assert z.squeeze().name is None
        for module, kind in (("script", PMAT), ("scipy.stats", np.ndarray)):
            squeezed, shape = often(lambda: eval(call, {"__name__": module, "np": np, "x": x}))  # noqa: B023
            assert (type(squeezed), shape) == (kind, (2, 1))


def test_a_recent_script_serves_only_its_own_mode_and_no_trace():
    x, (doubled, runs) = pmat.ones(2), counted(lambda x: x + x)
    assert often(lambda: (doubled(x), float(x[0])))[0].tolist() == [2, 2]
    runs.clear()
    assert (doubled(x).tolist(), len(runs)) == ([2, 2], 0)
    with pmat.reproducible(False):
        assert (doubled(x).tolist(), len(runs)) == ([2, 2], 1)
    assert (pmat.fuse(doubled)(x).tolist(), len(runs)) == ([2, 2], 2)
    with pytest.raises(TypeError, match=r"^float: a matrix has no values yet"):
        pmat.fuse(lambda: float(x[0]))()


def test_a_subclass_may_replace_what_the_extension_serves():
    class Shifted(PMAT):
        T = "no transpose"

        def __getitem__(self, key):
            return super().__getitem__(key + 1)

    x = Shifted([1, 2])
    x[0] = 5
    assert (often(lambda: x[0]).item(), x.T, x.shape, x.tolist()) == (2, "no transpose", (2,), [5, 2])
    assert not hasattr(object.__new__(PMAT), "shape")


def test_numbers_that_sway_a_function_are_told_apart():
    x, small = PMAT([[1.0, 2.0], [3.0, 4.0]]), PMAT([1, 100], dtype="int8")
    for _ in range(8):
        assert [x.sum(axis).tolist() for axis in (0, 1)] == [[4, 6], [3, 7]]
        assert [(x[1] ** n).tolist() for n in (2, 1, 3.0)] == [[9, 16], [3, 4], [27, 64]]
        assert [(small * n).dtype for n in (True, 1, 1.0, np.int16(1))] == [
            "int8",
            "int8",
            "float64",
            "int16",
        ]
        assert [np.signbit(np.full(1, n, like=x)).item() for n in (0.0, -0.0)] == [False, True]
        assert [np.where(small > 1, *pair).tolist() for pair in ((1, 1), (1, 2))] == [[1, 1], [2, 1]]
        assert [(small < n).tolist() for n in (5, 1000, -(2**70))] == [[1, 0], [1, 1], [0, 0]]
        assert [small.clip(n, 50).tolist() for n in (3, -1000)] == [[3, 50], [1, 50]]
        assert (small + 1).tolist() == [2, 101]
        with pytest.raises(OverflowError, match=r"^add: 1000 does not fit in int8"):
            small + 1000


def test_overlap_and_indices_are_checked_on_every_call(path):
    x, y, picks = pmat.zeros((2, 2)), pmat.ones((2, 2)), PMAT([0, 1])
    often(lambda: (x.add(y.T, inplace=True), x.__setitem__(slice(1, None), y[:1]), x[picks]))
    x.overwrite([[1, 2], [3, 4]])
    assert x.add(x.T, inplace=True).tolist() == [[2, 5], [5, 8]]
    line, other = pmat.arange(5.0), pmat.ones(5)
    often(lambda: other.__setitem__(slice(1, None), line[:-1]))
    line[1:] = line[:-1]
    assert line.tolist() == [0, 0, 1, 2, 3]
    often(lambda: pmat.roll(line, 1, 0, target=other))
    assert pmat.roll(line, 1, 0, target=line[:]).tolist() == [3, 0, 0, 1, 2]
    often(lambda: pmat.tril(x.T, target=y))
    assert pmat.tril(x.overwrite([[1, 2], [3, 4]]).T, target=x).tolist() == [[1, 0], [2, 4]]
    with pytest.raises(IndexError, match=r"^getitem: index 2 is out of range"):
        x[PMAT([0, 2])]
    often(lambda: x[1, picks])
    with pytest.raises(IndexError, match=r"index 2 is out of range for axis 1 of shape \(2, 2\)"):
        x[1, PMAT([0, 2])]


def test_a_change_of_setting_is_never_missed(monkeypatch):
    def made():
        return often(lambda: (pmat.ones(2).dtype, pmat.ones(2).typ))

    assert made() == ("float64", "numpy")
    assert not any("/_ops/" in name for name in files_run_by(pmat.ones, 2))
    monkeypatch.setenv("PMAT_FLOATX", "float32")
    assert made() == ("float32", "numpy")
    shortcuts.forget()
    made()
    monkeypatch.setitem(vars(pmat.config), "floatX", "float64")
    assert made() == ("float64", "numpy")
    shortcuts.forget()
    made()
    monkeypatch.setenv("PMAT_BACKEND", "unknown")
    with pytest.raises(pmat.BackendError, match="unknown backend"):
        made()
    monkeypatch.delenv("PMAT_BACKEND")
    monkeypatch.setattr(_selection, "_chosen_for_process", other := backend.NumpyBackend(jit=False))
    assert pmat.ones(2)._layout.backend is other


def test_what_depends_on_values_is_never_skipped():
    x, z = pmat.arange(4.0), PMAT([1j])
    for n in [1, 2, 3] * 3:
        assert x[x < n].shape == np.nonzero(x < n)[0].shape == (n,)
        assert np.split(x, np.array([n]))[0].shape == x[: np.array(n)].shape == (n,)
        assert x[np.arange(4) < n].shape == np.repeat(x, np.array([0, n, 0, 0])).shape == (n,)
        assert np.array_equal(x, x * n) == (n == 1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        often(lambda: z.astype("float64"))
    assert len(caught) == 8
    calls = []
    often(lambda: np.apply_along_axis(lambda line: calls.append(1) or line, 0, x))
    assert len(calls) == 8


BRANCHING = [
    *("x[x > 0]", "x[i < k]", "x[:, i < k]", "np.nonzero(x > y)", "np.argwhere(x)", "np.delete(x, i[:k])"),
    *("np.bincount(i // k)", "np.trim_zeros(x[k])", "x[i[k]]", "x[i[0] : i[k]]"),
    *("np.unique(x)", "np.intersect1d(x, y)", "np.repeat(x[0], i // k)", "np.array_equal(i, i // k)"),
    *("x.__setitem__(x > 0, x[x > 0] + 1)", "x[h_i < k]"),
]


def plain(result):
    return [*map(plain, result)] if isinstance(result, tuple) else np.asarray(result).tolist()


@pytest.mark.parametrize("code", BRANCHING)
def test_a_script_goes_on_from_each_value_that_recurs(code):
    for turn in [*range(3)] * 20:
        ours, theirs = names_for(turn, PMAT), names_for(turn, np.copy)
        results = []
        files = files_run_by(lambda: results.append(eval(code, ours)))  # noqa: B023
        assert plain((*results, ours["x"])) == plain((eval(code, theirs), theirs["x"]))
    assert not [name for name in files if "pmat/_runtime/" in name or "pmat/_facade/" in name]


def counted(function):
    """A shortcut, and a list that grows whenever the function itself runs."""
    runs = []
    return shortcuts.shortcut(lambda *operands: runs.append(1) or function(*operands)), runs


def test_nothing_with_an_effect_or_a_high_cost_comes_before_a_branch():
    stepped, runs = counted(lambda x: pmat.zeros(x[:].add(1, inplace=True).item()))
    x = PMAT([0])
    assert [len(stepped(x.fill(n))) for n in (1, 1, 1, 1, 2, 3)] == [2, 2, 2, 2, 3, 4]
    assert len(runs) == 6
    for size, has_a_script in ((10, True), (10_000, False)):
        distinct, runs = counted(lambda x: pmat.zeros(pmat.sort(x)[0].item()))
        x = pmat.ones(size, "int64")
        assert len(often(lambda: distinct(x))) == 1  # noqa: B023
        assert (len(runs) < 8) == has_a_script


def test_counts_that_keep_changing_keep_a_bounded_number_of_arms(monkeypatch):
    x = PMAT(np.arange(600))
    tail, _ = counted(lambda x, start: x[int(start.item()) :])  # A general script cannot take `int`.

    def slice_from_each(starts, times):
        for start in starts:
            assert {len(tail(x, start)) for _ in range(times)} == {600 - start.item()}

    slice_from_each(x, 4)
    assert len(scripting._arms) == 1
    slice_from_each(x, 36)
    assert len(scripting._arms) == 512
    shortcuts.forget()
    monkeypatch.setattr(scripting, "_MOST_ARMS", 4)
    slice_from_each(x[:9], 36)
    assert sorted(scripting._arms[0][0]) == [5, 6, 7, 8]


def test_an_arm_serves_only_the_settings_that_it_was_made_for(monkeypatch):
    ones, _ = counted(lambda n: pmat.ones(n.item()))
    for dtype in ("float64", "float32", "float64"):
        monkeypatch.setitem(vars(pmat.config), "floatX", dtype)
        assert {ones(PMAT(n)).dtype.name for n in (1, 2) * 20} == {dtype}


def test_a_list_is_kept_by_its_values_and_made_anew_for_each_call():
    x = pmat.arange(5.0)
    for level in [0.25, 0.5] * 8:
        assert np.quantile(x, [level, 1]).tolist() == [4 * level, 4]
        made = np.asarray([level], like=x)
        assert made.tolist() == [level]
        made += 1
    assert not any("/sorting/" in name for name in files_run_by(np.quantile, x, [0.5, 1]))


def test_a_fused_call_or_a_gradient_inside_or_around_one_is_not_missed():
    x, out = pmat.ones(3), pmat.zeros(3)
    for turn in range(8):
        assert np.add(x * turn, x, out=out, where=x > 0).tolist() == [turn + 1] * 3
        assert pmat.fuse(lambda x: x * 2.0 + x)(x).tolist() == [3] * 3
        assert (x * 2.0 + x).sum().item() == 9
        assert pmat.grad(lambda x: (x * 2.0 + x).sum())(x).tolist() == [3] * 3


def test_a_shortcut_passes_for_its_function():
    x = pmat.ones(2)
    for function in (pmat.exp, pmat.sum, pmat.diff, PMAT.reshape, PMAT.take):
        assert inspect.isfunction(function)
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is weakref.ref(function)()
        assert repr(function).startswith(f"<function {function.__qualname__} ")
    assert pickle.loads(pickle.dumps(x.sum))().item() == 2
    assert str(inspect.signature(x.squeeze)) == "(axis: 'Axes' = None) -> 'PMAT'"
    with pytest.raises(TypeError, match=r"^PMAT.squeeze\(\) takes from 1 to 2 positional arguments"):
        x.squeeze(0, 0)


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
def test_making_taking_and_declining_shortcuts_leaks_nothing(path):
    names, small = names_for(0, PMAT), PMAT([1], dtype="int8")
    codes = [compile(code, "the call", "eval") for code in (*CALLS, "x[x > 0]", "x.__iadd__(x.T)", "x + [1]")]

    def exercise():
        for _ in range(5):
            for code in codes:
                eval(code, names)
            assert (small < 5).shape == (small < 1000).shape
            with pytest.raises(IndexError):
                names["x"][names["i"] + 3]
        shortcuts.forget()
        sys._clear_type_cache()  # It keeps the names that C code looks up.
        gc.collect()

    x = names["x"]
    watched = [
        x,
        x._storage,
        x._layout,
        names["y"],
        names["n"],
        names["c"],
        names["h"],
        small,
        PMAT.__add__,
        np.add,
    ]
    exercise()
    before = list(map(sys.getrefcount, watched))
    tracemalloc.start()
    try:
        exercise()
        blocks = len(tracemalloc.take_snapshot().traces)
        for _ in range(4):
            exercise()
        growth = len(tracemalloc.take_snapshot().traces) - blocks
    finally:
        tracemalloc.stop()
    assert list(map(sys.getrefcount, watched)) == before
    assert growth < len(codes)


def test_small_work_that_recurs_moves_to_a_kernel_with_the_same_bits(monkeypatch):
    monkeypatch.setattr(backend, "_SECONDS_BEFORE_WAITING", 0)
    x = PMAT(np.array([[-0.0, np.inf, 3], [0.5, -2, 1e-310]]))
    for call in (lambda: np.maximum(x, 0.0), lambda: x.max(0), lambda: x.T * x.T[::-1].sign()):
        first = call().to_numpy()
        for _ in range(3 * warming.FEWEST_CALLS):
            assert_same_bits(call(), first)
        assert files_run_by(call) == {__file__}


@pytest.mark.parametrize(("seconds", "timed"), [(2**-20, 42), (2**-10, 192)])
def test_only_some_quick_calls_are_timed_and_those_stand_for_the_rest(seconds, timed, monkeypatch):
    monkeypatch.setattr(warming, "perf_counter", itertools.count(0, seconds).__next__)
    calls, noted, better = [], [], [None]
    launch = warming.watched(calls.append, noted.append, lambda: better[0])
    for number in range(192):
        launch(number)
    assert (calls, len(noted), sum(noted)) == ([*range(192)], timed, 192 * seconds)
    better[0] = (later := []).append
    launch(1), launch(2)
    assert (later, len(calls)) == ([1, 2], 192)


def test_a_launch_that_another_thread_has_switched_to_is_never_replaced():
    first, second = [], []

    def overtaken():
        launch(1)
        return second.append

    finders = [lambda: first.append, overtaken]
    launch = warming.watched(print, print, lambda: finders.pop()())
    launch(2), launch(3)
    assert (first, second) == ([1, 2, 3], [])


def test_host_arrays_are_read_afresh_and_never_kept(path):
    x, storage = pmat.ones(4), np.zeros(5)
    unaligned = np.ndarray(4, float, storage, 1)
    for turn in range(6):
        array = np.arange(4.0) + turn
        unaligned[:] = array
        for operand in (array, array[::-1].copy()[::-1], array.astype(">f8"), unaligned):
            assert (x + operand).tolist() == (operand + x).tolist() == (array + 1).tolist()
            x[:] = operand
            assert x.tolist() == array.tolist()
            x.fill(1)
        assert x[np.array([turn % 4])].shape == (1,)
        assert PMAT(array).fill(0).shape == PMAT(array, "numpy", copy=False).add(1, inplace=True).shape
        assert PMAT(array).tolist() == PMAT([turn + 1.0, turn + 2, turn + 3, turn + 4]).tolist()
        assert (x * np.array(turn)).tolist() == [turn] * 4
        kept = np.broadcast_arrays(x, array)[1], pmat.asarray(array)
        array.resize((2, 2), refcheck=False)
        assert [each.to_numpy().shape for each in kept] == [(4,), (4,)]


def test_a_host_array_that_overlaps_the_target_is_read_first():
    x = pmat.zeros(3)
    often(lambda: x.add(np.zeros(3)[::-1], inplace=True))
    x.overwrite([1, 2, 4])
    assert x.add(x.mat[::-1], inplace=True).tolist() == [5, 4, 5]


def test_a_small_results_memory_is_recycled_only_once_nothing_can_see_it():
    x, looks = pmat.ones(2), [lambda y: y, lambda y: y[:], lambda y: y.mat, np.from_dlpack, lambda y: None]
    seen = [looks[turn % 5](x * turn) for turn in range(60)]
    assert [float(each[1]) for each in seen if each is not None] == [n for n in range(60) if n % 5 < 4]


def test_a_large_result_is_an_array_like_any_other_and_tracemalloc_sees_it():
    tracemalloc.start()
    try:
        for _ in range(4):
            before, x = tracemalloc.get_traced_memory()[0], pmat.empty(1 << 20)
            held, flags = tracemalloc.get_traced_memory()[0] - before, x._storage.flags.num
            assert (x.base, flags, x[1:]._storage.flags.owndata) == (None, np.empty(9).flags.num, False)
            del x
            assert tracemalloc.get_traced_memory()[0] - before < 1 << 20 < 7 << 20 < held
    finally:
        tracemalloc.stop()


def test_a_recycled_array_keeps_nothing_of_its_last_use():
    array, fixed = np.arange(24.0).reshape(4, 6), np.arange(24).reshape(2, 12)
    fixed.flags.writeable = False
    calls = [np.transpose, np.copy, np.flipud, lambda a: a[:, ::2], lambda a: a.T + 1, lambda a: a[:1]]
    for _ in range(8):
        for call, source in itertools.product(calls, (array, fixed)):
            found, expected = call(PMAT(source, copy=False))._storage, call(source)
            assert_same_bits(found, expected)
            for flag in ("C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE", "OWNDATA", "ALIGNED"):
                assert found.flags[flag] == expected.flags[flag]
            del found
            call(PMAT(source, copy=False))


def test_a_freed_view_lets_go_of_its_memory_and_a_subclass_of_its_attributes():
    class Labelled(PMAT):
        pass

    for _ in range(8):
        x = Labelled(array := np.zeros(4), copy=False)
        x.label, view = np.zeros(1), PMAT(array, copy=False)[1:]
        watched = [weakref.ref(each) for each in (array, x, x.label, view, view._storage)]
        unwatched = PMAT(array, copy=False)[1:]
        del array, x, view, unwatched
        assert [each() for each in watched] == [None] * 5


def test_what_is_read_back_or_made_of_a_number_is_new_in_every_call():
    x = pmat.zeros((2, 2))
    for turn in [*range(8), *[1] * 8]:
        values, listed = x.fill(turn).to_numpy(), x.tolist()
        values += 1
        listed[0].append(None)
        assert x.tolist() == x.to_numpy().tolist() == [[turn] * 2] * 2
        assert x.T.tobytes() == x.tobytes() == np.full(4, float(turn)).tobytes()
        assert np.append(x[0], turn).tolist() == [turn] * 3
        assert pmat.asarray(turn).add(1, inplace=True).item() == turn + 1
        assert [np.shares_memory(x[0], x[row]) for row in (1, 0)] == [False, True]
