"""The CUDA array interface, and the order of pmat's GPU work and another library's on shared memory.

The stand-in holds work back and reports races, so there each of these fails if a wait is missing.
"""

import contextlib
import gc
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import pmat
from pmat import PMAT
from tests import fake_gpu
from tests.other_library import Consumed, OldProducer, Producer, gpu_stream
from tests.parity.harness import assert_same_bits

pytestmark = pytest.mark.usefixtures("cuda")

VALUES = np.arange(12.0).reshape(3, 4)


@pytest.fixture
def theirs(cuda):
    with gpu_stream() as stream:
        yield stream


@pytest.fixture(params=["default stream", "context"])
def ours(request, cuda):
    """Where pmat works. Its kernels and streams exist beforehand, since making one may wait."""
    place = pmat.Context() if request.param == "context" else contextlib.nullcontext()
    with place:
        (PMAT(VALUES) + 1).to_numpy()
    return place


def take_by_dlpack(x, stream):
    tensor = Consumed(x.__dlpack__(stream=stream.handle))
    return tensor.address, tensor.release


def take_by_dlpack_on_the_default_stream(x, stream):
    tensor = Consumed(x.__dlpack__())
    stream.wait_for(1)
    return tensor.address, tensor.release


def take_by_interface(x, stream):
    interface = x.__cuda_array_interface__
    stream.wait_for(interface["stream"])
    return interface["data"][0], [x].clear


TAKE = [take_by_dlpack, take_by_dlpack_on_the_default_stream, take_by_interface]


def interface_of(address, stream):
    described = {"version": 3, "shape": (3, 4), "typestr": "<f8", "data": (address, False), "stream": stream}
    return SimpleNamespace(__cuda_array_interface__=described)


def producer_of(address, stream, kind=Producer):
    return kind(address, (3, 4), device=(2, 0), stream=stream)


BORROW = {
    "DLPack": lambda at, stream: pmat.from_dlpack(producer_of(at, stream)),
    "old DLPack": lambda at, stream: pmat.from_dlpack(producer_of(at, stream, OldProducer)),
    "bare capsule": lambda at, stream: pmat.from_dlpack(producer_of(at, stream).capsule(versioned=True)),
    "interface": lambda at, stream: pmat.asarray(interface_of(at, stream.handle)),
    "interface without a stream": lambda at, stream: pmat.asarray(interface_of(at, None)),
}


def test_the_interface_describes_the_matrix(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)  # See test_torch.py for reversed views.
    x = PMAT(VALUES, dtype="float32")
    common = {"version": 3, "typestr": "<f4", "stream": 1}
    for view, shape, address, strides in [
        (x, (3, 4), x.mat.ptr, None),
        (x.T, (4, 3), x.mat.ptr, (4, 16)),
        (x[::-1, 1::2], (3, 2), x.mat.ptr + 36, (-16, 8)),
        (x[1, 1], (), x.mat.ptr + 20, None),
        (x[1:1], (0, 4), 0, None),
    ]:
        assert view.__cuda_array_interface__ == {
            **common,
            "shape": shape,
            "data": (address, False),
            "strides": strides,
        }
    frozen = pmat.from_dlpack(Producer(x.mat.ptr, (6,), device=(2, 0), flags=1))
    assert frozen.__cuda_array_interface__["data"] == (x.mat.ptr, True)


def test_a_host_matrix_has_no_interface_and_a_fused_function_cannot_use_one():
    assert not hasattr(PMAT(VALUES, "numpy"), "__cuda_array_interface__")
    with pytest.raises(TypeError, match=r"^__cuda_array_interface__: a matrix has no values yet"):
        pmat.fuse(lambda x: x.__cuda_array_interface__)(PMAT(VALUES))


@pytest.mark.parametrize("take", TAKE)
@pytest.mark.parametrize("lent_from", [contextlib.nullcontext, pmat.Context])
def test_a_consumer_reads_after_pmat_has_written(theirs, ours, take, lent_from):
    with ours:
        x = PMAT(VALUES) + 1
    with lent_from():
        address, release = take(x, theirs)
    assert_same_bits(theirs.read(address, (3, 4)), VALUES + 1)
    release()


@pytest.mark.parametrize("take", TAKE)
def test_a_consumer_writes_after_pmat_has_read(theirs, ours, take):
    x = PMAT(VALUES)
    with ours:
        earlier = x + 1
    address, release = take(x, theirs)
    theirs.write(address, -VALUES)
    assert_same_bits(theirs.read(address, (3, 4)), -VALUES)
    assert_same_bits(earlier, VALUES + 1)
    release()


def test_pmat_follows_work_that_a_consumer_queues_on_the_interfaces_stream(theirs, ours):
    with ours:
        x = PMAT(VALUES)
        address, _ = take_by_interface(x, theirs)
        theirs.write(address, -VALUES)
        theirs.hold_back(1)
        assert_same_bits(x + 1, 1 - VALUES)


@pytest.mark.parametrize("take", TAKE)
def test_the_pool_does_not_reuse_a_block_that_a_consumers_stream_still_reads(theirs, ours, take):
    with ours:
        address, release = take(PMAT(VALUES), theirs)
        copy = theirs.copy_of(address, VALUES.nbytes)
        release()
        successor = PMAT(-VALUES)
    assert successor.mat.ptr == address
    assert_same_bits(theirs.read(copy, (3, 4)), VALUES)


@pytest.mark.parametrize("borrow", BORROW.values(), ids=BORROW)
def test_pmat_reads_after_the_producer_has_written_and_before_it_reuses_the_memory(theirs, ours, borrow):
    theirs.write(address := theirs.new_buffer(VALUES.nbytes), VALUES)
    x = borrow(address, theirs)
    with ours:
        result = x + 1
    del x
    theirs.write(address, -VALUES)
    assert_same_bits(theirs.read(address, (3, 4)), -VALUES)
    assert_same_bits(result, VALUES + 1)


def test_lending_and_dlpack_imports_do_not_make_the_host_wait(theirs, ours):
    if not fake_gpu.is_active():
        pytest.skip("only the stand-in shows what is still queued")
    with ours:
        x = PMAT(VALUES)
        before = fake_gpu.read_counters()
        kept = [x.__dlpack__(stream=stream) for stream in (None, 1, 2, -1, theirs.handle)]
        kept += [x.__cuda_array_interface__, pmat.from_dlpack(producer_of(x._storage.address, theirs))]
        assert fake_gpu.read_counters().pending == before.pending > 0


def test_a_matrix_that_dies_in_a_cycle_finishes_its_work_before_the_deleter_runs(theirs, monkeypatch):
    producer = Producer(theirs.new_buffer(VALUES.nbytes), VALUES.shape, device=(2, 0))
    cycle = [pmat.from_dlpack(producer).fill(1)]
    cycle.append(cycle)
    gc.collect()
    deletions_at_each_wait = []
    device = cycle[0]._layout.backend.device
    wait = device.synchronize
    monkeypatch.setattr(
        device, "synchronize", lambda: (deletions_at_each_wait.append(producer.deletions), wait())
    )
    del cycle
    gc.collect()
    assert (deletions_at_each_wait, producer.deletions) == ([0], 1)


def test_an_empty_array_may_point_past_its_allocation(theirs):
    x = pmat.from_dlpack(Producer(theirs.new_buffer(4096) + 4096, (0, 3), device=(2, 0)))
    assert (x.typ, x.shape) == ("cuda", (0, 3))
