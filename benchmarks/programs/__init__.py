"""Whole programs that are written for NumPy, and know nothing of pmat.

Each module has `data(size)`, which makes its inputs on the host, and `run(**inputs)`, which returns a tuple
of arrays. A size of 1 is a test's, and 100 is the benchmark's. Beyond that, work grows about as size.
"""

import importlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Inputs: TypeAlias = dict[str, Array]
Results: TypeAlias = tuple[Array, ...]

NAMES = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]


def inputs(name: str, size: int, convert: Callable[[Array], Any]) -> Inputs:
    made = importlib.import_module(f"{__name__}.{name}").data(size)
    return {key: convert(array) for key, array in made.items()}


def prepared(name: str, size: int, convert: Callable[[Array], Any]) -> Callable[[], Results]:
    """A program, with its inputs made and passed through `convert`."""
    return partial(importlib.import_module(f"{__name__}.{name}").run, **inputs(name, size, convert))
