"""Matrices with the same answers on CPU and GPU, no hidden allocation, and speed at the memory limit.

The public API is `__all__`, and the members of `PMAT` that do not begin with an underscore.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from pmat import _threads, config, errors, shapes  # noqa: F401 (`_threads` registers with threadpoolctl)
from pmat._constants import constant, convert_to_tensor, wrap_constants
from pmat._context import Context
from pmat._creation import (
    arange,
    asarray,
    ascontiguousarray,
    copyto,
    empty,
    empty_like,
    eye,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from pmat._exchange import from_dlpack
from pmat._facade import PMAT
from pmat._forking import no_fork as _no_fork
from pmat._ops.binary import maximum, minimum
from pmat._ops.joining import concatenate, stack
from pmat._ops.linalg import dot
from pmat._ops.selection import where
from pmat._ops.statistical.exponentials import logsumexp
from pmat._ops.statistical.extremes import all, any, argmax, argmin, max, min
from pmat._ops.statistical.sums import mean, norm, sum
from pmat._ops.statistical.variance import std, var
from pmat._ops.unary import (
    abs,
    ceil,
    exp,
    expm1,
    floor,
    gamma,
    isfinite,
    isinf,
    isnan,
    lgamma,
    log,
    log1p,
    negative,
    reciprocal,
    relu,
    sigmoid,
    sign,
    softplus,
    sqrt,
    tanh,
)
from pmat._stats import memory_stats
from pmat.backends._selection import available_backends, get_backend, set_backend, synchronize, use_backend
from pmat.errors import BackendError

if _TYPE_CHECKING:
    from pmat import compat, random, testing, training
    from pmat._files import load, save
    from pmat._fusion.fuse import fuse
else:

    def __getattr__(name: str) -> object:
        # These load on first use, which keeps the import short. Some are written against this module.
        if name == "random":
            with _no_fork:
                return _import_module("pmat.random")
        if name in ("compat", "testing", "training"):  # Their imports come back here, so they take no lock.
            return _import_module(f"pmat.{name}")
        if home := {"fuse": "_fusion.fuse", "load": "_files", "save": "_files"}.get(name):
            with _no_fork:
                return globals().setdefault(name, getattr(_import_module(f"pmat.{home}"), name))
        raise AttributeError(f"module 'pmat' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = "0.1.0"

__all__ = [
    "PMAT",
    "BackendError",
    "Context",
    "abs",
    "all",
    "any",
    "arange",
    "argmax",
    "argmin",
    "asarray",
    "ascontiguousarray",
    "available_backends",
    "ceil",
    "compat",
    "concatenate",
    "config",
    "constant",
    "convert_to_tensor",
    "copyto",
    "dot",
    "empty",
    "empty_like",
    "errors",
    "exp",
    "expm1",
    "eye",
    "floor",
    "from_dlpack",
    "full",
    "full_like",
    "fuse",
    "gamma",
    "get_backend",
    "isfinite",
    "isinf",
    "isnan",
    "lgamma",
    "load",
    "log",
    "log1p",
    "logsumexp",
    "max",
    "maximum",
    "mean",
    "memory_stats",
    "min",
    "minimum",
    "negative",
    "norm",
    "ones",
    "ones_like",
    "random",
    "reciprocal",
    "relu",
    "save",
    "set_backend",
    "shapes",
    "sigmoid",
    "sign",
    "softplus",
    "sqrt",
    "stack",
    "std",
    "sum",
    "synchronize",
    "tanh",
    "testing",
    "training",
    "use_backend",
    "var",
    "where",
    "wrap_constants",
    "zeros",
    "zeros_like",
]
