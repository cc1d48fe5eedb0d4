"""The tape and the transforms. tests/parity/test_derivatives.py checks each op's rule."""

import collections
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._autodiff import pullback, residuals
from pmat._runtime import watching
from pmat.training import FlatParameters
from tests import paths

START = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))


def by_differences(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    changes = [np.asarray(function(x + step)) - np.asarray(function(x - step)) for step in steps]
    return np.moveaxis(np.array(changes) / 2e-6, 0, -1).reshape(*changes[0].shape, *x.shape)


# Each of these runs on an ndarray too, which gives the reference.


def in_place(x):
    x *= x
    x += np.exp(x.T[0])[:, None]
    np.log(x, out=x)
    return x


def filled_in_a_loop(x):
    state = np.zeros((4, 4), like=x)
    for step in range(3):
        state[step + 1] = np.tanh(state[step] * x[step] + x[0])
    return state[1:]


def through_an_earlier_view(x):
    whole = np.ones((3, 4), like=x)
    column, reverse = whole[:, 1], whole[::-1]
    whole[1:] = x[:2] * x[1:]
    return reverse * column[:, None]


def overwritten(x):
    y = np.exp(x)
    z = y * y
    y[0] = 5
    z[:, 1] = y[:, 2]
    y[...] = 2
    return z * y


def overlapping_assignment(x):
    y = x * x
    y[1:] = y[:-1]
    y += y[::-1]
    return y * x


def a_constant_that_changes(x):
    work, total = np.ones(4, like=x), np.zeros((3, 4), like=x)
    for _ in range(2):
        total += work * x * x
        work *= 3
    return total


def host_data_that_changes(x):
    weights = np.ones(4)
    first = x * x * weights
    weights[:] = 7
    return first + x * weights


def rearranged(x):
    cube = (x * x).reshape(3, 2, 2).transpose(1, 2, 0)
    return (np.exp(cube).reshape(4, 3) * x.T.copy()).T + x.reshape(-1)[::3] + np.diagonal(x)[:, None]


def broadcast(x):
    return np.broadcast_to(x[:, :1], (2, 3, 4)).mean(0) * x[0] + x.sum() * np.broadcast_to(x[1, 1], (4,))


def joined(x):
    return np.concatenate([x[:, 2:] * 2, np.stack([x[:, 0], x[:, 0] * x[:, 1]], 1)], 1)


def products(x):
    stack = x.reshape(3, 2, 2)
    each_by_each = stack.dot(stack) if isinstance(x, PMAT) else np.tensordot(stack, stack, (-1, -2))
    shared = (stack @ x[:2, :2]) * (x[1:, 2:] @ stack) + each_by_each[:, :, 0]
    return (x @ x.T) @ x * (x @ x[0])[:, None] + x[0] @ x[1] + (x[0, :2] @ shared @ x[1:]) + x[:, 0] @ x


PROGRAMS = [
    in_place,
    filled_in_a_loop,
    through_an_earlier_view,
    overwritten,
    overlapping_assignment,
    a_constant_that_changes,
    host_data_that_changes,
    rearranged,
    broadcast,
    joined,
    products,
]


def loss_of(program):
    return lambda x: (program(x) ** 2 * np.arange(12.0).reshape(3, 4)).sum()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("program", PROGRAMS)
def test_views_and_writes_are_differentiated(program, order, monkeypatch):
    loss, x = loss_of(program), PMAT(START).copy(order)
    value, gradient = pmat.value_and_grad(loss)(x)
    np.testing.assert_allclose(value, loss(START.copy()), 1e-13)
    np.testing.assert_allclose(gradient, by_differences(loss, START), 1e-6, 1e-6)
    assert x.tolist() == START.tolist()
    monkeypatch.setattr(residuals, "SMALLEST_RECOMPUTED", 1)
    assert pmat.grad(loss)(x).tolist() == gradient.tolist()


@pytest.mark.parametrize("program", PROGRAMS)
def test_derivatives_nest(program, monkeypatch):
    monkeypatch.setattr(residuals, "SMALLEST_RECOMPUTED", 1)
    loss = loss_of(program)
    expected = by_differences(pmat.grad(loss), START)
    np.testing.assert_allclose(pmat.hessian(loss)(START), expected, 1e-6, 1e-8 * abs(expected).max())


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_fused_gradient_has_the_eager_bits(program, monkeypatch):
    with paths.entered(paths.PLAIN):
        loss, x = loss_of(program), PMAT(START)
        eager = pmat.grad(loss)(x).tolist()
        assert pmat.fuse(pmat.grad(loss))(x).tolist() == eager
        assert pmat.grad(lambda x: pmat.fuse(loss)(x))(x).tolist() == eager
        monkeypatch.setattr(residuals, "SMALLEST_RECOMPUTED", 1)
        monkeypatch.setattr(pullback, "_SMALLEST_FUSED", 1)
        assert pmat.grad(loss)(x).tolist() == pmat.grad(pmat.fuse(loss))(x).tolist() == eager


def test_both_backends_give_the_same_bits(cuda):
    loss, x = pmat.value_and_grad(loss_of(filled_in_a_loop)), PMAT(START)
    with pmat.use_backend("cuda"):
        on_gpu = loss(x)
    assert on_gpu[1].typ == "cuda"
    with paths.entered(paths.COMPILED):
        assert [each.tolist() for each in loss(PMAT(START))] == [each.tolist() for each in on_gpu]


def test_a_gradient_follows_a_transfer(cuda):
    gradient = pmat.grad(lambda x: (x.to("cuda") * x.to("cuda")).sum())(PMAT([1.0, 2.0], "numpy"))
    assert (gradient.typ, gradient.tolist()) == ("numpy", [2.0, 4.0])


def test_windows_that_overlap_add_up():
    windows = np.lib.stride_tricks.sliding_window_view
    assert pmat.grad(lambda x: windows(x, 3).sum())(pmat.ones(5)).tolist() == [1, 2, 3, 2, 1]


def test_an_argument_is_distinct_from_the_same_matrix_as_a_constant():
    x = PMAT([2.0, 3.0])
    assert pmat.grad(lambda a: (a * x).sum())(x).tolist() == [2, 3]
    assert pmat.grad(lambda a, b: (a * b * b).sum())(x, x).tolist() == [4, 9]


@pytest.mark.parametrize("array", [np.zeros(2), np.frombuffer(bytearray(16))])
def test_matrices_that_share_an_array_are_views_of_each_other(array):
    written, read = (PMAT(each, typ="numpy", copy=False) for each in (array, array[::-1]))

    def last(x):
        written[...] = x
        return read[0]

    assert pmat.grad(last)(PMAT([1.0, 1.0], typ="numpy")).tolist() == [0, 1]


def test_an_inner_derivative_does_not_take_an_outer_variable_for_its_own():
    assert pmat.grad(lambda x: x * pmat.grad(lambda y: x + y)(x))(1.0).item() == 1
    assert pmat.grad(pmat.grad(pmat.grad(lambda x: x * x * x * x)))(2.0).item() == 48


def test_a_second_derivative_passes_where_the_first_is_zero():
    assert pmat.hessian(lambda x: (x.exp() - 1) ** 2)(0.0).item() == 2


def test_a_branch_that_was_not_taken_adds_nothing():
    def loss(x):
        return pmat.where(x > 0, x.sqrt() * x.log() / x, x * x).sum()

    x = PMAT([-2.0, 0.0, 1.0])
    assert pmat.grad(loss)(x).tolist() == [-4, 0, 1]
    assert pmat.hessian(loss)(x).tolist() == [[2, 0, 0], [0, 2, 0], [0, 0, -2]]


Pair = collections.namedtuple("Pair", "left right")


def test_a_gradient_has_the_structure_of_its_argument():
    tree = {"b": [PMAT([1.0], dtype="float32"), None], "a": Pair(2.0, np.ones((0, 2))), "unused": (1.0,)}
    gradient = pmat.grad(lambda n, t: n * t["b"][0][0] * t["a"].left, argnums=-1)(3, tree)
    assert list(gradient) == list(tree)
    assert (gradient["b"][0].dtype, gradient["b"][0].tolist(), gradient["b"][1]) == ("float32", [6], None)
    assert (gradient["a"].left.item(), gradient["a"].right.shape) == (3, (0, 2))
    assert gradient["unused"][0].item() == 0


def test_gradients_share_no_memory():
    first, second = pmat.grad(lambda a, b: ((a + b) * (a + b)).sum(), (0, 1))(pmat.ones(2), pmat.ones(2))
    first += 1
    assert (first.tolist(), second.tolist()) == ([5, 5], [4, 4])
    ones = pmat.grad(pmat.sum)(pmat.ones(2))
    assert ones.flags.writeable
    assert ones.flags.c_contiguous


def test_flat_parameters():
    params = FlatParameters({"w": (1, 2), "b": ()}, "float64")
    params.flat = [1, 2, 3]

    def loss(p):
        return (p["w"] * p["w"]).sum() * p["b"]

    gradient = pmat.grad(loss)(params)
    assert type(gradient) is FlatParameters
    assert (gradient.flat.tolist(), gradient["w"].tolist()) == ([6, 12, 5], [[6, 12]])
    assert pickle.loads(pickle.dumps(gradient))["b"].item() == 5
    second = pmat.hessian(loss)(params)
    assert (second["w"]["b"].tolist(), second["b"]["w"].tolist()) == ([[2, 4]], [[2, 4]])
    assert second["w"]["w"].shape == (1, 2, 1, 2)


def test_aux_is_passed_on():
    def loss(x, scale=1):
        return (x * x).sum() * scale, {"twice": x + x, "note": "kept"}

    (value, aux), gradient = pmat.value_and_grad(loss, has_aux=True)(PMAT([3.0]), scale=2)
    assert (value.item(), gradient.tolist(), aux["twice"].tolist(), aux["note"]) == (18, [12], [6], "kept")
    assert pmat.hessian(loss, has_aux=True)(PMAT([3.0]))[0].tolist() == [[2]]


def test_a_derivative_pickles_by_public_names():
    data = pickle.dumps(pmat.value_and_grad(pmat.dot, (0, 1)))
    assert b"_autodiff" not in data
    assert [each.tolist() for each in pickle.loads(data)(PMAT([2.0]), PMAT([3.0]))[1]] == [[3], [2]]


def test_a_pullback_can_be_used_again_after_its_result_is_written():
    y, back = pmat.vjp(lambda a, b: {"e": a.exp(), "p": a * b}, PMAT([0.0]), PMAT([3.0]))
    y["e"] += 100
    seed = PMAT([1.0])
    for _ in range(2):
        assert [each.tolist() for each in back({"p": seed, "e": [2.0]})] == [[5], [0]]
    assert pmat.vjp(lambda x: x, seed)[1](seed)[0].mat.ctypes.data != seed.mat.ctypes.data
    with pytest.raises(ValueError, match=r"vjp: the cotangent\['e'\] has shape \(2,\), but needs \(1,\)"):
        back({"p": seed, "e": [2.0, 2.0]})
    with pytest.raises(TypeError, match="vjp: the cotangent does not have the structure"):
        back(seed)


@pytest.mark.parametrize("inputs", [2, 12])
def test_a_jacobian_by_rows_or_by_columns(inputs):
    def function(x):
        return (np.exp(x.sum() * START) * x[1]).T

    x = START.reshape(-1)[:inputs] / 10
    np.testing.assert_allclose(pmat.jacobian(function)(x), by_differences(function, x), 1e-7)


def test_the_function_may_branch_and_print(capsys):
    def loss(x):
        y = x * x
        print(y, f"{y:.1f}", repr(y[None])[:9])
        while y < 100 and y:
            y = y * x
        return y

    assert pmat.grad(loss)(3.0).item() == 5 * 3**4
    assert capsys.readouterr().out == "9.0 9.0 PMAT([9.]\n"


@pytest.mark.parametrize(
    "escape",
    [
        math.log,
        PMAT.item,
        PMAT.to_numpy,
        PMAT.tolist,
        np.asarray,
        np.from_dlpack,
        pickle.dumps,
        lambda s: s.mat,
        lambda s: np.array([s, s]),
        lambda s: pmat.dot([1.0], [1.0], alpha=s),
        lambda s: pmat.ones(1).fill(s).tolist(),
    ],
)
def test_a_gradient_is_not_lost_on_the_host(escape):
    with pytest.raises(TypeError, match=r"being differentiated.*stop_gradient"):
        pmat.grad(lambda x: [escape(x * 2), x][1])(1.0)
    assert not watching.live
    assert pmat.grad(lambda x: [escape(pmat.stop_gradient(x * 2)), x][1])(1.0).item() == 1


def test_a_gradient_is_not_lost_in_another_thread():
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(TypeError, match="exp: another thread is differentiating"):
            pmat.grad(lambda x: pool.submit(x.exp).result())(1.0)
        assert pmat.grad(lambda x: x * pool.submit(lambda: float(PMAT(1.0) + 2)).result())(1.0).item() == 3
        gradients = pool.map(pmat.grad(lambda x: x * x), map(float, range(50)))
        assert [each.item() for each in gradients] == list(range(0, 100, 2))


def test_a_gradient_is_not_lost_in_a_replay_in_another_thread():
    shared = PMAT(0.0)
    double = pmat.fuse(lambda: shared + shared, replay=True)
    double()
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match="another thread is differentiating"):
        pmat.grad(lambda x: shared.overwrite(x) * pool.submit(double).result())(1.0)


def test_a_gradient_that_cannot_be_stopped_gives_a_warning():
    def loss(x, weights):
        model = SimpleNamespace(layers=[SimpleNamespace(weights=weights(x), library=np)])
        model.layers[0].parent = model
        return x * pmat.stop_gradient(model).layers[0].weights

    assert pmat.grad(loss)(2.0, pmat.stop_gradient).item() == 2
    with pytest.warns(RuntimeWarning, match="stop_gradient: a SimpleNamespace cannot be copied as a tree"):
        pmat.grad(loss)(2.0, lambda x: x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pmat.grad(pmat.sum)(PMAT([1, 2])), "grad: argument 0 is int64"),
        (lambda: pmat.grad(len)({"n": [1.0, 2]}), r"grad: argument 0\['n'\]\[1\] is int64"),
        (lambda: pmat.grad(len)("text"), "grad: argument 0 is a str"),
        (lambda: pmat.grad(pmat.abs)(1j), "grad: argument 0 is complex128"),
        (
            lambda: pmat.grad(pmat.exp)(pmat.ones(1)),
            r"grad: the result must be a scalar, got a matrix of shape \(1,\)",
        ),
        (lambda: pmat.grad(lambda x: (x, x))(1.0), "grad: the result must be a scalar, got a tuple"),
        (lambda: pmat.grad(lambda x: None)(1.0), "grad: the result must be a scalar, got a NoneType"),
        (lambda: pmat.grad(lambda x: x > 0)(1.0), "grad: the result is bool"),
        (
            lambda: pmat.grad(pmat.exp, has_aux=True)(1.0),
            "grad: with has_aux the function must return a pair",
        ),
        (lambda: pmat.grad(pmat.exp, 1)(1.0), "grad: argnums names argument 1, but the call has 1"),
        (lambda: pmat.hessian(3), "hessian: expected a function"),
        (lambda: pmat.grad(lambda x: (x * 1j).real)(1.0), "mult: derivatives are of real numbers only"),
        (lambda: pmat.grad(lambda x: abs(pmat.fft.fft(x)).sum())(pmat.ones(2)), "real numbers only"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_an_op_without_a_rule_matters_only_on_the_way_to_the_result():
    assert pmat.grad(lambda x: (x * x, x * 1j), has_aux=True)(2.0)[0].item() == 4


def test_a_custom_rule_may_compute_on_the_host():
    cube = pmat.custom_vjp(lambda x, scale, mode="plain": scale * float(x) ** 3, nondiff_argnums=[2])
    cube.defvjp(
        lambda x, scale, mode: (cube(x, scale), (x, scale)),
        lambda mode, kept, g: (g * 3 * float(kept[0]) ** 2 * kept[1], None),
    )

    def loss(x):
        y = cube(x, scale=2)
        x *= 0
        return y * 10

    assert [each.item() for each in pmat.value_and_grad(loss)(2.0)] == [160, 240]


def test_a_custom_rule_nests_and_sees_outside_values():
    exp = pmat.custom_vjp(pmat.exp)
    exp.defvjp(lambda x, **_: (exp(x), exp(x)), lambda y, g: (2 * g * y,))
    assert pmat.grad(pmat.grad(exp))(0.0).item() == 4

    def loss(x):
        times_x = pmat.custom_vjp(lambda a: a * x)
        times_x.defvjp(lambda a: (a * x, x), lambda x, g: (g * x,))
        return times_x(x)

    assert pmat.grad(loss)(3.0).item() == 6


def test_a_custom_rule_is_checked():
    function = pmat.custom_vjp(pmat.sum)
    with pytest.raises(TypeError, match="sum: this custom_vjp has no derivative yet"):
        pmat.grad(function)(1.0)
    function = pmat.custom_vjp(lambda x: x.sum())
    function.defvjp(lambda x: (x.sum(), None), lambda _, g: (g,))
    with pytest.raises(ValueError, match=r"what backward returns\[0\] has shape \(\), but needs \(2,\)"):
        pmat.grad(function)(pmat.ones(2))


def test_cheap_values_are_not_stored():
    x, held = pmat.ones(residuals.SMALLEST_RECOMPUTED, "float64"), []

    def loss(x):
        total = (((x - 2) * (x + 3)) * (x * 4)).sum()
        held.append(pmat.memory_stats()["bytes_in_use"])
        return total

    before = pmat.memory_stats()["bytes_in_use"]
    assert pmat.grad(loss)(x)[0].item() == -4
    assert held[0] - before < 1.1 * x.nbytes  # That is the argument's copy.
