"""What NumPy gives for some values, and how far the contract lets a kernel stray from that.

Everything in this package that computes expects NumPy's floating-point warnings to be off.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from pmat._ir.dtypes import HostArray


@dataclass(frozen=True)
class Expected:
    """The arrays broadcast together. Only floats have ranges: other values are exact or undecided."""

    value: HostArray
    low: HostArray
    high: HostArray
    """Both ends are NaN where the value must be."""
    undecided: Any = np.False_
    """Where rounding may lead anywhere, as it does when a range lies across a comparison's threshold."""

    @property
    def is_point(self) -> bool:
        """Whether the very bits are known, wherever anything is."""
        return self.low is self.high

    def widened(self, error: Any) -> Expected:
        """With `error` more on each side. An infinity may stand for a finite value that rounded up to it."""
        dtype, largest = self.value.dtype, np.finfo(self.value.dtype).max
        low, high = np.minimum(self.low, largest) - error, np.maximum(self.high, -largest) + error
        undecided = self.undecided | ~np.isfinite(error)
        return Expected(self.value, np.asarray(low, dtype), np.asarray(high, dtype), undecided)

    def ulp(self, least: Any = 0) -> Any:
        """The widest spacing of the floats in each range, or that at `least`. It is finite everywhere."""
        size = np.fmax(np.maximum(np.abs(self.low), np.abs(self.high)), least).astype(self.value.dtype)
        return np.spacing(np.minimum(size, np.finfo(size.dtype).max / 2 * 1.5))

    def admits(self, actual: HostArray) -> Any:
        inside = (self.low <= actual) & (actual <= self.high)
        if actual.dtype.kind == "f":
            if self.is_point:
                inside &= np.signbit(actual) == np.signbit(self.value)
            inside |= np.isnan(actual) & np.isnan(self.value)
        return inside | self.undecided


def exactly(value: Any, undecided: Any = np.False_) -> Expected:
    array = np.asarray(value)
    return Expected(array, array, array, undecided)


def spanning(value: HostArray, extremes: Sequence[HostArray], undecided: Any) -> Expected:
    """The range from the least to the greatest of `extremes` and `value`."""
    if value.dtype.kind != "f":
        return exactly(value, reduce(np.logical_or, (each != value for each in extremes), undecided))
    low, high = (np.asarray(reduce(pick, extremes, value)) for pick in (np.minimum, np.maximum))
    # A range that has no end, or is NaN only in part, says nothing.
    is_partly_nan = np.isnan(low) & ~np.isnan(reduce(np.fmin, extremes, value))
    return Expected(value, low, high, undecided | is_partly_nan | (np.isneginf(low) & np.isposinf(high)))
