"""Checks for the plain arguments that many ops share: integers, shapes, axes and orders."""

import numbers
import operator
from collections.abc import Collection, Iterable
from typing import Any, cast

import numpy as np

from pmat._ir.formulas import Formula, fixed
from pmat._ir.layout import MAX_RANK, Order, Shape
from pmat._runtime.matrix import PMAT, Matrix
from pmat._runtime.tracing import refuse_reading

_PLAIN = frozenset({int})


def as_number(name: str, value: Any) -> Any:
    """`value`, with the number in place of a matrix or `ndarray` of rank 0, also inside lists and tuples."""
    if isinstance(value, Matrix) and not value._layout.shape:
        return cast("PMAT", value)._only_element(name)
    if type(value) in (list, tuple):
        return type(value)(as_number(name, each) for each in value)
    return value[()] if isinstance(value, np.ndarray) and not value.ndim else value


def integer(name: str, role: str, value: Any) -> int:
    if type(value) is int:
        return value
    if type(value := as_number(name, value)) is Formula:
        return value  # type: ignore[return-value]
    if not isinstance(value, bool | np.bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name}: {role} must be an integer, got {value!r}")


def count(name: str, role: str, value: Any) -> int:
    if (number := integer(name, role, value)) < 0:
        raise ValueError(f"{name}: {role} must not be negative, got {number}")
    return number


def label(name: str, value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{name}: name must be a string or None, got {value!r}")
    return value


def check_callable(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name}: expected a function, got {type(function).__name__}")


def coefficient(name: str, role: str, value: Any) -> float:
    """A Python number, which takes the matrices' dtype. 0 and 1 become bools, which widen nothing."""
    value = value if type(value) is float else as_number(name, value)
    if not isinstance(value, int | float | numbers.Real | np.bool):
        raise TypeError(f"{name}: {role} must be a real number, got {type(value).__name__}")
    if isinstance(value, int | np.integer | np.bool):
        return bool(value) if value in (0, 1) else int(value)
    return float(value)


def factor(name: str, role: str, value: Any) -> complex:
    """A `coefficient` that may be complex."""
    value = value if type(value) is float else as_number(name, value)
    return (
        complex(value) if isinstance(value, complex | np.complexfloating) else coefficient(name, role, value)
    )


def integers(name: str, role: str, values: Any) -> Shape:
    """One integer, or a sequence of them, as a tuple."""
    if type(values) is int:
        return (values,)
    if type(values) in (tuple, list) and _PLAIN.issuperset(map(type, values)):
        return tuple(values)
    if isinstance(values, Matrix) and len(values._layout.shape) == 1:
        refuse_reading(name)
        return integers(name, role, cast("PMAT", values).tolist())  # One wait, not one for each.
    if isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "shape", None) != ():
        return tuple(integer(name, role, value) for value in values)
    return (integer(name, role, values),)


def shape(name: str, value: Any) -> Shape:
    extents = integers(name, "a dimension", value)
    if extents and min(extents) < 0:
        raise ValueError(f"{name}: shape {extents} has a negative dimension")
    check_rank(name, len(extents))
    return extents


def check_rank(name: str, rank: int) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"{name}: {rank} dimensions are more than the {MAX_RANK} that a matrix can have")


def axis(name: str, value: Any, shape: Shape, rank: int | None = None) -> int:
    """An axis counted from 0. `rank` is for an axis of a result that has more of them than `shape`."""
    rank = len(shape) if rank is None else rank
    index: int = fixed(integer(name, "axis", value))  # Code looks axes up in sets.
    if not -rank <= index < rank:
        # Both a ValueError and an IndexError, as NumPy's callers expect.
        raise np.exceptions.AxisError(f"{name}: axis {index} is out of range for shape {shape}")
    return index % rank


def axes(name: str, value: Any, shape: Shape, rank: int | None = None, *, may_repeat: bool = False) -> Shape:
    """Axes in the order given. `None` means all of them."""
    if value is None:
        return tuple(range(len(shape)))
    if type(value) is int:
        return (axis(name, value, shape, rank),)
    given = integers(name, "axis", value)
    result = tuple(axis(name, index, shape, rank) for index in given)
    if len(set(result)) < len(result) and not may_repeat:
        raise ValueError(f"{name}: axes {given} name one axis twice")
    return result


def choice(name: str, role: str, value: object, words: Collection[str]) -> str:
    """The one of `words` that `value` is, in either letter case."""
    if isinstance(value, str):
        for spelling in (value, value.lower(), value.upper()):
            if spelling in words:
                return spelling
    *others, last = map(repr, words)
    raise ValueError(f"{name}: {role} must be {', '.join(others)} or {last}, got {value!r}")


def order(name: str, value: object) -> Order:
    return choice(name, "order", value, ("C", "F"))  # type: ignore[return-value]
