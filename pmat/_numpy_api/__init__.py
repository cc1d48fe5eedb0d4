"""NumPy's functions, in terms of pmat's ops. It loads when NumPy first meets a matrix."""

# Importing a module of adapters fills the table.
from pmat._numpy_api import (  # noqa: F401
    creation,
    elementwise,
    joining,
    lookups,
    products,
    properties,
    reductions,
    shapes,
)
from pmat._numpy_api.calls import call_function, call_ufunc

__all__ = ["call_function", "call_ufunc"]
