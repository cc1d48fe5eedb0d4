"""The distributions of single numbers: their records, and the rules on their parameters."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes
from pmat._ir.derivatives import CONSTANT
from pmat._ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from pmat._ops.elementwise.records import Elementwise
from pmat._ops.manipulation.views import broadcast_to
from pmat._ops.random import numpy_draws, numpy_rejection, parameters
from pmat._ops.random.parameters import Bounds
from pmat._ops.random.source import Distribution, Source
from pmat._process import journal
from pmat._runtime import arguments, tracing
from pmat._runtime.matrix import PMAT, Matrix

_uniform = partial(Distribution, standard=lambda low, high: (low, high - low, 0, 1))
_located = partial(Distribution, standard=lambda location, scale: (location, scale, 0, 1))
UNIFORM = _uniform("uniform", numpy_draws.uniform, "pm::Uniform<{0}>")
UNIFORM_INTO_FLOAT32 = _uniform(
    "uniform", partial(numpy_draws.uniform, narrow=FLOAT32), "pm::Uniform<{0}, pm::f32>"
)
NORMAL = _located("normal", numpy_draws.normal, "pm::Normal<{0}>")
EXPONENTIAL = Distribution(
    "exponential", numpy_draws.exponential, "pm::Exponential<{0}>", standard=lambda scale: (0, scale, 1)
)
GUMBEL = _located("gumbel", numpy_draws.gumbel, "pm::Gumbel<{0}>")
INTEGERS = Distribution("integers", numpy_draws.integers, "pm::Integers<{0}>", matrix_dtype=UINT64)
BERNOULLI = Distribution(
    "bernoulli", numpy_draws.bernoulli, "pm::Bernoulli", matrix_dtype=FLOAT64, derivative=CONSTANT
)

_by_rejection = partial(Distribution, header="ops/rejection.h", matrix_dtype=FLOAT64, is_long=True)
GAMMA = _by_rejection(
    "gamma", numpy_rejection.gamma, "pm::Gamma<{0}>", standard=lambda alpha, scale: (0, scale, alpha, 1)
)
POISSON = _by_rejection("poisson", numpy_rejection.poisson, "pm::Poisson", derivative=CONSTANT)


def _verify_numbers(dtype: DType, narrow: DType, low: Any, high: Any) -> None:
    if not dtypes.quietly(lambda: narrow.type(low) < narrow.type(high)):
        raise ValueError(f"uniform: low must be below high in {narrow}, got {low} and {high}")
    if not math.isfinite(dtypes.quietly(lambda: dtype.type(high) - dtype.type(low))):
        raise ValueError(f"uniform: the range from {low} to {high} is too wide for {dtype}")


@cache
def _is_range(dtype: DType, narrow: DType) -> Elementwise:
    """It takes both bounds in each dtype."""
    return Elementwise(
        "uniform",
        lambda least, limit, low, high: (least < limit) & np.isfinite(high - low),
        "({0} < {1}) & pm::isfinite({3} - {2})",
        lambda _: (narrow, narrow, dtype, dtype, BOOL),
    )


def _first_failure(holds: PMAT | bool, bounds: Sequence[Any]) -> list[Any]:
    """The bounds of the first element for which a rule does not hold, if there is one."""
    if isinstance(holds, bool):
        return [] if holds else list(bounds)
    if holds.all().item():
        return []
    at = np.unravel_index(holds.argmin().item(), holds.shape)
    return [broadcast_to(x, holds.shape)[at].item() if isinstance(x, Matrix) else x for x in bounds]


def _verify_range(dtype: DType, narrow: DType, *bounds: Any) -> None:
    if failure := _first_failure(_is_range(dtype, narrow)(*bounds, *bounds), bounds):
        _verify_numbers(dtype, narrow, *failure)


def uniform(source: Source, dtype: DTypeLike | None, low: Any, high: Any) -> PMAT:
    drawn, stored = source.dtypes(dtype, "f")
    # The bounds must also be sound in what stores the draws.
    narrow = FLOAT32 if stored == FLOAT32 else drawn
    low = parameters.checked(source, low, Bounds("low", drawn, narrow=narrow))
    high = parameters.checked(source, high, Bounds("high", drawn, narrow=narrow))
    if isinstance(low, Matrix) or isinstance(high, Matrix):
        parameters.check(_verify_range, (drawn, narrow), low, high)
    else:
        journal.computed(_verify_numbers, drawn, narrow, low, high)
    return source.draw(UNIFORM if narrow == drawn else UNIFORM_INTO_FLOAT32, drawn, low, high)


def floats(distribution: Distribution, *roles: str) -> Callable[..., PMAT]:
    """The draws of a distribution whose parameters are finite, and not negative but for a location."""

    def draw(source: Source, dtype: DTypeLike | None, *given: Any) -> PMAT:
        drawn, _ = source.dtypes(dtype, "f")
        read = distribution.matrix_dtype or drawn
        bounds = [Bounds(role, read, -math.inf if role in ("mean", "loc") else 0) for role in roles]
        return source.draw(distribution, drawn, *map(partial(parameters.checked, source), given, bounds))

    return draw


normal, gumbel = floats(NORMAL, "mean", "std"), floats(GUMBEL, "loc", "scale")
exponential, gamma = floats(EXPONENTIAL, "scale"), floats(GAMMA, "alpha", "scale")


def bernoulli(source: Source, dtype: DTypeLike | None, p: Any) -> PMAT:
    drawn, _ = source.dtypes(dtype, "biuf")
    return source.draw(BERNOULLI, drawn, parameters.checked(source, p, Bounds("p", FLOAT64, 0, 1)))


def check_fits(name: str, low: int, high: int, dtype: DType, stored: DType) -> None:
    """The gate lets integers wrap around in a narrower target, which would take them out of their range."""
    for holder in _holders(dtype, stored):
        count = 2 if holder.kind == "b" else 256**holder.itemsize
        least = -count // 2 if holder.kind == "i" else 0
        if low < least or high > least + count:
            raise dtypes.OutOfRangeError(f"{name}: the range [{low}, {high}) does not fit in {holder}")


def _holders(dtype: DType, stored: DType) -> tuple[DType, ...]:
    return (dtype, stored) if stored.kind in (dtype.kind, "i") else (dtype,)


def _verify_integers(dtype: DType, stored: DType, numbers: tuple[int | None, ...], *matrices: PMAT) -> None:
    """A bound that is None among `numbers` is the next of `matrices`."""
    remaining = iter(matrices)
    bounds: list[Any] = [next(remaining) if each is None else each for each in numbers]
    low, high = bounds
    if failure := _first_failure(low < high, bounds):
        raise ValueError(f"integers: low must be below high, got {failure[0]} and {failure[1]}")
    if all(each.size for each in matrices):
        least = low if isinstance(low, int) else low.min().item()
        check_fits("integers", least, high if isinstance(high, int) else high.max().item(), dtype, stored)


def _bound(source: Source, role: str, value: Any) -> Any:
    if isinstance(value, PMAT) or parameters.has_axes(value):
        x = parameters.real_matrix("integers", role, value)
        if not parameters.is_number(x):
            if x.dtype.kind not in "iu":
                raise TypeError(f"integers: {role} must be an integer, or a matrix of them, not of {x.dtype}")
            return parameters.placed("integers", source.backend, x, value)
        value = tracing.untraced(x.item)
    return arguments.integer("integers", role, value)


def integers(source: Source, dtype: DTypeLike | None, low: Any, high: Any) -> PMAT:
    drawn, stored = source.dtypes(dtype, "biu", INT64)
    if high is None:
        low, high = 0, low
    bounds = _bound(source, "low", low), _bound(source, "high", high)
    if matrices := [each for each in bounds if not isinstance(each, int)]:
        source.shape_for(*(each.shape for each in matrices))
        numbers = tuple(each if isinstance(each, int) else None for each in bounds)
        parameters.check(_verify_integers, (drawn, stored, numbers), *matrices)
    else:
        _verify_integers(drawn, stored, bounds)
    return source.draw(INTEGERS, drawn, *(np.uint64(x % 2**64) if isinstance(x, int) else x for x in bounds))


def poisson(source: Source, dtype: DTypeLike | None, lam: Any) -> PMAT:
    drawn, stored = source.dtypes(dtype, "iuf", INT64)
    holders = [each for each in (INT64, *_holders(drawn, stored)) if each.kind != "f"]
    # Ten deviations below the largest count that fits. The root of a count has deviation 1/2.
    most = (math.sqrt(min(np.iinfo(each).max for each in holders)) - 5) ** 2
    return source.draw(POISSON, drawn, parameters.checked(source, lam, Bounds("lam", FLOAT64, 0, most)))
