"""NumPy's functions, in terms of pmat's ops. It loads when NumPy first meets a matrix."""

# Importing a module of adapters fills the table.
from pmat._interop.numpy import (
    creation,  # noqa: F401
    elementwise,  # noqa: F401
    joining,  # noqa: F401
    lookups,  # noqa: F401
    products,  # noqa: F401
    properties,  # noqa: F401
    reductions,  # noqa: F401
    shapes,  # noqa: F401
)
from pmat._interop.numpy.calls import call_function, call_ufunc

__all__ = ["call_function", "call_ufunc"]
