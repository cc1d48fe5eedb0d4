"""Contexts. The stand-in runs queued work late and reports races, so a missing wait fails here."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pmat
from pmat import PMAT, Context
from pmat.backends._cuda import streams
from tests import fake_gpu
from tests.processes import output_of, python

SIDE = 64 if fake_gpu.is_active() else 2048  # On a GPU, work must take long enough to be overtaken.


def slow_ones():
    x = pmat.full((SIDE, SIDE), 1 / SIDE)
    return (x @ x @ x @ x).mult(SIDE)


def test_a_read_waits_for_a_write(path):
    writer, reader = Context(), Context()  # Both stay alive, or the second would get the first one's stream.
    with writer:
        x = slow_ones()
    with reader:
        total = x.T[::2].sum()
    assert total.item() == SIDE**2 / 2


def test_a_write_waits_for_every_read_and_write(path):
    x, readers = pmat.ones((SIDE, SIDE)), [Context(), Context()]
    products = []
    for reader in readers:
        with reader:
            products.append(slow_ones() @ x)
    with Context():
        x.fill(5)
    x[0].overwrite(np.zeros(SIDE))
    assert [each.min().item() for each in products] == [SIDE, SIDE]
    assert x.sum().item() == 5 * SIDE * (SIDE - 1)


def test_memory_in_flight_is_not_overwritten_by_its_next_owner(path):
    first, second = Context(), Context()
    for _ in range(3):
        with first:
            total = slow_ones().cumsum(0)[-1].sum()
        with second:
            others = [pmat.full((SIDE, SIDE), -1) for _ in range(6)]
        assert total.item() == SIDE**2
        del others


def test_a_host_array_may_be_reused_as_soon_as_its_upload_returns(path):
    host, copies = np.zeros((SIDE, 3), order="F"), [pmat.empty((SIDE, 3), order="F") for _ in range(20)]
    with Context():
        slow_ones()
        for value, copy in enumerate(copies):
            host[...] = value
            pmat.copyto(copy, host)
    assert [copy.mean().item() for copy in copies] == list(range(20))


def test_an_upload_larger_than_a_pinned_buffer(path):
    values = np.arange(2_200_001.0)
    with Context():
        np.testing.assert_array_equal(PMAT(values), values)


def test_every_kind_of_op_in_alternating_contexts(path):
    steps = [
        lambda x: x.softmax(0),
        lambda x: x.add_rows_slice(np.arange(600) % 9, 1),
        lambda x: x.slice_rows(np.arange(len(x))[::-1]),
        lambda x: x / x.sum(),
        lambda x: x.dot(x[:4]).T.copy("C").T,
    ]
    contexts, start = [Context(), Context(), Context()], np.random.default_rng(0).random((9000, 4))
    x, expected = PMAT(start), PMAT(start)
    for number, step in enumerate(2 * steps):
        expected = step(expected)
        with contexts[number % 3]:
            x = step(x)
    np.testing.assert_array_equal(x, expected)


def test_contexts_nest_and_belong_to_their_thread_or_task(path):
    typ, shared = pmat.get_backend(), Context()

    def work(value):
        with pmat.use_backend(typ), shared, Context(), shared:
            return pmat.full(9, value).sum().item()

    async def task(value):
        with shared:
            await asyncio.sleep(0.001 * value)
            return work(value)

    async def tasks():
        return await asyncio.gather(*map(task, range(4)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == asyncio.run(tasks()) == [0, 9, 18, 27]


def test_on_the_cpu_a_context_only_runs_things_in_order():
    script = """
        import sys
        first, second = pmat.Context(), pmat.Context(3)
        with first, second:
            x = pmat.ones(3) + 1
        second.wait(first), first.wait(second), second.synchronize()
        print(first, second.device_id, x.typ, "pycuda" in sys.modules)
    """
    assert output_of(script) == "Context(device_id=None) 3 numpy False"


def test_bad_arguments(cuda):
    with pytest.raises(pmat.BackendError, match=r"^Context: there is no device cuda:99"):
        Context(99)
    with pytest.raises(ValueError, match=r"^Context: device_id must be 0 or more"):
        Context(-1)
    with pytest.raises(TypeError, match=r"^Context: device_id must be an integer"):
        Context("cuda")
    with pytest.raises(TypeError, match=r"^wait: expected a Context"):
        Context().wait(None)


def test_streams_are_reused_and_reads_do_not_wait_for_each_other(cuda, monkeypatch):
    def used_context():
        with (context := Context()):
            x + 1
        return context

    x, waits = pmat.ones(3), []
    device_streams = x._layout.backend.device.streams
    used_context()
    gc.collect()
    count = len(device_streams._all)
    for _ in range(5):
        used_context()
    assert len(device_streams._all) == count

    contexts, outs = [used_context(), used_context()], [pmat.empty(3), pmat.empty(3)]
    for watching in (False, True):
        if watching:
            monkeypatch.setattr(streams.driver.Event, "enqueue_wait", lambda *_: waits.append(1))
        for context, out in zip(contexts, outs, strict=True):
            with context:
                x.exp(target=out)
    assert not waits


def test_wait_and_synchronize_cover_just_the_work_they_should(stand_in):
    script = """
        from tests.fake_gpu import read_counters
        def pending():
            return read_counters().pending
        a, b, c = pmat.Context(0), pmat.Context(1), pmat.Context(0)
        with c:
            idle = pmat.ones(5)
        with b:
            y = pmat.ones(5)
        with a:
            x = PMAT(np.ones(5))
        print(x.device_id, y.device_id, read_counters().pinned_uploads)
        before = pending()
        a.synchronize()
        after_own = pending()
        a.wait(b)
        a.synchronize()
        print(before > after_own > pending() > 0)
        with b:
            moved = (y + 1).to("cuda:0")
        with c:
            print((moved + idle).to("cuda:1").to_numpy())
    """
    assert output_of(script, **stand_in, PMAT_BACKEND="cuda").splitlines() == [
        "0 1 1",
        "True",
        "[3. 3. 3. 3. 3.]",
    ]


def test_without_the_automatic_waits_the_stand_in_objects(stand_in):
    script = """
import pmat
from pmat.backends._cuda import streams
streams.Stream.follow = lambda *_: None
writer, reader = pmat.Context(), pmat.Context()
with writer:
    x = pmat.ones(9)
with reader:
    (x + x).to_numpy()
pmat.synchronize()
"""
    result = python("-c", script, **stand_in, PMAT_BACKEND="cuda")
    assert result.returncode != 0
    assert "race between streams" in result.stderr


@pytest.mark.usefixtures("cuda")
def test_products_on_several_streams_do_not_share_a_cublas_handle():
    x, products = PMAT(np.eye(3) * 2), []
    for context in [Context(), Context()] * 2:
        with context:
            products.append(x @ x)
        products.append(x @ x)
    assert [product.to_numpy().trace() for product in products] == [12] * 8
