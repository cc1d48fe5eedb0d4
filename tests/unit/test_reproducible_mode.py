"""Where reproducible mode holds, what it refuses, and that no cache carries a plan in or out of it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pmat
from pmat import PMAT, linalg
from pmat.backends._numpy.compiler import POOL, find_compiler
from pmat.backends._numpy.toolchain import Toolchain
from tests import fake_gpu
from tests.machines import hosts
from tests.processes import output_of

# One term cancels another, and leaves a third only if they lie in the same run.
TERMS = np.zeros(600)
TERMS[[255, 256, 257]] = 2.0**60, -(2.0**60), 1


def is_on():
    try:
        pmat.fft.fft(pmat.ones(2))
    except pmat.BackendError:
        return True
    return False


def test_blocks_nest_and_an_error_leaves_the_outer_mode():
    with pmat.reproducible():
        with pytest.raises(KeyError), pmat.reproducible(False):  # noqa: PT012
            assert not is_on()
            raise KeyError
        assert is_on()
    assert not is_on()
    assert pmat.reproducible()(is_on)()
    for mistake in ("no", is_on):  # The second is the decorator without its parentheses.
        with pytest.raises(TypeError, match=r"^reproducible: expected True or False, got "):
            pmat.reproducible(mistake)


def test_a_block_can_be_entered_again_and_warns_if_it_decorates_what_runs_later():
    def epochs():
        yield is_on()

    async def task():
        return is_on()

    block = pmat.reproducible()
    with block, block:
        assert [*epochs(), asyncio.run(task())] == [True, True]
    assert not is_on()
    for name, decorator in [("reproducible", block), ("use_backend", pmat.use_backend("numpy"))]:
        for function in (task, epochs):
            with pytest.warns(RuntimeWarning, match=f"^{name}: a generator or coroutine runs after its call"):
                decorated = decorator(function)
        assert [*decorated()] == [False]


def test_tasks_may_be_in_one_block_at_once():
    block = pmat.reproducible()

    async def task():
        with block:
            await asyncio.sleep(0)
            inside = is_on()
        return inside, is_on()

    async def both():
        return await asyncio.gather(task(), task())

    assert asyncio.run(both()) == [(True, False)] * 2


def test_it_holds_for_one_thread_or_task():
    async def task(on):
        with pmat.reproducible(on):
            await asyncio.sleep(0)
            return is_on()

    async def both():
        return await asyncio.gather(task(True), task(False))

    assert asyncio.run(both()) == [True, False]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pmat.reproducible():
            assert not pool.submit(is_on).result()


def test_the_variable_turns_it_on_in_every_thread():
    script = """
        from concurrent.futures import ThreadPoolExecutor
        print(ThreadPoolExecutor(1).submit(pmat.fft.fft, [1, 2]).exception())
        with pmat.reproducible(False):
            print(pmat.fft.fft([1, 2]).tolist())
    """
    refusal, allowed = output_of(script, PMAT_REPRODUCIBLE=" On").splitlines()
    assert refusal.startswith("fft: reproducible mode cannot promise")
    assert allowed == "[(3+0j), (-1+0j)]"


def test_it_refuses_to_start_on_plain_numpy():
    script = """
        import os
        for name, call in [("0", pmat.reproducible().__enter__), ("1", lambda: pmat.ones(1))]:
            os.environ["PMAT_REPRODUCIBLE"] = name
            pmat.backends._selection._started.clear()
            try:
                call()
            except pmat.BackendError as error:
                print(error)
    """
    cause = "the same bits cannot be promised, because PMAT_JIT=0 chooses plain NumPy"
    cause += ", which rounds differently; unset it"
    assert output_of(script, PMAT_JIT=0).splitlines() == [
        f"reproducible: {cause}",
        f"PMAT_REPRODUCIBLE: {cause}",
    ]


def test_it_refuses_to_start_with_neither_loops_nor_a_compiler():
    with (
        hosts.entered(hosts.host(None)),
        pytest.raises(pmat.BackendError, match=r"^reproducible: .* neither built-in"),
    ):
        pmat.reproducible()(int)()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("exp", pmat.exp),
        ("dot", lambda z: z @ z),
        ("inv", linalg.inv),
        ("convolve", lambda z: pmat.convolve(z[0], z[1])),
    ],
)
@pytest.mark.filterwarnings("ignore:pmat. .* runs on plain NumPy")
def test_work_that_would_fall_to_numpy_is_refused_even_once_it_is_planned(name, call):
    with hosts.entered(hosts.host(Toolchain(find_compiler().library(POOL), None, lambda: None))):
        z = pmat.eye(40, dtype="complex128")
        call(z)
        with (
            pmat.reproducible(),
            pytest.raises(pmat.BackendError, match=f"^{name}: reproducible .* no built-in loop"),
        ):
            call(z)


BY_VENDORS = {
    **{name: getattr(linalg, name) for name in ("eig", "eigvals", "eigh", "eigvalsh", "svd", "svdvals")},
    **{name: getattr(linalg, name) for name in ("pinv", "matrix_rank", "cond")},
    **{name: getattr(pmat.fft, name) for name in ("fft", "irfft", "hfft", "fft2", "rfftn")},
    "lstsq": lambda x: linalg.lstsq(x, x),
    "polyfit": lambda x: pmat.polyfit(x[0], x[1], 1),
    "norm": lambda x: linalg.norm(x, 2),
    "matrix_norm": lambda x: linalg.matrix_norm(x, ord="nuc"),
}


@pytest.mark.parametrize("name", BY_VENDORS)
def test_what_a_vendor_computes_is_refused_even_once_it_is_planned(name):
    call, x = BY_VENDORS[name], PMAT([[2.0, 1.0], [1.0, 3.0]])
    call(x)
    with pmat.reproducible():
        for form in (call, pmat.fuse(call)):
            with pytest.raises(
                pmat.BackendError, match=rf"^{name}: reproducible .* `with pmat.reproducible\(False\):`$"
            ):
                form(x)
        pmat.fuse(pmat.reproducible(False)(call))(x)


@pytest.mark.parametrize(
    "product",
    [pmat.dot, pmat.fuse(pmat.dot), pmat.fuse(lambda x, y: x @ y + 0), lambda x, y: pmat.einsum("i,i", x, y)],
    ids=["plan", "fused alone", "fused with others", "replay"],
)
def test_each_mode_has_its_own_plans(cuda, product):
    """The terms are chosen for the stand-in's cuBLAS, but a GPU must at least repeat itself."""
    x, y = PMAT(TERMS), pmat.ones(len(TERMS))
    by_default = product(x, y).item()
    with pmat.reproducible():
        assert product(x, y).item() == 0
    assert product(x, y).item() == by_default
    assert by_default == 1 or not fake_gpu.is_active()
    assert pmat.fuse(pmat.reproducible()(product))(x, y).item() == 0


def test_a_block_inside_a_differentiated_function_holds_for_its_derivatives():
    x, modes = pmat.random.Generator(0).normal((3, 600), dtype="float64"), []
    noted = pmat.custom_vjp(lambda w: w)
    noted.defvjp(lambda w: (w, None), lambda _, g: (modes.append(is_on()) or g,))
    gradient = pmat.grad(pmat.reproducible()(lambda w: ((noted(w) @ x) * x[0]).sum()))(pmat.ones(3))
    with pmat.reproducible():
        assert (gradient.tolist(), modes) == ((x @ x[0]).tolist(), [True])
        largest = pmat.reproducible(False)(lambda a: linalg.eigvalsh(a)[-1])
        assert pmat.grad(largest)(PMAT([[1.0, 0.0], [0.0, 2.0]])).tolist() == [[0, 0], [0, 1]]


def test_each_mode_has_its_own_factorisations():
    a = np.random.default_rng(0).normal(size=(50, 50))
    by_lapack = linalg.inv(a).to_numpy()
    with pmat.reproducible():
        assert (linalg.inv(a).to_numpy() != by_lapack).any()
    assert (linalg.inv(a).to_numpy() == by_lapack).all()
