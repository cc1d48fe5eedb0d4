"""Missing waits that the stand-in must catch, each beside its correct twin.

The scripts see what those in planted_bugs.py see, and the names in raw_streams.py.
"""

import textwrap

from .planted_bugs import Bug

SETUP = """
from tests.fake_gpu.raw_streams import *
one, two, a, b, c = new_stream(), new_stream(), filled(1), filled(2), filled(3)
"""

OTHER_DEVICE = """
with on_device(1):
    far_stream, far = new_stream(), filled(4)
"""

# Multiplies the first 64 floats of its operands, as 8 x 8 matrices.
PRODUCT = """
from nvmath.bindings import cublas
handle = cublas.create()
def gemm(out, left, right, stream):
    alpha, beta = np.ones(1, np.float32), np.zeros(1, np.float32)
    factors = int(left), 8, int(right), 8
    cublas.set_stream(handle, stream.handle)
    cublas.sgemm_64(handle, 0, 0, 8, 8, 8, alpha.ctypes.data, *factors, beta.ctypes.data, int(out), 8)
    alpha[0] = beta[0] = np.nan
"""

# The work that comes first, the work that must wait for it, and what holds afterwards.
HAZARDS = {
    "read after write": ("copy(b, a, {})", "copy(c, b, {})", "contents(c) == {1}"),
    "write after read": ("copy(c, b, {})", "copy(b, a, {})", "contents(c) == {2}"),
    "write after write": ("copy(c, a, {})", "copy(c, b, {})", "contents(c) == {2}"),
}

STREAM_PAIRS = {
    "on two streams": ("one", "two"),
    "on two streams, the newer first": ("two", "one"),
    "from the default stream": ("None", "one"),
    "to the default stream": ("one", "None"),
}


def race(script, right, wrong="pass", *, setup="", complaint="race between streams"):
    return Bug(SETUP + setup + textwrap.dedent(script), right, wrong, complaint)


RACES = {
    f"{hazard} {pair}": race(
        f"{first.format(early)}; $; {second.format(late)}; assert {outcome}", f"wait({late}, record({early}))"
    )
    for hazard, (first, second, outcome) in HAZARDS.items()
    for pair, (early, late) in STREAM_PAIRS.items()
} | {
    "race whose answer is right either way": race(
        "copy(c, a, one); $; copy(c, a, two); assert contents(c) == {1}",
        "two.wait_for_event(pycuda_record(one))",
        complaint="a write by kernel planted on stream",
    ),
    "race found after the host waited for one side": race(
        "copy(c, a, one); $; copy(c, b, two); two.synchronize(); assert contents(c) == {2}",
        "one.synchronize()",
    ),
    "race on one float": race(
        "copy(c, a, one, 65); copy(int(c) + $, b, two, 63); assert contents(c) == {1, 2}",
        "260",
        "256",
        complaint="4 bytes at offset 256 of a buffer of 512",
    ),
    "race between interleaved columns": race(
        """
        column = kernel("out[2 * t] = in[t];")
        column.prepared_async_call((1, 1), (64, 1, 1), one, c, a)
        column.prepared_async_call((1, 1), (63, 1, 1), two, int(c) + $, b)
        assert contents(c) == {1, 2, 3}
        """,
        "4",
        "8",
    ),
    "non-blocking stream taken for a blocking one": race(
        """
        stream = new_stream($)
        copy(b, a, None); copy(c, b, stream); copy(b, c, None)
        assert contents(b) == {1}
        """,
        "0",
        "NON_BLOCKING",
    ),
    "two blocking streams with no default-stream command between": race(
        """
        one, two = new_stream(0), new_stream(0)
        copy(b, a, one); $; copy(c, b, two)
        assert contents(c) == {1}
        """,
        "record(None)",
    ),
    "event recorded too early": race(
        "event = record(one); copy(b, a, one); $; wait(two, event); copy(c, b, two)\n"
        "assert contents(c) == {1}",
        "event.record(one)",
    ),
    "event recorded after the wait": race(
        """
        event = record(one)
        copy(b, a, one); $; wait(two, event); event.record(one); copy(c, b, two)
        assert contents(c) == {1}
        """,
        "event.record(one)",
    ),
    "broken chain of waits": race(
        """
        middle = new_stream()
        copy(b, a, one); $; wait(two, record(middle)); copy(c, b, two)
        assert contents(c) == {1}
        """,
        "wait(middle, record(one))",
    ),
    "destroying a stream taken for a wait": race(
        "copy(b, a, one); $; del one; copy(c, b, two); assert contents(c) == {1}", "one.synchronize()"
    ),
    "plain upload taken to be complete": race(
        "cuda.memcpy_htod(b, x); $; copy(c, b, one); assert contents(c) == set(x)", "wait(one, record(None))"
    ),
    "plain upload over a stream's input": race(
        "copy(c, b, one); $; cuda.memcpy_htod(b, x); assert contents(c) == {2}", "wait(None, record(one))"
    ),
    "plain download of a stream's result": race(
        "copy(c, a, one); $; seen = download(c, 128); assert contents(c) == set(seen)",
        "wait(None, record(one))",
    ),
    "fill of a stream's input": race(
        "copy(c, b, one); $; cuda.memset_d32(b, 0, 128); assert contents(c) == {2}", "wait(None, record(one))"
    ),
    "kernel ahead of its upload": race(
        "host = pinned(7); cuda.memcpy_htod_async(b, host, one); $; copy(c, b, two)\n"
        "assert contents(c) == {7}",
        "wait(two, record(one))",
    ),
    "pinned buffer rewritten before its upload ran": race(
        "host = pinned(7); cuda.memcpy_htod_async(b, host, one); $; host[-1] = 8; assert contents(b) == {7}",
        "pycuda_record(one).synchronize()",
        complaint="rewritten before its upload ran",
    ),
    "pinned buffer passed between streams": race(
        """
        host = pinned(7)
        cuda.memcpy_dtoh_async(host, a, one); $; cuda.memcpy_htod_async(b, host, two)
        assert contents(b) == {1}
        """,
        "wait(two, record(one))",
    ),
    "product ahead of its factor": race(
        "copy(b, a, one); $; gemm(c, a, b, two); assert contents(c) == {8, 3}",
        "wait(two, record(one))",
        setup=PRODUCT,
        complaint="a read by a cuBLAS product",
    ),
    "factor overwritten under a product": race(
        "gemm(c, b, a, one); $; copy(b, a, two); assert contents(c) == {16, 3}",
        "wait(two, record(one))",
        setup=PRODUCT,
        complaint="a read by a cuBLAS product",
    ),
    "product on the wrong stream": race(
        "gemm(c, a, a, $); copy(b, c, one); assert contents(b) == {8, 3}",
        "one",
        "two",
        setup=PRODUCT,
        complaint="a write by a cuBLAS product",
    ),
    "cuBLAS handle moved under its product": race(
        "gemm(c, a, a, one); $; gemm(b, a, a, two); assert contents(b) == {8, 2}",
        "one.synchronize()",
        setup=PRODUCT,
        complaint="a cuBLAS handle moves to another stream",
    ),
    "read after write across devices": race(
        """
        copy(b, a, one); event = record(one)
        with on_device(1):
            $; peer_copy(far, b, far_stream); seen = contents(far)
        assert contents(b) == seen
        """,
        "wait(far_stream, event)",
        setup=OTHER_DEVICE,
    ),
    "write after read across devices": race(
        """
        with on_device(1):
            peer_copy(far, b, far_stream); event = record(far_stream)
        $; copy(b, a, None); contents(b)
        with on_device(1):
            assert contents(far) == {2}
        """,
        "wait(None, event)",
        setup=OTHER_DEVICE,
    ),
    "write after write across devices": race(
        """
        peer_copy(far, b, one); event = record(one)
        with on_device(1):
            $; cuda.memset_d32(far, 0, 128); seen = contents(far)
        contents(b)
        assert seen == {0}
        """,
        "wait(None, event)",
        setup=OTHER_DEVICE,
    ),
    "plain peer copy beside a non-blocking stream": race(
        """
        copy(b, a, $)
        with on_device(1):
            peer_copy(far, b)
        copy(b, c, $)
        assert contents(b) == {3}
        with on_device(1):
            assert contents(far) == {1}
        """,
        "None",
        "one",
        setup=OTHER_DEVICE,
    ),
    "plain peer copy that names the wrong context": race(
        """
        copy(b, a, None)
        with on_device(1):
            peer_copy(far, b, devices=(1, $)); seen = contents(far)
        assert contents(b) == seen
        """,
        "0",
        "1",
        setup=OTHER_DEVICE,
    ),
    "buffer freed under the other device's copy": race(
        """
        with on_device(1):
            peer_copy(far, b, far_stream); $
        b.free()
        with on_device(1):
            assert contents(far) == {2}
        """,
        "far_stream.synchronize()",
        setup=OTHER_DEVICE,
        complaint="in freed memory",
    ),
}
