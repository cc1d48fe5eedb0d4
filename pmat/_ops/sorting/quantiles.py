"""Medians and quantiles. Each method gives a place in the sorted line, which may lie between two elements."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pmat._ir import dtypes
from pmat._ir.dtypes import FLOAT64, INT64, DType
from pmat._ops import creation
from pmat._ops.composing import delivered, fitted_weights
from pmat._ops.declaration import Data, Declaration
from pmat._ops.elementwise.selection import where
from pmat._ops.manipulation import views
from pmat._ops.planning import Given, planned
from pmat._ops.readback import is_at_hand, require
from pmat._ops.sorting.sorts import as_lines, ordered, picked, sorted_part
from pmat._ops.spellings import Target, implements
from pmat._ops.statistical.records import Axes, described
from pmat._runtime import arguments, foreign, gate, watching
from pmat._runtime.matrix import PMAT, Matrix
from pmat._runtime.shortcuts import shortcut


@shortcut
def _between(low: PMAT, high: PMAT, weight: Any) -> PMAT:
    step, rest = high - low, 1 - weight
    from_nearer = where(weight < 0.5, low + step * weight, high - step * rest)
    # The step is not finite if an end is infinite, or if they lie very far apart.
    return where(
        step.isfinite(), from_nearer, where((low == high) | (weight == 0), low, low * rest + high * weight)
    )


def _halfway(low: PMAT, high: PMAT, _: Any) -> PMAT:
    return where((total := low + high).isfinite(), total / 2, low / 2 + high / 2)


class _Method(NamedTuple):
    place: Callable[[Any, Any], Any]
    """From a line's length and a level, as numbers or matrices."""
    blend: Callable[[PMAT, PMAT, Any], PMAT] | None = _between
    """None if the place is always a whole number."""


def _plotting_position(alpha: float, beta: float) -> _Method:
    return _Method(lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1)


# The first nine are those of Hyndman and Fan, in their order.
_METHODS = {
    "inverted_cdf": _Method(lambda n, q: np.ceil(n * q - 1), None),
    "averaged_inverted_cdf": _Method(lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q - 1) + 1) / 2),
    "closest_observation": _Method(lambda n, q: np.rint(n * q) - 1, None),
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(1 / 2, 1 / 2),
    "weibull": _plotting_position(0, 0),
    "linear": _Method(lambda n, q: (n - 1) * q),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "lower": _Method(lambda n, q: np.floor((n - 1) * q), None),
    "higher": _Method(lambda n, q: np.ceil((n - 1) * q), None),
    "midpoint": _Method(lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2),
    "nearest": _Method(lambda n, q: np.rint((n - 1) * q), None),
}
_MEDIAN = _METHODS["linear"]._replace(blend=_halfway)


def _neighbours(name: str, lines: PMAT, q: Any, method: _Method, skips_nan: bool) -> tuple[PMAT, PMAT, Any]:
    """For each line and level, the elements on each side of the place, and how far it is from the first."""
    count: Any = (~lines.isnan()).sum(1, keepdims=True) if skips_nan else lines.shape[1]
    if isinstance(count, PMAT) and count.size == 1 and is_at_hand(count):
        count = count.item()
    if method is _MEDIAN and not isinstance(count, PMAT) and count:  # In integers, any count shares a script.
        part = sorted_part(name, lines, (count - 1) // 2, 1 if count % 2 else 2)
        return part[:, :1], part[:, -1:], None
    place = np.maximum(np.minimum(method.place(count, q), count - 1), 0)
    if not isinstance(place, PMAT) and place.size == 1:
        low, weight = divmod(float(place.item()), 1)
        part = sorted_part(name, lines, int(low), 1 + (weight > 0))
        return part[:, :1], part[:, -1:], weight
    is_followed = isinstance(place, PMAT) and watching.is_followed(place._handle)
    place = gate.as_matrices(name, (lines, place))[1]
    # At an element, the level still has a slope.
    high = np.maximum(np.minimum(place.floor() + 1, count - 1), 0) if is_followed else place.ceil()
    return _around(name, ordered(name, lines), place, high)


@shortcut
def _around(name: str, in_order: PMAT, place: PMAT, high: PMAT) -> tuple[PMAT, PMAT, PMAT]:
    low = place.floor()
    return picked(name, in_order, low.astype(INT64)), picked(name, in_order, high.astype(INT64)), place - low


def _by_weight(name: str, lines: PMAT, q: Any, weights: PMAT, skips_nan: bool) -> PMAT:
    """For each line and level, the first element by which that share of the weight is reached."""
    totals = weights.sum(1)
    is_sound = (weights >= 0).all() & (totals.isfinite() & (totals > 0)).all()
    require(name, is_sound, "the weights must be finite and not negative, and those of a line not all 0")
    order = ordered(name, lines, gives_indices=True)
    weights = lines.isnan().where(0, weights) if skips_nan else weights
    places = _count_short(picked(name, weights, order).cumsum(1)[:, None], q[..., None])
    return picked(name, lines, picked(name, order, places.minimum(lines.shape[1] - 1)))


@planned
def _count_short(reached: Given, q: Given) -> Any:
    return ((reached / reached[..., -1:]).less(q) | (reached == 0)).sum(-1)


def _quantiles(
    name: str,
    x: PMAT,
    q: Any,
    axis: Axes,
    method: _Method,
    dtype: DType,
    keepdims: bool,
    target: Target,
    weights: PMAT | None = None,
) -> PMAT:
    """`q` is a matrix or an `ndarray`, of float64. `dtype` is that of a result which is blended."""
    axes = arguments.axes(name, axis, x.shape)
    shape = (*q.shape, *(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes))
    lines, levels = as_lines(x, axes), q.reshape(1, q.size)
    has_nan, skips_nan = x.dtype.kind in "fc", name.startswith("nan")
    if not lines.shape[1]:
        result = creation.full((len(lines), q.size), np.nan, dtype, x._layout.backend.name)
    elif weights is not None:
        spread = views.broadcast_to(fitted_weights(name, weights, x.shape, axes), x.shape)
        result = _by_weight(
            name, lines, levels, as_lines(spread, axes).astype(FLOAT64), has_nan and skips_nan
        )
    else:
        result, high, weight = _neighbours(name, lines, levels, method, has_nan and skips_nan)
        if method.blend:
            wide = dtypes.common([dtype, FLOAT64])
            result = method.blend(result.astype(wide, copy=False), high.astype(wide, copy=False), weight)
            result = result.astype(dtype, copy=False)
    if has_nan and not skips_nan:
        result = lines.isnan().any(1, keepdims=True).where(np.nan, result)
    return delivered(name, result.T.copy("C").reshape(shape), target)


def _middle(name: str, x: Data, axis: Axes, keepdims: bool, target: Target) -> PMAT:
    x = gate.as_matrix(name, x, target)
    return _quantiles(name, x, np.array(0.5), axis, _MEDIAN, dtypes.inexact(x.dtype), keepdims, target)


def _levels(name: str, x: PMAT, q: Data, whole: int) -> tuple[Any, DType]:
    """`q` as shares of 1, still on the host if it is host data, and the dtype that it came in."""
    if (type(q) is float or type(q) is int) and 0 <= q <= whole:  # A matrix would spoil the shortcut.
        dtypes.refuse_complex(name, x.dtype)
        return np.array(q / whole), np.dtype(type(q))
    given = foreign.wrapped(name, q)
    dtypes.refuse_complex(name, x.dtype, given.dtype)
    complaint = f"q must lie from 0 to {whole}"
    if isinstance(q, Matrix) or given.device_id is not None:
        gate.check_one_backend(name, [x._layout, given._layout])
        require(name, ((given >= 0) & (given <= whole)).all(), complaint)
        return given.astype(FLOAT64) / whole, given.dtype
    levels = given._handle  # A shortcut's key has them, or else they have spoiled it.
    if not (is_inside := (levels >= 0) & (levels <= whole)).all():
        raise ValueError(f"{name}: {complaint}, got {levels[~is_inside][0]}")
    return levels.astype(FLOAT64) / whole, given.dtype


def _at_levels(
    name: str, x: Data, q: Data, axis: Axes, method: str, weights: Any, keepdims: bool, target: Target
) -> PMAT:
    key, whole = arguments.choice(name, "method", method, _METHODS), _whole(name)
    if weights is not None and key != "inverted_cdf":
        raise ValueError(f"{name}: only the method 'inverted_cdf' takes weights, not {method!r}")
    x = gate.as_matrix(name, x, next((each for each in (q, weights) if isinstance(each, Matrix)), target))
    if weights is not None:
        x, weights = gate.as_matrices(name, (x, weights))
    levels, level_dtype = _levels(name, x, q, whole)
    if (key, whole) == ("linear", 1) and level_dtype.kind != "f":
        key = "lower"  # The least or the greatest, which NumPy leaves in its dtype.
    dtype = dtypes.common([x.dtype, float if type(q) in (int, float) else level_dtype, float])
    return _quantiles(name, x, levels, axis, _METHODS[key], dtype, keepdims, target, weights)


def _whole(name: str) -> int:
    return 100 if name.endswith("percentile") else 1


def _public(function: Declaration) -> Declaration:
    """Completes the docstring, and leads NumPy's namesake to it."""
    name, whole = function.__name__, _whole(function.__name__)
    errors = "An axis, a level, the method or a weight is not valid. "
    op = described(
        function,
        function,
        errors if "q" in function.__annotations__ else "An axis is out of range. ",
        q=f"Levels from 0 to {whole}: a number, host data or a matrix. Their axes come first in the result.",
        method="Any of NumPy's thirteen ways to place a level among the elements.",
        weights='For `"inverted_cdf"`, one for each element, or for each place along the axes.',
        overwrite_input="It changes nothing: `x` is never written.",
    )
    return implements(getattr(np, name))(op)


@_public
def median(
    x: Data,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """The middle value of each line, or the mean of the two. A line with NaN, or with nothing, gives NaN.

    Example:
        >>> pmat.median([4, 1, 2, 9]).item()
        3.0
    """
    return _middle("median", x, axis, keepdims, target)


@_public
def nanmedian(
    x: Data,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """The `median` of the elements that are not NaN.

    Example:
        >>> pmat.nanmedian([4, np.nan, 2, 9]).item()
        4.0
    """
    return _middle("nanmedian", x, axis, keepdims, target)


@_public
def quantile(
    x: Data,
    q: Data,
    axis: Axes = None,
    *,
    method: str = "linear",
    weights: Data | None = None,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """The value that a share `q` of each line lies below. A line with NaN, or with nothing, gives NaN.

    Example:
        >>> pmat.quantile([4, 1, 2], [0.25, 1]).tolist()
        [1.5, 4.0]
    """
    return _at_levels("quantile", x, q, axis, method, weights, keepdims, target)


@_public
def nanquantile(
    x: Data,
    q: Data,
    axis: Axes = None,
    *,
    method: str = "linear",
    weights: Data | None = None,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """The `quantile` of the elements that are not NaN.

    Example:
        >>> pmat.nanquantile([4, np.nan, 2], 0.5, method="higher").item()
        4.0
    """
    return _at_levels("nanquantile", x, q, axis, method, weights, keepdims, target)


@_public
def percentile(
    x: Data,
    q: Data,
    axis: Axes = None,
    *,
    method: str = "linear",
    weights: Data | None = None,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """`quantile`, with the levels in hundredths.

    Example:
        >>> pmat.percentile([[1, 3], [2, 6]], 75, axis=1).tolist()
        [2.5, 5.0]
    """
    return _at_levels("percentile", x, q, axis, method, weights, keepdims, target)


@_public
def nanpercentile(
    x: Data,
    q: Data,
    axis: Axes = None,
    *,
    method: str = "linear",
    weights: Data | None = None,
    keepdims: bool = False,
    overwrite_input: bool = False,
    target: Target = None,
) -> PMAT:
    """The `percentile` of the elements that are not NaN.

    Example:
        >>> pmat.nanpercentile([4, np.nan, 2], 25).item()
        2.5
    """
    return _at_levels("nanpercentile", x, q, axis, method, weights, keepdims, target)
