"""The few lines of PyCUDA and NVRTC that the stand-in's own tests share. Import it only on the stand-in."""

import atexit

import numpy as np
import pycuda.driver as cuda
from cuda.bindings import nvrtc

cuda.init()
contexts = [cuda.Device(number).retain_primary_context() for number in range(cuda.Device.count())]
contexts[0].push()


@atexit.register
def _pop_contexts():
    while cuda.Context.get_current():
        cuda.Context.pop()


def compile_image(source, option="--gpu-architecture=sm_90"):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 3, [b"--std=c++17", b"--fmad=false", option.encode()])
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        raise RuntimeError(f"{nvrtc.nvrtcGetErrorString(status)[1].decode()}: {log.decode()}")
    image = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, image)
    nvrtc.nvrtcDestroyProgram(program)
    return image


def kernel(body, helpers=""):
    """Compile `body`, which sees `float* out`, `const float* in` and its thread's number, `t`."""
    source = f"""{helpers}
        extern "C" __global__ void __launch_bounds__(2 * 64, 1) planted(float* out, const float* in) {{
            const int t = threadIdx.x;
            {body}
        }}"""
    return cuda.module_from_buffer(compile_image(source)).get_function("planted").prepare("PP")


def upload(array):
    buffer = cuda.mem_alloc(array.nbytes)
    cuda.memcpy_htod(buffer, array)
    return buffer


def download(buffer, count, dtype=np.float32):
    return cuda.from_device(buffer, count, dtype)


def apply(function, values, threads=128):
    """Run one block of a `kernel` from `values` into a buffer of their size, and return that."""
    values = np.asarray(values, np.float32)
    out, source = cuda.mem_alloc(values.nbytes), upload(values)
    function.prepared_call((1, 1), (threads, 1, 1), out, source)
    return download(out, values.size)
