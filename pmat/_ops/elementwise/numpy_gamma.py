"""gamma and lgamma on NumPy alone, by the method of math/gamma.h, but in plain float64 throughout."""

import math
from typing import Any

import numpy as np

from pmat._ir import headers

_HEADER = "math/gamma_coefficients.h"
_OUT_OF_RANGE = 200  # From this size on, gamma rounds to infinity or to 0.
_LAST_CANCELLING = 64  # Below minus this, no float is so near a pole that the two logarithms cancel.


class _Reduced:
    """The pieces of gamma(x) for positive x, and of gamma(1 - x) for negative x."""

    def __init__(self, x: Any) -> None:
        least_stirling = headers.integer(_HEADER, "least_stirling")
        self.size = np.abs(x, dtype=np.float64)
        nearest = np.rint(self.size)
        f, whole = self.size - nearest, nearest + (x < 0)
        self.is_large, self.is_pole = self.size >= least_stirling, (x <= 0) & (f == 0)
        tail = np.polyval(headers.polynomial(_HEADER, "log_gamma_tail"), f)
        self.log_near_two = f * (headers.real(_HEADER, "slope_at_two_high") + f * tail)
        self.divisor = np.where(whole < 1, f, 1) * np.where(whole < 2, 1 + f, 1)
        self.factor = math.prod(np.where(j < whole, j + f, 1) for j in range(2, least_stirling + 1))
        self.half = (x < 0) - 0.5
        tail = np.polyval(headers.polynomial(_HEADER, "stirling_tail"), self.size**-2)
        self.stirling = headers.real(_HEADER, "log_root_two_pi_high") + tail / self.size
        self.sine = np.abs(f) * np.sinc(f)
        """|sin(pi x)| / pi."""

    def size_of_gamma(self) -> Any:
        size = np.minimum(self.size, _OUT_OF_RANGE)
        # Two factors, because the whole may overflow where its reflection is still above 0.
        root = np.where(self.is_large, np.power(size, size / 2), 1)
        by_stirling = root * np.exp(-size) * np.exp(self.stirling) * np.power(size, self.half)
        rest = np.where(self.is_large, by_stirling, np.exp(self.log_near_two) * self.factor / self.divisor)
        return np.where(self.half > 0, 1 / (self.sine * rest) / root, rest * root)


def gamma(x: Any) -> Any:
    parts = _Reduced(x)
    result = np.where(x < 0, 1 - 2 * (np.floor(x) % 2), 1) * parts.size_of_gamma()
    return np.where(parts.is_pole, np.where(x == 0, 1 / x, np.nan), result).astype(x.dtype)


def lgamma(x: Any) -> Any:
    parts = _Reduced(x)
    by_stirling = (parts.size + parts.half) * (np.log(parts.size) - 1) + (parts.stirling + parts.half)
    by_recurrence = parts.log_near_two + (np.log(parts.factor) - np.log(parts.divisor))
    positive = np.where(parts.is_large, by_stirling, by_recurrence)
    result = np.where(x < 0, -np.log(parts.sine) - positive, positive)
    if np.any(may_cancel := (x < -2) & (x > -_LAST_CANCELLING)):
        result = np.where(may_cancel, np.log(parts.size_of_gamma()), result)
    return np.where(parts.is_pole | np.isinf(x), np.inf, result).astype(x.dtype)
