import copy
import pickle

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat.training import SGD, Adam, FlatParameters, Parameter, SparseGradient
from tests import paths
from tests.processes import ROOT
from tests.training.checks import assert_warm_steps_allocate_nothing

START, *GRADIENTS = np.random.default_rng(0).normal(size=(5, 4, 3))
RATES = [0.1, 0.05, 0.2, 0.01]


def momentum(weights):
    return SGD(weights, 1, momentum=0.8)


def adam(weights):
    return Adam(weights, 1, (0.8, 0.9), 1e-3, weight_decay=0.1)


def reference(make, gradients, touched=None):
    """The textbook's steps. With `touched`, only those rows move."""
    w, m, v = START.copy(), np.zeros_like(START), np.zeros_like(START)
    for t, (rate, g) in enumerate(zip(RATES, gradients, strict=True), 1):
        rows = slice(None) if touched is None else np.unique(np.array(touched[t - 1]) % len(w))
        if make is momentum:
            m[rows] = 0.8 * m[rows] + g[rows]
            w[rows] -= rate * m[rows]
        else:
            m[rows], v[rows] = 0.8 * m[rows] + 0.2 * g[rows], 0.9 * v[rows] + 0.1 * g[rows] ** 2
            w[rows] -= rate * (m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.9**t)) + 1e-3) + 0.1 * w)[rows]
    return w


@pytest.mark.parametrize("make", [momentum, adam])
def test_a_replayed_step_is_the_textbooks_and_is_traced_once(path, make):
    eager, replayed, traces = make(first := PMAT(START)), make(second := PMAT(START)), []

    @pmat.fuse(replay=True)
    def step(gradient):
        traces.append(1)
        replayed.step(gradient)

    for rate, gradient in zip(RATES, map(PMAT, GRADIENTS), strict=True):
        eager.learning_rate = replayed.learning_rate = rate
        eager.step(gradient), step(gradient)
    np.testing.assert_allclose(first, reference(make, GRADIENTS), 1e-13)
    assert (second.tolist(), len(traces)) == (first.tolist(), 1)
    assert_warm_steps_allocate_nothing(lambda: (eager.step(gradient), step(gradient)))


@pytest.mark.parametrize("make", [momentum, adam])
@pytest.mark.parametrize(
    ("path", "axis"), [(paths.PLAIN, 0), (paths.PLAIN, 1), (paths.CUDA, 0)], indirect=["path"]
)
def test_a_sparse_gradient_moves_only_what_it_touches(path, make, axis):
    touched, weights, dense = [[0], [3, 1, -1, 1], [2, 0], [1]], PMAT(START.T if axis else START), []
    optimiser, sparse = make(weights), SparseGradient(weights.shape, "float64")
    for rate, rows, values in zip(RATES, touched, GRADIENTS, strict=True):
        sparse.clear()
        part = values[: len(rows)]
        sparse.add_columns_slice(rows, part.T) if axis else sparse.add_rows_slice(rows, part)
        np.add.at(total := np.zeros_like(START), rows, part)
        dense.append(total)
        optimiser.learning_rate = rate
        optimiser.step(sparse)
    np.testing.assert_allclose(weights.T if axis else weights, reference(make, dense, touched), 1e-13)
    assert_warm_steps_allocate_nothing(lambda: optimiser.step(sparse))


def test_rows_and_columns_that_cross_count_once_each():
    weights, sparse = pmat.zeros((2, 2)), SparseGradient((2, 2))
    SGD(weights, 1).step(sparse)
    SGD(weights, 1).step(sparse.add_rows_slice([0], [[1, 1]]).add_columns_slice([1], [[2], [2]]))
    assert weights.tolist() == [[-1, -3], [0, -2]]


def test_flat_parameters_take_one_kernel():
    params = FlatParameters({"w": (3, 2), "b": 2}, "float32")
    assert pmat.fuse(momentum(params).step).explain().startswith("step: 1 kernel")
    assert pmat.fuse(adam(params).step).explain().count("shape (8,)") == 1


def test_trees_of_parameters():
    flat, own, plain = FlatParameters({"w": 1}, "float32"), Parameter([0.0]), pmat.zeros(1, "float64")
    optimiser = SGD({"flat": flat, "rest": [own, plain]}, 0.5)
    optimiser.step({"rest": (None, [4]), "flat": pmat.grad(lambda p: 2 * p["w"].sum())(flat)})
    assert [x.tolist() for x in (flat.flat, own.array, plain)] == [[-1], [0], [-2]]
    flat.grads["w"], own.grad_array[...] = 2, 6
    SGD([flat, own], 0.5).step()
    assert [x.tolist() for x in (flat.flat, own.array)] == [[-2], [-3]]


def in_mid_run():
    params = FlatParameters({"w": (4, 3)}, "float64")
    params["w"] = START
    run = {"w": params["w"], "adam": adam(params), "other": (other := PMAT(START)), "sgd": momentum(other)}
    return advanced(run, slice(2))


def advanced(run, steps):
    for rate, gradient in zip(RATES[steps], GRADIENTS[steps], strict=True):
        run["adam"].learning_rate = run["sgd"].learning_rate = rate
        run["adam"].step(gradient.ravel()), run["sgd"].step(gradient)
    return run


@pytest.mark.parametrize(
    "restored",
    [
        lambda: pickle.loads(pickle.dumps(in_mid_run())),
        lambda: copy.deepcopy(in_mid_run()),
        lambda: pickle.loads((ROOT / "tests" / "samples" / "optimisers_v1.pickle").read_bytes()),
    ],
)
def test_a_stored_optimiser_goes_on_alike(restored):
    run = advanced(restored(), slice(2, None))
    np.testing.assert_allclose(run["w"], reference(adam, GRADIENTS), 1e-13)
    np.testing.assert_allclose(run["other"], reference(momentum, GRADIENTS), 1e-13)
    assert b"pmat.training._" not in pickle.dumps(run)


@pytest.mark.parametrize(
    ("gradients", "error", "message"),
    [
        ([[1.0, 1.0]], ValueError, "the gradients do not have the structure of parameters"),
        (
            [[1.0, 1.0], [1.0]],
            ValueError,
            r"parameters\[1\] has shape \(2,\) on numpy, but its gradient has \(1,\)",
        ),
        ([[1.0, 1.0], [1j, 1j]], TypeError, r"the gradient of parameters\[1\] is complex"),
        (None, TypeError, r"parameters\[0\] is a plain matrix, so step\(\) needs the gradients"),
    ],
)
def test_a_bad_gradient_changes_nothing(gradients, error, message):
    weights = [pmat.zeros(2), pmat.zeros(2)]
    optimiser = Adam(weights)
    before = pickle.dumps(optimiser)
    with pytest.raises(error, match=f"^Adam: {message}"):
        optimiser.step(gradients)
    assert pickle.dumps(optimiser) == before


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: SGD(np.ones(2), 1), TypeError, "SGD: parameters is updated in place, so it must be a PMAT"),
        (lambda: SGD(PMAT([1]), 1), TypeError, "SGD: the dtype must be float32 or float64"),
        (lambda: SGD([], 1), ValueError, "SGD: needs parameters"),
        (lambda: SGD([pmat.ones(1)] * 2, 1), ValueError, "SGD: a matrix is among the parameters twice"),
        (lambda: SGD(pmat.ones(1), -1), ValueError, "SGD: learning_rate must be at least 0 and finite"),
        (lambda: SGD(pmat.ones(1), 1, 1), ValueError, "SGD: momentum must be at least 0 and below 1"),
        (lambda: Adam(pmat.ones(1), betas=0.9), TypeError, "Adam: betas must be two numbers"),
        (lambda: Adam(pmat.ones(1), epsilon=np.nan), ValueError, "Adam: epsilon must be at least 0"),
    ],
)
def test_bad_options_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
def test_an_optimiser_that_a_replayed_function_makes_starts_afresh_in_each_call(path):
    def adapted(start):
        optimiser = SGD(weights := start.copy(), 0.5, momentum=0.5)
        for _ in range(2):
            optimiser.step(weights * 1)
        return weights

    step = pmat.fuse(adapted, replay=True)
    assert [step(PMAT([8.0])).item() for _ in range(3)] == [0, 0, 0]


@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
def test_no_parameter_is_given_the_state_of_one_that_was_removed(path):
    parameters = {"a": pmat.zeros(1), "b": pmat.zeros(1)}
    optimiser = momentum(parameters)
    optimiser.step({"a": [8], "b": [0]})
    del parameters["a"]
    with pytest.raises(ValueError, match=r"^SGD: parameters have been added, removed or reordered"):
        optimiser.step({"b": [0]})
    assert parameters["b"].item() == 0


@pytest.mark.parametrize("gradient", [np.uint8([16]), np.float32([1e30])])
@pytest.mark.parametrize("path", [paths.PLAIN], indirect=True)
def test_a_narrow_gradient_is_squared_in_the_dtype_of_the_weights(path, gradient):
    Adam(weights := pmat.zeros(1, "float64"), 1, epsilon=0).step(gradient)
    assert weights.item() == pytest.approx(-1, abs=1e-12)


def test_a_gradient_may_be_another_parameter(path):
    x, y = PMAT([1.0]), PMAT([2.0])
    optimiser = SGD([x, y], 0.25)
    optimiser.step([y, x])
    assert (x.item(), y.item()) == (0.5, 1.75)
    gradients = [x.copy(), pmat.ones(2, "float32")[::2]]
    assert_warm_steps_allocate_nothing(lambda: optimiser.step(gradients))


@pytest.mark.parametrize(("make", "name"), [(momentum, "momentum"), (adam, "betas"), (adam, "lr")])
def test_assigning_a_fixed_option_warns(make, name):
    optimiser = make(pmat.ones(1))
    with pytest.warns(RuntimeWarning, match=f"assigning {name} has no effect; only learning_rate") as caught:
        setattr(optimiser, name, 0.5)
    assert [each.filename for each in caught] == [__file__]


def test_a_replayed_step_takes_a_gradient_that_was_assigned():
    lone, flat = Parameter([0.0]), FlatParameters({"w": 1})
    optimiser = SGD([lone, flat], 1)
    step = pmat.fuse(lambda: optimiser.step(), replay=True)
    gradients = [FlatParameters({"w": 1}) for _ in range(3)]
    for number, gradient in enumerate(gradients, 1):
        gradient["w"] = number
        flat.grads = gradient
        step()
        lone.grad_array = gradient.flat
        step()
    assert (lone.array.item(), flat.flat.item()) == (-9, -12)
