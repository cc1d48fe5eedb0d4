"""Bugs that the stand-in must catch, each beside its correct twin. tests/fake_gpu/test_fake_gpu.py runs them.

The scripts see the names in raw_cuda.py, `driver` (libcuda through ctypes) and `x` (0 to 127 in float32).
"""

from typing import NamedTuple


class Bug(NamedTuple):
    """A script that passes with `right` in place of each `$`, and is stopped with `wrong` there."""

    script: str
    right: str
    wrong: str
    complaint: str


def in_kernel(body, *, expected, right, wrong, complaint, helpers="", values="x"):
    """A bug in a kernel whose twin turns `values` into `expected`."""
    script = f"np.testing.assert_array_equal(apply(kernel({body!r}, {helpers!r}), {values}), {expected})"
    return Bug(script, right, wrong, complaint)


PACK = "struct alignas(16) Pack { float item[4]; };"

WARP_SUM = """
    __device__ float warp_sum(float value) {
        for (int flip = 16; flip > 0; flip /= 2) value += __shfl_xor_sync(~0u, value, flip);
        return value;
    }"""

# A static array of a dependent type in a template, as pmat's kernels have them.
SHARED_MIRROR = """
    template <class T> struct Boxed { T value; };
    template <class T> __device__ T mirror(T value, int t) {
        __shared__ Boxed<T> tile[4][32];
        tile[t / 32][t % 32] = {value};
        $
        return tile[3 - t / 32][31 - t % 32].value;
    }"""

COPY = """
copy, out, source, block = kernel("out[t] = in[t];"), upload(x), upload(x), (128, 1, 1)
def launch(*, out=out, source=source, grid=(1, 1), block=block):
    copy.prepared_call(grid, block, out, source)
def run(**buffers):
    launch(**buffers)
    cuda.Context.synchronize()
"""

# A is 3 x 2 and B is 2 x 4.
PRODUCT = """
from nvmath.bindings import cublas
handle, one = cublas.create(), np.ones(1, np.float32)
a, b, c = upload(x[:6]), upload(x[:8]), upload(x[:12])
def gemm(*, op_a=0, a=a, lda=3, ldb=2, ldc=3):
    factors = int(a), lda, int(b), ldb
    cublas.sgemm_64(handle, op_a, 0, 3, 4, 2, one.ctypes.data, *factors, one.ctypes.data, int(c), ldc)
def gemv(*, lda=3, incx=1):
    factors = int(a), lda, int(b), incx
    cublas.sgemv_64(handle, 0, 3, 2, one.ctypes.data, *factors, one.ctypes.data, int(c), 1)
"""

BUGS = {
    # 101 floats end inside the padding that a real allocation would have.
    "write past the end": in_kernel(
        "if (t $ 101) out[t] = 1;",
        expected="1",
        right="<",
        wrong="<=",
        complaint="write is out of bounds",
        values="x[:101]",
    ),
    "read past the end": in_kernel(
        "if (t $ 101) out[t % 101] = in[t];",
        expected="x[:101]",
        right="<",
        wrong="<=",
        complaint="4 bytes at offset 404 of a buffer of 404",
        values="x[:101]",
    ),
    "write before the start": in_kernel(
        "out[t - $] = 1;", expected="1", right="0", wrong="1", complaint="4 bytes at offset -4"
    ),
    "read before the start": in_kernel(
        "out[t] = in[t - $];", expected="x", right="0", wrong="1", complaint="read is out of bounds"
    ),
    "pack that straddles the end": in_kernel(
        "if (t < $) { Pack p = ((const Pack*)in)[t]; if (t < 3) out[t] = p.item[t]; }",
        expected="[0, 5, 10] + [np.nan] * 11",
        right="3",
        wrong="4",
        complaint="16 bytes at offset 48 of a buffer of 56",
        helpers=PACK,
        values="x[:14]",
    ),
    "overrun by a pack that a function returns": in_kernel(
        "if (t < $) ((Pack*)out)[t] = ones();",
        expected="1",
        right="32",
        wrong="33",
        complaint="write is out of bounds",
        helpers=PACK + "__device__ Pack ones() { return {1, 1, 1, 1}; }",
    ),
    "misaligned pack load": in_kernel(
        "Pack p = *(const Pack*)(in + $); out[t] = p.item[1];",
        expected="5",
        right="4",
        wrong="2",
        complaint="misaligned",
        helpers=PACK,
    ),
    "misaligned pack store": in_kernel(
        "out[t] = 0; __syncthreads(); if (t == 0) *(Pack*)(out + $) = Pack{};",
        expected="0",
        right="4",
        wrong="1",
        complaint="misaligned",
        helpers=PACK,
    ),
    "local array overrun": in_kernel(
        "float few[4]; for (int i = 0; i $ 4; ++i) few[i] = in[i]; out[t] = few[t % 4];",
        expected="x % 4",
        right="<",
        wrong="<=",
        complaint="array index is out of bounds",
    ),
    "integer division by zero": in_kernel(
        "out[t] = 128 / (t + $);",
        expected="128 // (x + 1)",
        right="1",
        wrong="0",
        complaint="divided by zero",
    ),
    "shared row overrun": in_kernel(
        "__shared__ float tile[2][128]; tile[0][t + $] = 1; out[t] = 1;",
        expected="1",
        right="0",
        wrong="1",
        complaint="array index is out of bounds",
    ),
    "shared overrun through a pointer": in_kernel(
        "__shared__ float one[128], two[128]; put(one, t); put(two, t + $); out[t] = one[t];",
        expected="1",
        right="0",
        wrong="1",
        complaint="out of bounds in shared memory",
        helpers="__device__ void put(float* tile, int at) { tile[at] = 1; }",
    ),
    "more than 48 KB shared": in_kernel(
        "__shared__ float one[6144], two[$]; one[t] = two[t] = in[t]; __syncthreads();"
        "out[t] = one[t] + two[t];",
        expected="2 * x",
        right="6144",
        wrong="6145",
        complaint="too much shared memory",
    ),
    "no barrier between write and read": in_kernel(
        "out[t] = mirror(in[t], t);",
        expected="x[::-1]",
        right="__syncthreads();",
        wrong="",
        complaint="race on shared memory",
        helpers=SHARED_MIRROR,
    ),
    "warp barrier where the block must wait": in_kernel(
        "out[t] = mirror(in[t], t);",
        expected="x[::-1]",
        right="__syncthreads();",
        wrong="__syncwarp();",
        complaint="race on shared memory",
        helpers=SHARED_MIRROR,
    ),
    "no barrier between read and the next round's write": in_kernel(
        "float v = in[t]; for (int i = 0; i < 3; ++i) { v = mirror(v, t); $ } out[t] = v;",
        expected="x[::-1]",
        right="__syncthreads();",
        wrong="",
        complaint="race on shared memory",
        helpers=SHARED_MIRROR.replace("$", "__syncthreads();"),
    ),
    "no barrier within a warp": in_kernel(
        "__shared__ float tile[128]; tile[t] = in[t]; $ out[t] = tile[t ^ 1];",
        expected="np.arange(128) ^ 1",
        right="__syncwarp();",
        wrong="",
        complaint="race on shared memory",
    ),
    "no barrier before reading a byte of another thread's word": in_kernel(
        "__shared__ int tile[128]; tile[t] = t << 16; int other = __shfl_xor_sync(~0u, t, 1); $"
        "out[t] = t < 32 ? ((char*)tile)[4 * other + 2] : other;",
        expected="np.arange(128) ^ 1",
        right="__syncwarp();",
        wrong="",
        complaint="race on shared memory",
    ),
    "no barrier round a broadcast": in_kernel(
        "__shared__ float one; if (t == 0) one = in[7]; $ out[t] = one;",
        expected="7",
        right="__syncthreads();",
        wrong="",
        complaint="race on shared memory",
    ),
    "barrier that some threads skip": in_kernel(
        "if (t < $) __syncthreads(); out[t] = 1;",
        expected="1",
        right="128",
        wrong="64",
        complaint="divergent barrier",
    ),
    "different barriers": in_kernel(
        "if (t < $) __syncthreads();\n else __syncthreads(); out[t] = 1;",
        expected="1",
        right="128",
        wrong="64",
        complaint="divergent barrier",
    ),
    "shuffle that some lanes skip": in_kernel(
        "out[t] = t < $ ? warp_sum(1) : 32;",
        expected="32",
        right="96",
        wrong="100",
        complaint="divergent shuffle",
        helpers=WARP_SUM,
    ),
    "shuffle whose mask omits the caller": in_kernel(
        "out[t] = t % 32 < 16 ? __shfl_sync($, 1, 0) : 1;",
        expected="1",
        right="0xffff",
        wrong="0x7fff",
        complaint="leaves out its caller",
    ),
    "use after free": Bug(
        COPY + "address = int(source); launch(source=address); $; other = upload(x); run(source=address)",
        right="pass",
        wrong="source.free()",
        complaint="in freed memory",
    ),
    "host pointer": Bug(
        COPY + "run(source=$)", right="source", wrong="x.ctypes.data", complaint="not device memory"
    ),
    "null pointer": Bug(COPY + "run(out=$)", right="out", wrong="0", complaint="not device memory"),
    "the other device's pointer": Bug(
        COPY + "contexts[$].push(); other = upload(x); cuda.Context.pop(); run(source=other)",
        right="0",
        wrong="1",
        complaint="memory of device 1, not of device 0",
    ),
    "the other device's kernel": Bug(
        COPY + "contexts[$].push(); launch()", right="0", wrong="1", complaint="another context"
    ),
    "no context": Bug(
        COPY + "$; launch()",
        right="pass",
        wrong="driver.cuCtxSetCurrent(None)",
        complaint="this thread has no current context",
    ),
    "arguments too short": Bug(
        COPY + "copy.prepare($); launch(source=int(source) & (2**(64 if $ == 'PP' else 31) - 1))",
        right="'PP'",
        wrong="'Pi'",
        complaint="takes 16 bytes of arguments, but was given 12",
    ),
    "arguments too long": Bug(
        COPY + "copy.prepare('P' * $).prepared_call((1, 1), block, *[out] * $)",
        right="2",
        wrong="3",
        complaint="was given 24",
    ),
    "empty grid": Bug(COPY + "launch(grid=($, 1))", right="1", wrong="0", complaint="a grid cannot be"),
    "grid too long": Bug(
        COPY + "launch(grid=($, 1))", right="2", wrong="2**31", complaint="a grid cannot be"
    ),
    "grid too high": Bug(
        COPY + "launch(grid=(1, $), block=(1, 1, 1))",
        right="65535",
        wrong="65536",
        complaint="a grid cannot be",
    ),
    "block too big": Bug(
        COPY + "launch(block=($, 1, 1))", right="128", wrong="1025", complaint="a block cannot be"
    ),
    "block beyond launch bounds": Bug(
        COPY + "launch(block=(1, $, 1))", right="128", wrong="129", complaint="bounds of 128"
    ),
    "copy past the end": Bug(
        "cuda.memcpy_htod(cuda.mem_alloc($), x)", right="512", wrong="511", complaint="out of bounds"
    ),
    "copy onto itself": Bug(
        "a = upload(x); cuda.memcpy_dtod(int(a) + $, a, 256)",
        right="256",
        wrong="252",
        complaint="overlaps its source",
    ),
    "plain copy from the other device": Bug(
        "a = upload(x); contexts[$].push(); cuda.memcpy_dtod(upload(x), a, 512)",
        right="0",
        wrong="1",
        complaint="memory of device",
    ),
    "image for another GPU": Bug(
        "cuda.module_from_buffer(compile_image('', '-arch=$'))",
        right="sm_90",
        wrong="sm_75",
        complaint="another architecture",
    ),
    "standard header": Bug(
        "compile_image('$')", right="", wrong="#include <math.h>", complaint="NVRTC_ERROR_COMPILATION"
    ),
    "inexact arithmetic": Bug(
        "compile_image('', '--ftz=$')", right="false", wrong="true", complaint="NVRTC_ERROR_INVALID_OPTION"
    ),
    "gemm's lda": Bug(PRODUCT + "gemm(lda=$)", right="3", wrong="2", complaint="leading dimension of A"),
    "gemm's lda, transposed": Bug(
        PRODUCT + "gemm(op_a=1, lda=$)", right="2", wrong="1", complaint="leading dimension of A"
    ),
    "gemm's ldb": Bug(PRODUCT + "gemm(ldb=$)", right="2", wrong="1", complaint="leading dimension of B"),
    "gemm's ldc": Bug(PRODUCT + "gemm(ldc=$)", right="3", wrong="2", complaint="leading dimension of C"),
    "gemm past the end": Bug(
        PRODUCT + "gemm(ldc=$)", right="3", wrong="4", complaint="result is out of bounds"
    ),
    "gemm on host memory": Bug(
        PRODUCT + "gemm(a=$)", right="a", wrong="x.ctypes.data", complaint="not device memory"
    ),
    "gemm in another context": Bug(
        PRODUCT + "contexts[$].push(); gemm()", right="0", wrong="1", complaint="another context"
    ),
    "gemv's lda": Bug(PRODUCT + "gemv(lda=$)", right="3", wrong="2", complaint="leading dimension of A"),
    "gemv past the end": Bug(
        PRODUCT + "gemv(incx=$)", right="7", wrong="8", complaint="second factor is out of bounds"
    ),
}
