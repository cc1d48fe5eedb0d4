"""Settings that a program may read or assign."""

from pmat._process import environment

__all__ = ["floatX"]

floatX: str
"""The dtype that `dtype=None` stands for. It follows `PMAT_FLOATX` until it is assigned."""


def __getattr__(name: str) -> str:
    if name == "floatX":
        return environment.float_name()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
