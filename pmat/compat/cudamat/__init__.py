"""cudamat's API, on pmat's default backend. `install()` makes `import cudamat` give it."""

import sys as _sys

from pmat.compat.cudamat import learn
from pmat.compat.cudamat._errors import CUDAMatException
from pmat.compat.cudamat._functions import (
    abs,
    correlate,
    dot,
    empty,
    exp,
    gamma,
    lgamma,
    log,
    log_1_plus_exp,
    mean,
    pow,
    sigmoid,
    soft_threshold,
    sqrt,
    sum,
    tanh,
    vdot,
    where,
)
from pmat.compat.cudamat._matrix import CUDAMatrix, reformat
from pmat.compat.cudamat._runtime import (
    cublas_init,
    cublas_shutdown,
    cuda_set_device,
    cuda_sync_threads,
    init,
    shutdown,
)

__all__ = [
    "CUDAMatException",
    "CUDAMatrix",
    "abs",
    "correlate",
    "cublas_init",
    "cublas_shutdown",
    "cuda_set_device",
    "cuda_sync_threads",
    "dot",
    "empty",
    "exp",
    "gamma",
    "init",
    "install",
    "learn",
    "lgamma",
    "log",
    "log_1_plus_exp",
    "mean",
    "pow",
    "reformat",
    "shutdown",
    "sigmoid",
    "soft_threshold",
    "sqrt",
    "sum",
    "tanh",
    "vdot",
    "where",
]


def install() -> None:
    """Make later imports of `cudamat`, `cudamat.cudamat` and `cudamat.learn` give this layer."""
    layer = _sys.modules[__name__]
    vars(layer)["cudamat"] = layer
    _sys.modules.update({"cudamat": layer, "cudamat.cudamat": layer, "cudamat.learn": learn})
