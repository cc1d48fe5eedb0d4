"""DLPack's capsules, against NumPy and the library in other_library.py."""

import gc
import threading
import weakref

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ir.dtypes import SUPPORTED
from tests import paths
from tests.other_library import CODES, Consumed, OldProducer, Producer, capsule_name
from tests.parity.harness import assert_same_bits
from tests.processes import output_of

VALUES = np.arange(12.0).reshape(3, 4)
READ_ONLY, IS_COPIED = 1, 2
VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-2],
    "rank 0": lambda a: a[1, 2, ...],
    "empty": lambda a: a[:0],
}


@pytest.fixture(params=[paths.PLAIN, paths.CUDA])
def device(request):
    """DLPack's name for the default backend."""
    with paths.entered(request.param):
        yield (2, 0) if request.param == paths.CUDA else (1, 0)


class Wrapper:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def address_of(x):
    return x.mat.ctypes.data if x.typ == "numpy" else x.mat.ptr


def exported(x, **options):
    tensor = Consumed(x.__dlpack__(**{"max_version": (1, 0), **options}))
    tensor.release()
    return tensor


def read_only(x):
    return pmat.from_dlpack(Producer(address_of(x), x.shape, device=x.__dlpack_device__(), flags=READ_ONLY))


@pytest.mark.parametrize(
    ("max_version", "versioned"), [(None, False), ((0, 8), False), ((1, 0), True), ((2, 1), True)]
)
def test_a_capsule_describes_the_matrix(device, max_version, versioned):
    x = PMAT(VALUES)
    tensor = exported(x[::-1, 1::2].T, max_version=max_version)
    assert (tensor.versioned, tensor.device, x.__dlpack_device__()) == (versioned, device, device)
    assert (tensor.address - address_of(x), tensor.shape, tensor.strides) == (9 * 8, (2, 3), (2, -4))
    assert not versioned or (tensor.version[0], tensor.flags) == (1, 0)


def test_capsules_of_every_dtype_and_of_no_axes_or_elements(device):
    for dtype in SUPPORTED:
        x = pmat.empty(3, dtype)
        assert exported(x).dtype == (CODES[dtype.kind], 8 * dtype.itemsize, 1)
        assert pmat.from_dlpack(Producer(address_of(x), (3,), dtype, device=device)).dtype == dtype
    assert exported(pmat.empty(())).shape == ()
    empty = exported(pmat.empty((0, 3)))
    assert (empty.shape, empty.address, empty.device) == ((0, 3), 0, device)
    nothing = pmat.from_dlpack(Producer(0, (2, 0), device=device))
    assert (nothing.shape, nothing.__dlpack_device__()) == ((2, 0), device)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_numpy_shares_both_ways(view):
    source, x = VALUES.copy(), PMAT(VALUES, "numpy")
    taken, given = pmat.from_dlpack(view(source)), np.from_dlpack(view(x))
    source += 1
    x += 2
    assert_same_bits(taken, np.asarray(view(VALUES) + 1))
    assert_same_bits(given, np.asarray(view(VALUES) + 2))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_matrix_that_goes_out_and_comes_back_is_the_same_memory(device, view):
    x, expected = PMAT(VALUES), VALUES.copy()
    for source in (view(x), Wrapper(view(x)), view(x).__dlpack__(), view(x).__dlpack__(max_version=(1, 0))):
        pmat.from_dlpack(source, copy=False).add(1, inplace=True)
    view(expected)[...] += 4
    assert_same_bits(x, expected)


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_a_producers_offset_and_strides_are_followed(device, kind):
    x = PMAT(VALUES)
    rows = kind(address_of(x), (2, 4), device=device, offset=32)
    backwards = kind(address_of(x), (4, 3), device=device, offset=88, strides=(-1, -4))
    assert_same_bits(pmat.from_dlpack(rows, copy=False), VALUES[1:])
    assert_same_bits(pmat.from_dlpack(backwards), VALUES[::-1, ::-1].T)


def test_an_array_with_only_dlpack_goes_wherever_data_does(device):
    x = PMAT(VALUES)
    copied, shared = PMAT(Wrapper(x)), pmat.asarray(Wrapper(x))
    x += Wrapper(x)
    assert_same_bits(copied, VALUES)
    assert_same_bits(shared, 2 * VALUES)


def test_from_dlpack_moves_or_copies_only_if_asked(cuda):
    source = VALUES.copy()
    shared, copied, moved = (pmat.from_dlpack(source, **o) for o in ({}, {"copy": True}, {"typ": "cuda"}))
    source[0, 0] = 9
    assert [(x.typ, x[0, 0].item()) for x in (shared, copied, moved)] == [
        ("numpy", 9),
        ("numpy", 0),
        ("cuda", 0),
    ]
    with pytest.raises(ValueError, match=r"^from_dlpack: copy=False cannot turn"):
        pmat.from_dlpack(source, "cuda", copy=False)


def test_pinned_memory_is_the_hosts_and_managed_memory_the_gpus(cuda):
    x = PMAT(VALUES)
    assert pmat.from_dlpack(Producer(VALUES.ctypes.data, (3, 4), device=(3, 0))).typ == "numpy"
    assert pmat.from_dlpack(Producer(address_of(x), (3, 4), device=(13, 0))).typ == "cuda"


def test_unaligned_host_memory_is_copied_if_that_is_allowed():
    memory = np.frombuffer(b"\0" + VALUES.tobytes(), "u1")
    producer = Producer(memory.ctypes.data, (3, 4), offset=1)
    assert_same_bits(pmat.from_dlpack(producer), VALUES)
    with pytest.raises(ValueError, match=r"^from_dlpack: copy=False cannot share"):
        pmat.from_dlpack(producer, copy=False)


def test_read_only_memory_stays_so(device):
    x = PMAT(VALUES)
    frozen = read_only(x)
    with pytest.raises(ValueError, match=r"^fill: the target is read-only"):
        frozen.fill(0)
    assert exported(frozen[1:]).flags == READ_ONLY
    with pytest.raises(BufferError, match=r"^__dlpack__: the matrix is read-only"):
        frozen.__dlpack__()
    assert exported(frozen, max_version=None, copy=True).address != address_of(x)


def test_a_copy_is_made_and_flagged_on_request(device):
    x = PMAT(VALUES)
    assert exported(x, copy=True).flags == IS_COPIED
    assert exported(x, copy=False, dl_device=device).address == address_of(x)
    copied = pmat.from_dlpack(x.__dlpack__(copy=True))
    x.fill(0)
    assert_same_bits(copied, VALUES)


def test_dl_device_moves_a_copy_between_host_and_gpu(cuda):
    x, host = PMAT(VALUES), PMAT(VALUES, "numpy")
    assert_same_bits(np.from_dlpack(x, device="cpu"), VALUES)
    tensor = exported(host, dl_device=(2, 0), stream=1)
    assert (tensor.device, tensor.flags) == ((2, 0), IS_COPIED)
    assert_same_bits(pmat.from_dlpack(host.__dlpack__(dl_device=(2, 0))), VALUES)
    with pytest.raises(BufferError, match=r"^__dlpack__: copy=False .* it is on cuda, not numpy"):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(x)


@pytest.mark.parametrize(
    ("typ", "options", "kind", "text"),
    [
        ("numpy", {"stream": 1}, ValueError, "the host has no streams"),
        ("cuda", {"stream": 1, "dl_device": (1, 0)}, ValueError, "the host has no streams"),
        ("cuda", {"stream": 0}, ValueError, "stream must be a stream's handle"),
        ("cuda", {"stream": -2}, ValueError, "stream must be a stream's handle"),
        ("cuda", {"stream": "default"}, TypeError, "stream must be an integer"),
        ("cuda", {"max_version": 1}, TypeError, "max_version must be a tuple"),
        ("cuda", {"dl_device": (8, 0)}, BufferError, "dl_device must be"),
        ("cuda", {"dl_device": (2, 99)}, BufferError, "there is no device cuda:99"),
    ],
)
def test_bad_arguments_are_named(cuda, typ, options, kind, text):
    with pytest.raises(kind, match=f"^__dlpack__: {text}"):
        PMAT(VALUES, typ).__dlpack__(**options)


@pytest.mark.parametrize(
    ("fields", "kind", "text"),
    [
        ({"version": (2, 0)}, BufferError, "the capsule is of DLPack 2"),
        ({"device": (8, 0)}, BufferError, "the array is on a device of DLPack type 8"),
        ({"dtype": (4, 16, 1)}, TypeError, "dtype bfloat16 is not supported"),
        ({"dtype": (2, 32, 4)}, TypeError, "dtype float32x4 is not supported"),
        ({"dtype": (10, 8, 1)}, TypeError, "dtype number 10 of DLPack is not supported"),
        ({"shape": (-1,)}, ValueError, r"shape \(-1,\) has a negative dimension"),
    ],
)
def test_a_refused_capsule_is_left_to_its_producer(fields, kind, text):
    producer = Producer(VALUES.ctypes.data, (3, 4))
    vars(producer).update(fields)
    capsule = producer.capsule(versioned=True)
    with pytest.raises(kind, match=f"^from_dlpack: {text}"):
        pmat.from_dlpack(capsule)
    assert (capsule_name(capsule), producer.deletions) == (b"dltensor_versioned", 0)


def test_what_is_no_fresh_capsule_is_refused():
    pmat.from_dlpack(capsule := VALUES.__dlpack__())
    with pytest.raises(ValueError, match=r"^from_dlpack: the capsule has been consumed"):
        pmat.from_dlpack(capsule)
    with pytest.raises(TypeError, match=r"^from_dlpack: expected a DLPack capsule"):
        pmat.from_dlpack(VALUES.__array_struct__)
    with pytest.raises(TypeError, match=r"^from_dlpack: list does not support DLPack"):
        pmat.from_dlpack([1])


@pytest.mark.parametrize("kind", [Producer, OldProducer])
def test_the_producers_deleter_runs_once_after_the_last_view(device, kind):
    x = PMAT(VALUES)
    producer = kind(address_of(x), (3, 4), device=device)
    view = pmat.from_dlpack(producer)[1:].T
    gc.collect()
    assert producer.deletions == 0
    del view
    assert producer.deletions == 1
    with pytest.raises(IndexError):  # The matrix dies while the exception is set.
        [pmat.from_dlpack(producer)][1]
    assert producer.deletions == 2
    assert pmat.from_dlpack(kind(address_of(x), (3,), device=device, has_deleter=False))[2].item() == 2


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_the_memory_lives_until_the_consumer_lets_go_from_any_thread(device, max_version):
    x = PMAT(VALUES)
    memory, tensor = weakref.ref(x._storage), Consumed(x[1:].__dlpack__(max_version=max_version))
    del x
    gc.collect()
    assert memory() is not None
    (thread := threading.Thread(target=tensor.release)).start()
    thread.join()
    assert memory() is None


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_is_never_consumed_frees_the_memory_even_as_an_exception_passes(device, max_version):
    x = PMAT(VALUES)
    memory, capsules = weakref.ref(x._storage), [x.__dlpack__(max_version=max_version)]
    del x
    assert memory() is not None
    with pytest.raises(IndexError):
        [capsules.pop()][1]
    assert memory() is None


def test_exit_is_clean_with_live_capsules_and_loans(device):
    script = """
        x = pmat.empty(3)
        unused, used = x.__dlpack__(), x.__dlpack__(max_version=(1, 0))
        cycle = [pmat.from_dlpack(used), pmat.from_dlpack(np.ones(3))]
        cycle += [cycle, cycle[0].__dlpack__()]
        np.late = used, pmat.from_dlpack(x.__dlpack__()).__dlpack__()  # These outlive pmat's modules.
        print(cycle[0].typ)
    """
    assert output_of(script, PMAT_BACKEND=pmat.get_backend()) == pmat.get_backend()


def test_a_fused_function_can_take_an_array_but_not_lend_a_matrix(device):
    x = PMAT(VALUES)
    wrapper = Producer(address_of(x), (3, 4), device=device)
    assert_same_bits(pmat.fuse(lambda: pmat.from_dlpack(wrapper) + 1)(), VALUES + 1)
    with pytest.raises(TypeError, match=r"^__dlpack__: a matrix has no values yet"):
        pmat.fuse(lambda x: (x + 1).__dlpack__())(x)


def test_a_second_gpu(stand_in):
    script = """
        x = PMAT([1.0, 2.0], "cuda:1")
        back, moved = pmat.from_dlpack(x.__dlpack__()), pmat.from_dlpack(x.__dlpack__(dl_device=(2, 0)))
        print(x.__dlpack_device__(), back.device_id, pmat.from_dlpack(x[:0].__dlpack__()).device_id)
        print(moved.device_id, moved.to_numpy())
    """
    assert output_of(script, **stand_in).splitlines() == ["(2, 1) 1 1", "0 [1. 2.]"]
