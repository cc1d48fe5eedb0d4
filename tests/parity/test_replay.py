"""Replayed functions against the same functions run eagerly."""

import copy
import dataclasses
import functools
import gc
import inspect
import itertools
import pickle
import random
import threading
import types
import weakref
from array import array as PythonArray
from collections import ChainMap, OrderedDict, UserDict, deque, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._compile.replaying import replays
from pmat.errors import ParityError
from pmat.random import Generator
from pmat.training import FlatParameters, Parameter
from tests import paths
from tests.parity.harness import assert_same_bits

replayed = functools.partial(pmat.fuse, replay=True)
Pair = namedtuple("Pair", "first second")
RATE = 2.0

# What does not depend on the backend needs no kernel.
on_plain = pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)


@dataclasses.dataclass(frozen=True)
class Frozen:
    matrix: PMAT
    rate: float


@pytest.fixture
def traces(monkeypatch):
    """The names of the functions that are traced."""
    names, trace = [], replays.Replays._trace
    monkeypatch.setattr(
        replays.Replays, "_trace", lambda self, *x: names.append(self._name) or trace(self, *x)
    )
    return names


def vector(*values):
    return PMAT(np.array(values, float))


def scaled_by_global(x):
    return x * RATE


# Arguments and results


def test_the_python_runs_once_for_each_layout(path):
    calls = []

    @pmat.fuse(replay=True)
    def step(x, y):
        calls.append(x.shape)
        return x * y + 1

    results = [step(vector(n, 2), vector(3, n)) for n in range(3)]
    assert [each.tolist() for each in results] == [[1, 1], [4, 3], [7, 5]]
    assert step(vector(1, 2, 3), vector(1, 2, 3)).tolist() == [2, 5, 10]
    assert step(vector(1, 1), vector(1, 1)).tolist() == [2, 2]
    assert calls == [(2,), (3,)]


@on_plain
def test_trees_go_in_and_come_out(path, traces):
    @replayed
    def step(tree, *, extra):
        pair, (matrix,) = tree["pair"], tree["list"]
        total = pair.first + matrix * pair.second
        return {
            "a": [total, None, 3],
            "b": Pair(total, matrix),
            "c": OrderedDict(d=Frozen(-extra.matrix, 1.0)),
        }

    for n in range(3):
        x = vector(n)
        result = step({"pair": Pair(vector(1), 2), "list": [x], "none": None}, extra=Frozen(vector(n), 0.5))
        (total, nothing, three), pair = result["a"], result["b"]
        assert (total.tolist(), nothing, three, type(pair)) == ([1 + 2 * n], None, 3, Pair)
        assert pair.first is total
        assert pair.second is x
        assert (type(result["c"]), result["c"]["d"].matrix.tolist()) == (OrderedDict, [-n])
    assert len(traces) == 1


@on_plain
def test_the_order_of_keys_and_the_identity_of_arguments_count(path):
    first, is_one = replayed(lambda d: next(iter(d.values())) + 0), replayed(lambda x, y: x is y)
    a, b = vector(1), vector(2)
    assert [first(d).item() for d in ({"a": a, "b": b}, {"b": b, "a": a})] == [1, 2]
    assert [is_one(*pair) for pair in ((a, b), (a, a), (a, b), (b, b))] == [False, True, False, True]


@on_plain
def test_names_go_in_and_come_out(path):
    held = PMAT(1.0, name="a")
    step = replayed(lambda x: PMAT(x * held, name=x.name + held.name))
    found = [step(PMAT(1.0, name=name)).name for name, held.name in ("aa", "aa", "ba", "bc")]
    assert found == ["aa", "aa", "ba", "bc"]


def test_flat_parameters_are_a_tree(path, traces):
    @replayed
    def step(params, x):
        grads = pmat.grad(lambda p: (p["w"] * x).sum() + p["b"].sum())(params)
        params.flat -= grads.flat
        return params, grads

    for n in range(3):
        params = FlatParameters({"w": 2, "b": 1})
        same, grads = step(params, vector(n, 2))
        assert same is params
        assert (params.flat.tolist(), grads["w"].tolist()) == ([-n, -2, -1], [n, 2])
    assert len(traces) == 1


@on_plain
def test_flat_parameters_keep_their_own_grads(path):
    @replayed
    def step(params):
        params.flat -= params.grads.flat

    for n in (1, 2):
        params = FlatParameters({"w": 1})
        for _ in range(3):
            params.grads["w"] = n
            step(params)
        assert params.flat.item() == -3 * n


@on_plain
def test_numbers_and_options_are_told_apart(path, traces):
    x, numbers = (
        PMAT([1], dtype="int8"),
        [1, 1.0, True, 0.0, -0.0, np.float32(1), np.int16(1), 1j, float("nan")],
    )
    scale = replayed(lambda x, n: x * n)
    for n in [*numbers, *pickle.loads(pickle.dumps(numbers))]:
        assert_same_bits(scale(x, n), (x * n).to_numpy())
    assert len(traces) == len(numbers)
    pick, y = replayed(lambda x, key, dtype: x[key].astype(dtype)), vector(1, 2, 3)
    for key, dtype in [(slice(1), "int8"), (slice(2), "int8"), (slice(2), np.dtype("f4")), ((0,), float)] * 2:
        assert_same_bits(pick(y, key, dtype), y[key].astype(dtype).to_numpy())
    assert len(traces) == len(numbers) + 4


def test_only_work_with_equal_numbers_is_merged_and_never_two_draws(path):
    def step(x, rng):
        products = [x.dot(x, alpha=alpha) for alpha in (2.0, 2.0, 0.0, -0.0, 3.0)]
        return pmat.stack([*products, rng.uniform((2, 2)), rng.uniform((2, 2))])

    x, replayed = PMAT([[1.0, 2.0], [3.0, 4.0]]), pmat.fuse(step, replay=True)
    ours, theirs = Generator(0), Generator(0)
    for _ in range(2):
        assert_same_bits(replayed(x, ours).to_numpy(), step(x, theirs).to_numpy())


def test_each_call_returns_new_matrices_and_allocates_nothing_else(path):
    step, x, out = replayed(lambda x: (x * 2).cumsum(0) + 1), vector(1, 2), pmat.empty(2)
    first = step(x)
    assert step(x, target=out) is out
    before = pmat.memory_stats()["allocations"]
    x += 1
    second = step(x)
    assert step(x, target=out) is out
    assert pmat.memory_stats()["allocations"] - before == 1
    assert [each.tolist() for each in (first, second, out)] == [[3, 7], [5, 11], [5, 11]]


@on_plain
def test_targets_are_arranged_as_the_results_are(path):
    step, target = replayed(lambda x: {"a": x + 1, "b": (x * 3,)}), {"b": [pmat.empty(1)], "a": pmat.empty(1)}
    for n in range(2):
        assert step(vector(n), target=target) is target
        assert (target["a"].item(), target["b"][0].item()) == (n + 1, 3 * n)
    for wrong in (pmat.empty(1), {"a": target["a"], "c": target["b"]}, {**target, "c": pmat.empty(1)}):
        with pytest.raises(ValueError, match=r"^<lambda>: there are 2 results, so target must be arranged"):
            step(vector(1), target=wrong)


@on_plain
def test_a_result_can_be_computed_in_part_of_an_argument(path):
    @replayed
    def step(out, x):
        out[1] = x.cumsum(0)
        return out[1:].T

    for n in range(2):
        out = pmat.zeros((2, 2))
        step(out, vector(n, 1))[0] += 10
        assert out.tolist() == [[0, 0], [n + 10, n + 1]]


@pytest.mark.parametrize(
    "make", [lambda: PMAT(1.0), lambda: PMAT([1.0]), lambda: pmat.asarray(np.ones((1, 1)))]
)
def test_host_data_starts_afresh_in_each_call(path, make, traces):
    @replayed
    def step(x):
        total = make()
        total += x
        return total, make()

    for _ in range(3):
        total, one = step(PMAT(2.0))
        assert (total.item(), one.item()) == (3, 1)
        one += 5
    assert len(traces) == 1


@on_plain
def test_arrays_of_one_shape_may_lie_in_any_way(path):
    step, table = replayed(lambda x: (x + 1, x[::-1])), np.arange(12.0).reshape(4, 3)
    shifted = np.zeros(25, "u1")[1:].view(float)
    for array in (
        table[0],
        table[1],
        table[1].copy(),
        table[:3, 1],
        shifted,
        table[2].astype(">f8"),
        table[3],
    ):
        assert [each.tolist() for each in step(array)] == [(array + 1).tolist(), array[::-1].tolist()]


def test_arrays_are_read_afresh_and_can_be_updated(path, traces):
    @replayed
    def step(x, array, total):
        total += array
        return x * np.sqrt(array)

    array, total = np.ones(2), np.zeros(2)
    for n in (1, 2, 3):
        array[:] = n * n
        assert step(vector(1, 2), array, total).tolist() == [n, 2 * n]
    assert (total.tolist(), len(traces)) == ([14, 14], 1)
    assert step(vector(1, 2), array.astype(">f8"), total).tolist() == [3, 6]
    with pytest.raises(ValueError, match="read-only"):
        step(vector(1, 2), array, total.astype(">f8"))


# Overlap


def test_arguments_may_overlap_in_any_way_from_call_to_call(path):
    def step(a, b):
        a += b
        return a * b

    fast = replayed(step)
    for first, second in [(0, 4), (0, 0), (0, 1), (1, 0), (4, 0), (2, 2), (1, 2), (0, 4)]:
        data, twin = pmat.arange(8.0), pmat.arange(8.0)
        result = fast(data[first:][:3], data[second:][:3])
        assert result.tolist() == step(twin[first:][:3], twin[second:][:3]).tolist()
        assert data.tolist() == twin.tolist()


@pytest.mark.parametrize("order", [(0, 1, 2, 0, 1), (1, 0, 2, 1, 0), (2, 1, 0, 2, 1)])
@pytest.mark.parametrize("updates", ["argument", "captured", "neither"])
@on_plain
def test_an_argument_may_be_a_captured_matrix_in_one_call_and_not_the_next(path, order, updates):
    def history(wrapper):
        data = pmat.arange(4.0)
        hidden = [data[:3]]
        choices = hidden[0], vector(5, 6, 7), data[1:]

        @wrapper
        def step(x):
            captured = hidden[0]
            if updates != "neither":
                (x if updates == "argument" else captured).add(x + captured, inplace=True)
            return x - 2 * captured

        return [(step(choices[each]).tolist(), data.tolist()) for each in order]

    assert history(replayed) == history(lambda function: function)


@on_plain
def test_windows_on_what_is_only_read_share_a_plan(path, traces):
    data = pmat.arange(20.0)
    step = replayed(lambda x, y: x * y + data[:3])
    for n in range(1, 9):
        x, y = data[n:][:3], data[2 * n :][:3]
        assert step(x, y).tolist() == (x * y + data[:3]).tolist()
    assert len(traces) == 1


def test_an_optimisers_step_updates_in_place(path, traces):
    def run(wrapper):
        params, momentum, rate = {"w": vector(1, 2)}, vector(0, 0), PMAT(0.5)

        @wrapper
        def step(params, x):
            momentum.mult(0.5, inplace=True).add(x * params["w"], inplace=True)
            params["w"] -= rate * momentum

        for n in range(3):
            step(params, vector(n, 1))
            rate *= 0.5
        return params["w"].tolist(), momentum.tolist()

    assert (run(replayed), len(traces)) == (run(lambda function: function), 1)


# State


class Model:
    bias = 0

    def __init__(self):
        self.layers, self.config = [types.SimpleNamespace(w=vector(1))], {"rate": 1, "epoch": 0}
        self.calls = 0

    @property
    def rate(self):
        return self.config["rate"]

    def forward(self, x):
        for layer in self.layers:
            x = x * layer.w
        return x

    @pmat.fuse(replay=True)
    def step(self, x):
        self.calls += 1
        return self.forward(x) * self.rate + self.bias


@on_plain
def test_what_a_method_names_is_followed(path, monkeypatch):
    model, x = Model(), vector(1)
    changes = [
        (lambda: None, 1),
        (lambda: model.config.update(rate=2), 2),
        (lambda: setattr(model.layers[0], "w", vector(3)), 6),
        (lambda: model.layers.append(types.SimpleNamespace(w=vector(2))), 12),
        (lambda: monkeypatch.setattr(Model, "bias", 1), 13),
        (lambda: setattr(model, "bias", 2), 14),
        (lambda: setattr(model, "forward", lambda x: x), 4),
    ]
    for count, (change, expected) in enumerate(changes, 1):
        change()
        for _ in range(2):
            model.config["epoch"] += 1
            assert (model.step(x).item(), model.calls) == (expected, count)
    assert Model().step(x).item() == Model.step(Model(), x).item() == 2
    assert str(inspect.signature(model.step)) == "(x)"
    assert model.step.explain(x).startswith("step: 1 kernel")


@pytest.mark.parametrize(
    "function",
    [
        scaled_by_global,
        lambda x: scaled_by_global(x),
        lambda x: sum(each * RATE for each in [x]),
        functools.partial(lambda f, x: f(x), scaled_by_global),
        pmat.fuse(scaled_by_global),
        pmat.grad(lambda x: scaled_by_global(x).sum()),
        lambda x, f=scaled_by_global: f(x),
    ],
)
@on_plain
def test_rebinding_a_global_traces_again(path, function, monkeypatch, traces):
    fast = replayed(function)
    for rate in (2.0, 3.0, float("3"), 2.0):
        monkeypatch.setitem(globals(), "RATE", rate)
        assert fast(vector(1)).item() == rate
    assert len(traces) == 2


@on_plain
def test_rebinding_a_closure_variable_or_an_attribute_of_a_module_traces_again(path):
    w, settings, count = vector(1), types.ModuleType("settings"), 0

    @replayed
    def step(x):
        nonlocal count
        count += 1
        return x * w + getattr(settings, "bias", 0)

    assert [step(vector(1)).item() for _ in range(2)] == [1, 1]
    w += 1
    assert (step(vector(1)).item(), count) == (2, 1)
    w = vector(5)
    assert (step(vector(1)).item(), count) == (5, 2)
    settings.bias = 1
    assert (step(vector(1)).item(), count) == (6, 3)


@on_plain
def test_a_module_that_the_function_imports_is_followed(path, monkeypatch):
    @replayed
    def step(x):
        from tests.parity.test_replay import RATE

        return x * RATE

    assert step(vector(1)).item() == 2
    monkeypatch.setitem(globals(), "RATE", 3)
    assert step(vector(1)).item() == 3


@on_plain
def test_a_users_own_eval_and_a_broadcast_array_are_replayed_quietly(path, monkeypatch, traces):
    monkeypatch.setitem(globals(), "eval", scaled_by_global)
    step = replayed(lambda x: eval(x) * np.broadcast_arrays(3.0, [0, 0])[0])
    assert ([step(vector(1)).tolist() for _ in range(2)], len(traces)) == ([[6, 6]] * 2, 1)


@on_plain
def test_other_holders_of_numbers_are_followed(path):
    table, long, slope = UserDict(rate=1), [1.0] * 2000, 1
    doubled = pmat.custom_vjp(lambda x: 2 * x)
    doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (g * slope,))

    def helper(x):
        return x * helper.rate

    helper.rate = 1
    step = replayed(lambda x: helper(pmat.grad(doubled)(x) * table["rate"] * long)[-1])
    found = [step(PMAT(1.0)).item()]
    table["rate"] = 2
    found.append(step(PMAT(1.0)).item())
    long[-1] = 3.0
    found.append(step(PMAT(1.0)).item())
    helper.rate = 5
    found.append(step(PMAT(1.0)).item())
    slope = 7
    assert [*found, step(PMAT(1.0)).item()] == [1, 2, 6, 30, 210]


@dataclasses.dataclass(eq=False)
class Rates:
    rate0: float = 1.0

    def __float__(self):
        return self.rate0

    def __rshift__(self, other):
        return self.rate0

    sink = property(None, lambda self, matrix: matrix.fill(self.last()))

    def last(self):
        return self.rate0


def through_a_setter(rates):
    rates.sink = matrix = vector(0)
    return matrix


dispatched = functools.singledispatch(lambda _: 0)
dispatched.register(Rates, lambda rates: rates.rate0)


def matched(rates):
    match rates:
        case Rates(rate):
            return rate


@pytest.mark.parametrize(
    "read",
    [
        lambda rates: sum(getattr(rates, f"rate{i}") for i in range(1)),
        lambda rates: sum(vars(rates).values()),
        lambda rates: sum(rates.__dict__.values()),
        lambda rates: dataclasses.astuple(rates)[0],
        lambda rates: float(rates),
        lambda rates: rates >> 0,
        matched,
        through_a_setter,
        lambda rates: dispatched(rates),
    ],
)
@on_plain
def test_an_attribute_is_followed_however_it_is_taken(path, read, traces):
    rates, found = Rates(), []
    step = replayed(lambda x: x * read(rates))
    for rates.rate0 in (1.0, 1.0, 2.0, 2.0):
        found.append(step(vector(1)).item())
    assert (found, len(traces)) == ([1, 1, 2, 2], 2)


@on_plain
def test_an_attribute_that_is_taken_by_a_constant_names_no_other(path, traces):
    rates = Rates()
    step = replayed(lambda x: x * getattr(rates, "rate0", None) * hasattr(rates, "rate1"))
    for rates.epoch in range(3):
        step(vector(1))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("holder", "read", "change"),
    [
        (UserDict(a=1), lambda x: x.get("a"), lambda x: x.update(a=2)),
        (ChainMap({}, {"a": 1}), lambda x: x.get("a"), lambda x: x.update(a=2)),
        (dict.fromkeys(range(2000), 1), lambda x: max(x.values()), lambda x: x.update({7: 2})),
        (OrderedDict(a=1, b=2), lambda x: next(iter(x.values())), lambda x: x.move_to_end("a")),
        (PythonArray("d", [2, 1]), lambda x: x[1], lambda x: x.reverse()),
        (bytearray([2, 1]), lambda x: x[1], lambda x: x.reverse()),
        (np.ones(1, "f8,i4")[0], lambda x: x[0], lambda x: x.__setitem__(0, 2)),
        (np.ma.array([1, 2]), lambda x: x.min(), lambda x: x.__setitem__(0, np.ma.masked)),
        ({Rates()}, lambda x: max(each.rate0 for each in x), lambda x: (x.clear(), x.add(Rates(2)))),
        ({Rates(): 0}, lambda x: max(each.rate0 for each in x), lambda x: setattr(*x, "rate0", 2)),
    ],
)
@on_plain
def test_the_items_of_any_container_are_followed(path, holder, read, change, traces):
    holder = copy.deepcopy(holder)
    step = replayed(lambda x: x * read(holder))
    found = [step(vector(1)).item() for _ in range(2)]
    change(holder)
    assert ([*found, step(vector(1)).item()], len(traces)) == ([1, 1, 2], 2)


@pytest.mark.parametrize(
    ("show", "read"),
    [
        (lambda x: x.values(), lambda x: max(each.rate0 for each in x)),
        (lambda x: OrderedDict(x).items(), lambda x: max(each.rate0 for _, each in x)),
        (types.MappingProxyType, lambda x: x.get("a").rate0),
        (lambda x: weakref.ref(x["a"]), lambda x: x().rate0),
        (lambda x: ContextVar("rates", default=x["a"]), lambda x: x.get().rate0),
        (lambda x: np.array([[*x.values()]], object), lambda x: x[0, 0].rate0),
        (lambda x: np.array([(x["a"], 0)], "O,i4"), lambda x: x[0][0].rate0),
    ],
)
@on_plain
def test_objects_are_followed_through_a_view_a_reference_or_an_array(path, show, read, traces):
    rates = {"a": Rates()}
    holder = show(rates)
    step = replayed(lambda x: x * read(holder))
    found = [step(vector(1)).item() for _ in range(2)]
    rates["a"].rate0 = 2
    assert ([*found, step(vector(1)).item()], len(traces)) == ([1, 1, 2], 2)


@on_plain
def test_a_subclass_may_come_to_hide_an_attribute_and_a_descriptor_is_followed(path, traces):
    class Setting:
        def __get__(self, instance, owner):
            return self.value

    class Base:
        rate = 1

    class Derived(Base):
        pass

    setting, found = Setting(), []
    step = replayed(lambda x: x * Derived.rate)
    for holder, name, value in [
        (setting, "value", 3),
        (Derived, "rate", 2),
        (Derived, "rate", setting),
        (setting, "value", 4),
    ]:
        setattr(holder, name, value)
        found += [step(vector(1)).item() for _ in range(2)]
    assert (found, len(traces)) == ([1, 1, 2, 2, 3, 3, 4, 4], 4)


@on_plain
def test_each_thread_has_its_own_local_state(path, traces):
    local, variable = threading.local(), ContextVar("shift")
    step = replayed(lambda x: x * local.rate + variable.get(0))

    def run(rate, *shifts):
        local.rate = rate
        for shift in shifts:
            variable.set(shift)
        return step(PMAT([1.0], "numpy")).item()

    assert ([run(1), run(1), run(2), run(2, 10), run(2, 10)], len(traces)) == ([1, 1, 2, 12, 12], 3)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(run, 5).result() == 5


@pytest.mark.parametrize("kind", [list, deque])
@on_plain
def test_a_write_into_an_item_follows_a_container_that_grows(path, kind, traces):
    totals, latest = kind(), {}

    @replayed
    def step(x):
        totals[-1] += x
        latest.get("x", vector(0))[...] = x

    for epoch in (1, 2):
        totals.append(vector(0))
        step(vector(epoch))
        step(vector(epoch))
    latest["x"] = vector(0)
    step(vector(3))
    assert ([each.item() for each in (*totals, latest["x"])], len(traces)) == ([2, 7, 3], 3)


@pytest.mark.parametrize("count", [1, 2000])
@on_plain
def test_a_view_of_a_dict_is_never_stale(path, count, traces):
    rates = dict.fromkeys(range(count), 1)
    keys, values = rates.keys(), rates.values()
    step = replayed(lambda x: x * max(values) + min(keys))
    found = [step(vector(1)).item() for _ in range(2)]
    rates[0] = 2
    found.append(step(vector(1)).item())
    rates[-5] = 1
    assert ([*found, step(vector(1)).item()], len(traces)) == ([1, 1, 2, -3], 3)


@on_plain
def test_a_subclass_of_matrix_and_an_array_of_text_are_passed_as_they_are(path):
    class Backwards(PMAT):
        def negative(self):
            return self[::-1]

    step = replayed(lambda x, labels: x.negative() * len(labels[0]))
    assert step(vector(1, 2), np.array(["a"])).tolist() == [-1, -2]
    assert step(Backwards([1.0, 2.0]), np.array(["ab"])).tolist() == [4, 2]


@on_plain
def test_captured_arrays_are_never_stale(path, traces):
    named, get = np.ones(2), functools.cache(lambda: np.ones(2))
    unnamed = get()
    step = replayed(lambda x: x * named.sum() + get())
    assert [step(vector(1, 2)).tolist() for _ in range(2)] == [[3, 5]] * 2
    named[0] = 2
    assert step(vector(1, 2)).tolist() == [4, 7]
    unnamed[1] = 0
    assert (step(vector(1, 2)).tolist(), len(traces)) == ([4, 6], 3)


def rebinding_an_attribute(state):
    state.w = state.w * 2
    return state.w


def counting_in_python(state):
    state.t += 1
    return state.w * state.t


def keeping_a_history(state):
    state.history.append(state.w + len(state.history))
    return state.history[-1]


def storing_a_result(state):
    state.w += 1
    state.history.append(result := state.w * 2)
    return result


def storing_host_data(state):
    state.history.append(result := PMAT([1.0]))
    result += state.w
    return result


def drawing_from_numpy(state):
    return state.w * state.numpy.random()


def drawing_from_python(state):
    return state.w * state.python.random()


def taking_the_next(state):
    return state.w * next(state.batches)


def looping_over_an_iterator(state):
    return sum(state.w * batch for _, batch in zip(range(1), state.batches, strict=False))


def making_a_generator_of_numpys(state):
    return state.w * np.random.default_rng(0).random()


def seeding_from_a_sequence(state):
    return Generator(state.seeds.spawn(1)[0]).uniform(1)


def looking_up_a_global(state):
    return state.w * globals()["RATE"]


def using_threads(state):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(state.w.sum).result()


def making_a_parameter(state):
    gradient = Parameter(state.w).grad_array
    return gradient.add(1, inplace=True)


def spawning(state):
    return state.own.spawn(1)[0].uniform(1)


def reseeding(state):
    state.own.state = Generator(1).state
    return state.own.uniform(1)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (rebinding_an_attribute, "it changes state.w"),
        (counting_in_python, "it changes state.t"),
        (keeping_a_history, "it changes state.history"),
        (storing_a_result, "it stores a matrix outside"),
        (storing_host_data, "it stores a matrix outside"),
        (drawing_from_numpy, "it draws from state.numpy"),
        (drawing_from_python, "it draws from state.python"),
        (taking_the_next, "it may advance state.batches"),
        (looping_over_an_iterator, "it may advance state.batches"),
        (making_a_generator_of_numpys, "it may make a generator"),
        (seeding_from_a_sequence, "it draws from state.seeds"),
        (looking_up_a_global, "it may reach any variable"),
        (using_threads, "it may run ops in other threads"),
        (making_a_parameter, "it stores a matrix outside"),
        (spawning, "it spawns generators"),
        (reseeding, "it sets a generator's state"),
    ],
)
@on_plain
def test_what_cannot_be_replayed_is_still_right_and_says_why_once(path, function, cause, monkeypatch):
    def history(function):
        state = types.SimpleNamespace(w=vector(1), t=0, history=[], batches=iter(range(9)), own=Generator(0))
        state.numpy, state.python = np.random.default_rng(0), random.Random(0)
        state.seeds = np.random.SeedSequence(0)
        results = [function(state) for _ in range(5)]
        return [each.item() for each in (*results, state.w, *state.history)], state.own.state

    monkeypatch.setattr(replays, "MISSES_BEFORE_WARNING", 3)
    with pytest.warns(RuntimeWarning, match=f"^{function.__name__}: every call .* because {cause}") as caught:
        assert history(replayed(function)) == history(function)
    assert [each.filename for each in caught] == [__file__]


@on_plain
def test_changes_to_a_dict_or_list_that_is_passed_reach_the_caller(path):
    @replayed
    def step(params, log):
        params["w"] = params["w"] * 2
        log.append(params["b"])

    params, log = {"w": vector(1), "b": (b := vector(0))}, []
    for _ in range(3):
        step(params, log)
    assert (params["w"].item(), len(log)) == (8, 3)
    assert all(each is b for each in (params["b"], *log))


@on_plain
def test_state_that_is_made_on_first_use_is_then_replayed(path, traces):
    state = types.SimpleNamespace(total=None)

    @replayed
    def step(x):
        if state.total is None:
            state.total = pmat.zeros_like(x)
        state.total += x

    for _ in range(4):
        step(vector(1))
    assert (state.total.item(), len(traces)) == (4, 2)


def test_the_settings_in_force_count(monkeypatch, cuda):
    ones = replayed(lambda: pmat.ones(1))
    for _ in range(2):
        with pmat.Context():
            assert (ones().typ, ones().item()) == ("cuda", 1)
        with pmat.use_backend("numpy"), monkeypatch.context() as patch:
            assert (ones().typ, ones().dtype) == ("numpy", "float64")
            patch.setenv("PMAT_FLOATX", "float32")
            assert ones().dtype == "float32"
            patch.setitem(vars(pmat.config), "floatX", "float64")
            assert ones().dtype == "float64"
    values, x = replayed(pmat.linalg.eigvalsh), pmat.eye(2, typ="numpy")
    values(x)
    with pmat.reproducible(), pytest.raises(pmat.BackendError, match="reproducible mode"):
        values(x)


@on_plain
def test_the_switch_for_fusion_holds(path, monkeypatch):
    calls = []
    step = replayed(lambda x, y: calls.append(1) or x.add(y))
    step(np.ones(1), vector(1))
    monkeypatch.setenv("PMAT_FUSE", "0")
    assert ([step(np.ones(1), vector(1)).item() for _ in range(2)], len(calls)) == ([2, 2], 3)


@pytest.mark.parametrize(
    ("values", "change"),
    [
        ((2.0, 3.0), "a number"),
        (([2.0], [3.0]), "a captured matrix or array"),
        ((2.0, [2.0]), "the sequence"),
    ],
)
@on_plain
def test_checking_reports_deeper_state_that_changed(path, monkeypatch, values, change):
    monkeypatch.setenv("PMAT_CHECK", "1")
    rng, state = Generator(0), {"value": values[0]}
    hidden = functools.cache(dict)
    hidden().update(state)
    step = replayed(lambda x: x * hidden()["value"] + 0 * rng.uniform(1))
    assert [step(vector(1)).item() for _ in range(2)] == [2, 2]
    hidden()["value"] = values[1]
    with pytest.raises(ParityError, match=f"^<lambda>: a replay would be stale, because {change}"):
        step(vector(1))
    assert rng.state["position"] == 2


@on_plain
def test_checking_allows_arguments_that_come_to_share_memory(path, monkeypatch):
    monkeypatch.setenv("PMAT_CHECK", "1")
    weights, x = vector(2), vector(3)
    step = replayed(lambda a, b: a * b * weights)
    calls = [(x, vector(5)), (x, x[:]), (x, weights)]
    assert [step(*each).item() for each in calls] == [30, 18, 12]

    slope = replayed(pmat.grad(lambda w, written, read: (written.overwrite(w) * read).sum()))
    row = vector(1, 2, 3)
    assert [slope(x, row[:1], each).item() for each in (row[1:2], row[2:], weights)] == [2, 3, 2]


# Values


def test_values_are_checked_in_every_call_before_any_write(path):
    captured = PMAT([0])

    @replayed
    def step(table, indices):
        table += 1
        return table[indices] + table[captured]

    table = vector(0, 1)
    assert step(table, PMAT([1])).item() == 3
    with pytest.raises(IndexError, match=r"^getitem: index 2 is out of range for axis 0 of shape \(2,\)$"):
        step(table, PMAT([2]))
    captured += 5
    with pytest.raises(IndexError, match=r"^getitem: index 5 "):
        step(table, PMAT([1]))
    assert table.tolist() == [1, 2]


@on_plain
def test_a_singular_matrix_and_a_bad_parameter_are_found_in_every_call(path):
    invert, rng, std = replayed(pmat.linalg.inv), Generator(0), PMAT(1.0)
    invert(pmat.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        invert(pmat.zeros((2, 2)))
    draw = replayed(lambda: rng.normal(2, 0, std))
    draw()
    std *= -1
    with pytest.raises(ValueError, match=r"^normal: std must not be negative"):
        draw()
    assert rng.state["position"] == 2


def test_a_captured_number_on_the_host_is_read_in_each_call(path):
    number, out = PMAT(1.0, "numpy"), pmat.empty(2)
    step = replayed(lambda: pmat.copyto(out, number))
    for n in (1, 2):
        step()
        assert out.tolist() == [n, n]
        number += 1


DRAWS = {
    "normal": lambda rng, p: rng.normal(3, p[0]) + rng.uniform(3),
    "integers": lambda rng, p: rng.integers(3, 100),
    "categorical": lambda rng, p: rng.categorical(5, p=p),
    "permutation": lambda rng, p: rng.permutation(9),
    "race": lambda rng, p: rng.choice(2, a=3, replace=False, p=p),
    "halton": lambda rng, p: rng.halton(2, d=2),
    "multivariate": lambda rng, p: rng.multivariate_normal(2, mean=p, cov=pmat.eye(3) * p),
    "gradient": lambda rng, p: pmat.grad(lambda p: (rng.normal(3, p, p) ** 2).sum())(p),
    "empty": lambda rng, p: rng.normal(0),
}


@pytest.mark.parametrize(
    ("path", "name"),
    [*((paths.PLAIN, name) for name in DRAWS), (paths.COMPILED, "integers"), (paths.CUDA, "integers")],
    indirect=["path"],
)
def test_generators_advance_as_they_would_eagerly(path, name, traces):
    def history(wrapper):
        captured, p, draw = Generator(1), vector(1, 2, 3), DRAWS[name]
        step = wrapper(lambda passed: [draw(each, p) for each in (captured, passed, Generator(3), captured)])
        found = []
        for n, passed in enumerate([captured, Generator(2), Generator(4), captured]):
            found.append(([each.tolist() for each in step(passed)], passed.state, captured.state))
            captured.state = Generator(7).state if n == 1 else copy.copy(captured).state
            captured.integers(n, 100)
            p += 1
        return found

    assert (history(replayed), len(traces)) == (history(lambda function: function), 1)


# The cache


@on_plain
def test_the_cache_is_bounded_and_a_varying_number_is_named(path):
    step, x = replayed(lambda x, rate: x * rate), vector(1)
    with pytest.warns(
        RuntimeWarning, match="because rate differs from call to call; pass a number"
    ) as caught:
        assert [step(x, n).item() for n in range(replays.MOST_PLANS + 2)] == [*range(replays.MOST_PLANS + 2)]
    assert (len(caught), len(step._plans)) == (1, replays.MOST_PLANS)


@on_plain
@pytest.mark.parametrize("in_python", [False, True])
def test_the_warning_comes_at_the_sixteenth_miss_in_a_row(path, in_python):
    step, x, rates = replayed(lambda x, rate: x * rate), vector(1), itertools.count()
    call = step._call_in_python if in_python else step
    for _ in range(2):
        for rate in itertools.islice(rates, 15):
            call(x, rate)
        call(x, rate)  # A replay, after which the count starts again.
    for rate in itertools.islice(rates, 15):
        call(x, rate)
    with pytest.warns(RuntimeWarning, match="every call is traced again"):
        call(x, next(rates))


@on_plain
def test_idle_plans_keep_few_temporaries(path, monkeypatch):
    monkeypatch.setattr(replays, "MOST_IDLE_BYTES", 1000)
    step = replayed(lambda x: x.cumsum(0).cumsum(0))
    for size in range(100, 106):
        step(pmat.ones(size))
    assert [plan.temporary_bytes for plan in step._plans] == [840, 832, 824]


@on_plain
def test_the_cache_keeps_no_argument_alive(path):
    step, x, model = replayed(lambda x: x[1:] + 1), vector(1, 2), Model()
    model.layers[0].owner = model
    step(x), model.step(x)
    references = [weakref.ref(each) for each in (x, x._storage, model, model.layers[0].w._storage)]
    del x, model
    gc.collect(), gc.collect()
    assert [each() for each in references] == [None] * 4


def test_threads_share_a_function_and_a_generator(path):
    rng, typ = Generator(0), pmat.get_backend()
    step = replayed(lambda x: ((x * 2).cumsum(0) + 1, rng.integers(1, 100)))

    def work(n):
        with pmat.use_backend(typ):
            return [step(vector(n, k))[0].tolist() for k in range(10)]

    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(work, range(3)))
    assert found == [[[2 * n + 1, 2 * (n + k) + 1] for k in range(10)] for n in range(3)]
    assert rng.state["position"] == 30


@on_plain
def test_gradients_and_other_traces_go_through_it(path, traces):
    square = replayed(lambda x: (x * x).sum())
    slope = pmat.grad(square)
    assert square(vector(3)).item() == pmat.fuse(lambda x: square(x))(vector(3)).item() == 9
    assert [slope(vector(n)).item() for n in (1, 2)] == [2, 4]
    assert pmat.grad(lambda x: square(x) * 2)(vector(3)).item() == 12
    assert len(traces) == 2


def test_a_list_of_matrices_becomes_a_matrix_with_no_values_read(path):
    def rotation(angle):
        return PMAT([[angle[0], -angle[1]], (1, angle[0] * angle[1]), angle])

    slopes = replayed(pmat.jacobian(rotation))
    for x, y in [(2, 3), (5, 7)]:
        assert_same_bits(pmat.fuse(rotation)(vector(x, y)).to_numpy(), rotation(vector(x, y)).to_numpy())
        assert slopes(vector(x, y)).tolist() == [[[1, 0], [0, -1]], [[0, 0], [y, x]], [[1, 0], [0, 1]]]


@pytest.mark.parametrize("wrap", [lambda f: f, pmat.fuse, replayed])
@on_plain
def test_an_array_has_what_was_written_through_a_matrix(path, wrap):
    host = np.zeros(3)
    shared = PMAT(host, copy=False)

    def loss(w):
        shared[1:] = w * w
        return (w * host[1:]).sum()

    step = wrap(pmat.value_and_grad(loss))
    found = [step(vector(n, 1)) for n in (1, 1, 1, 2)]
    assert [(y.item(), g.tolist()) for y, g in found[2:]] == [(2, [3, 3]), (9, [12, 3])]


def test_a_gradient_follows_memory_that_has_two_names(path):
    buffer = vector(0, 0)

    def loss(w, written, read):
        written[...] = w
        return read[0] + 2 * buffer[0]

    slope = replayed(pmat.grad(loss))
    calls = [(buffer, vector(0, 0)), (buffer, buffer[::-1]), (other := vector(0, 0), other[:])]
    assert [slope(vector(1, 1), *each).tolist() for each in calls * 2] == [[2, 0], [2, 1], [1, 0]] * 2


@on_plain
def test_plain_fusion_tells_apart_calls_that_differ_only_in_overlap(path):
    def step(a, b, c):
        a += 1
        return b * c

    fused = pmat.fuse(step)
    for starts in [(0, 3, 6), (0, 0, 6), (0, 3, 0), (0, 3, 3), (0, 1, 6), (1, 0, 6), (6, 3, 0), (0, 2, 4)]:
        data, twin = pmat.arange(9.0), pmat.arange(9.0)
        assert (
            fused(*(data[n:][:3] for n in starts)).tolist() == step(*(twin[n:][:3] for n in starts)).tolist()
        )
