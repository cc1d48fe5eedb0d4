"""Exchange with CuPy and PyTorch on a real GPU. Only `make gpu-check` runs this file."""

import gc

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ir.dtypes import SUPPORTED
from tests.parity.harness import assert_same_bits

pytestmark = pytest.mark.usefixtures("cuda")

VALUES = np.arange(12.0).reshape(3, 4)
VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[1:, ::2], lambda a: a[1, 2, ...], lambda a: a[:0]]
# A backlog of some tens of milliseconds, so that work which failed to wait for it would overtake it.
SIZE, ROUNDS = 1 << 26, 200


class CuPy:
    def __init__(self):
        import cupy

        self.upload, self.download, self.from_dlpack = cupy.asarray, cupy.asnumpy, cupy.from_dlpack
        self.from_interface = cupy.asarray
        self.zeros = lambda: cupy.zeros(SIZE, cupy.float32)
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.on_its_stream = lambda: self.stream


class PyTorch:
    def __init__(self):
        import torch

        if not torch.cuda.is_available():
            pytest.fail("this PyTorch has no CUDA; install one that has, or none")
        self.upload = lambda array: torch.tensor(array, device="cuda")
        self.download, self.from_dlpack = lambda tensor: tensor.cpu().numpy(), torch.from_dlpack
        self.from_interface = lambda x: torch.as_tensor(x, device="cuda")
        self.zeros = lambda: torch.zeros(SIZE, dtype=torch.float32, device="cuda")
        self.stream = torch.cuda.Stream()
        self.on_its_stream = lambda: torch.cuda.stream(self.stream)


@pytest.fixture(params=[CuPy, PyTorch])
def library(request):
    return request.param()


@pytest.fixture(params=[pmat.from_dlpack, pmat.asarray])
def borrow(request):
    return request.param


def count_up(array):
    for _ in range(ROUNDS):
        array += 1
    return array


def extremes(array):
    return float(array.min()), float(array.max())


@pytest.mark.parametrize("protocol", ["from_dlpack", "from_interface"])
def test_a_matrix_is_lent(library, protocol):
    for view in VIEWS:
        x = PMAT(VALUES)
        lent = getattr(library, protocol)(view(x))
        x += 1
        pmat.synchronize()
        del x
        gc.collect()
        pmat.full(VALUES.shape, -1)  # Would take the block, had it gone back to the pool.
        assert_same_bits(library.download(lent), view(VALUES + 1))


@pytest.mark.parametrize("protocol", ["from_dlpack", "from_interface"])
def test_a_reversed_view_arrives_with_its_values(library, protocol):
    assert_same_bits(library.download(getattr(library, protocol)(PMAT(VALUES)[::-1])), VALUES[::-1])


def test_an_array_is_borrowed(library, borrow):
    for view in VIEWS:
        array = library.upload(VALUES)
        x = borrow(view(array)).add(1, inplace=True)
        pmat.synchronize()
        assert x.typ == "cuda"
        assert_same_bits(library.download(view(array)), view(VALUES + 1))


def test_every_dtype_goes_both_ways(library):
    for dtype in SUPPORTED:
        assert_same_bits(
            pmat.from_dlpack(library.from_dlpack(PMAT(VALUES.astype(dtype)))), VALUES.astype(dtype)
        )


def test_pmat_copies_an_array_on_its_gpu(library):
    array = library.upload(VALUES)
    with pmat.use_backend("numpy"):
        x = PMAT(array)
    array += 1
    assert x.typ == "cuda"
    assert_same_bits(x, VALUES)


def test_their_stream_waits_for_a_context(library):
    with library.on_its_stream():
        extremes(library.zeros())  # Compiles and allocates, which would wait.
        with pmat.Context():
            x = count_up(pmat.zeros(SIZE, "float32"))
        assert extremes(library.from_dlpack(x)) == (ROUNDS, ROUNDS)


def test_a_context_waits_for_their_stream(library, borrow):
    with pmat.Context(), library.on_its_stream():
        extremes(pmat.zeros(SIZE, "float32"))
        assert extremes(borrow(count_up(library.zeros()))) == (ROUNDS, ROUNDS)


def test_a_block_is_not_reused_under_their_stream(library):
    with library.on_its_stream():
        total, lent = library.zeros(), library.from_dlpack(pmat.ones(SIZE, "float32"))
        for _ in range(ROUNDS):
            total += lent
        del lent
        pmat.zeros(SIZE, "float32")
        assert extremes(total) == (ROUNDS, ROUNDS)


def test_a_read_only_matrix_is_lent_as_the_manual_says(library):
    x = np.broadcast_to(PMAT(VALUES[0]), VALUES.shape)
    for lent in (library.from_dlpack(x), library.from_interface(x.copy())):
        assert_same_bits(library.download(lent), np.tile(VALUES[0], (3, 1)))
