"""Random starting weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from numpy.typing import DTypeLike

import pmat
from pmat import shapes
from pmat.training import _checks

_Seed: TypeAlias = "int | pmat.random.Generator | None"


def glorot_uniform(
    shape: Sequence[int],
    seed: _Seed = None,
    *,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
    target: pmat.PMAT | None = None,
) -> pmat.PMAT:
    """Uniform weights of variance 2 / (fan_in + fan_out), for tanh or linear units.

    Args:
        shape: (outputs, inputs, *receptive field).
        seed: An integer, `None` for fresh entropy, or a `pmat.random.Generator` that layers share.
        dtype: A float dtype. By default the target's, or else `floatX`.
        typ: The backend of a new matrix.
        target: A matrix of that shape to fill.

    Returns:
        The weights, in `target` if there is one.

    Raises:
        TypeError: `dtype` is not a float's, or a dimension is not an integer.
        ValueError: The shape has no fans or is not the target's, or both `typ` and `target` are given.

    Example:
        >>> weights = pmat.training.glorot_uniform((100, 100), seed=0)
        >>> round(weights.var().item(), 2)
        0.01
    """
    return _draw("glorot_uniform", _glorot, shape, seed, dtype, typ, target, uniform=True)


def glorot_normal(
    shape: Sequence[int],
    seed: _Seed = None,
    *,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
    target: pmat.PMAT | None = None,
) -> pmat.PMAT:
    """Normal weights of variance 2 / (fan_in + fan_out), for tanh or linear units.

    Args:
        shape: (outputs, inputs, *receptive field).
        seed: An integer, `None` for fresh entropy, or a `pmat.random.Generator` that layers share.
        dtype: A float dtype. By default the target's, or else `floatX`.
        typ: The backend of a new matrix.
        target: A matrix of that shape to fill.

    Returns:
        The weights, in `target` if there is one.

    Raises:
        TypeError: `dtype` is not a float's, or a dimension is not an integer.
        ValueError: The shape has no fans or is not the target's, or both `typ` and `target` are given.

    Example:
        >>> weights = pmat.training.glorot_normal((100, 100), seed=0)
        >>> round(weights.var().item(), 2)
        0.01
    """
    return _draw("glorot_normal", _glorot, shape, seed, dtype, typ, target, uniform=False)


def he_uniform(
    shape: Sequence[int],
    seed: _Seed = None,
    *,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
    target: pmat.PMAT | None = None,
) -> pmat.PMAT:
    """Uniform weights of variance 2 / fan_in, for rectified units.

    Args:
        shape: (outputs, inputs, *receptive field).
        seed: An integer, `None` for fresh entropy, or a `pmat.random.Generator` that layers share.
        dtype: A float dtype. By default the target's, or else `floatX`.
        typ: The backend of a new matrix.
        target: A matrix of that shape to fill.

    Returns:
        The weights, in `target` if there is one.

    Raises:
        TypeError: `dtype` is not a float's, or a dimension is not an integer.
        ValueError: The shape has no fans or is not the target's, or both `typ` and `target` are given.

    Example:
        >>> weights = pmat.training.he_uniform((100, 100), seed=0)
        >>> round(weights.var().item(), 2)
        0.02
    """
    return _draw("he_uniform", _he, shape, seed, dtype, typ, target, uniform=True)


def he_normal(
    shape: Sequence[int],
    seed: _Seed = None,
    *,
    dtype: DTypeLike | None = None,
    typ: str | None = None,
    target: pmat.PMAT | None = None,
) -> pmat.PMAT:
    """Normal weights of variance 2 / fan_in, for rectified units.

    Args:
        shape: (outputs, inputs, *receptive field).
        seed: An integer, `None` for fresh entropy, or a `pmat.random.Generator` that layers share.
        dtype: A float dtype. By default the target's, or else `floatX`.
        typ: The backend of a new matrix.
        target: A matrix of that shape to fill.

    Returns:
        The weights, in `target` if there is one.

    Raises:
        TypeError: `dtype` is not a float's, or a dimension is not an integer.
        ValueError: The shape has no fans or is not the target's, or both `typ` and `target` are given.

    Example:
        >>> weights = pmat.training.he_normal((100, 100), seed=0)
        >>> round(weights.var().item(), 2)
        0.02
    """
    return _draw("he_normal", _he, shape, seed, dtype, typ, target, uniform=False)


def _glorot(fan_in: int, fan_out: int) -> float:
    return 2 / max(fan_in + fan_out, 1)


def _he(fan_in: int, fan_out: int) -> float:
    return 2 / max(fan_in, 1)


def _draw(
    name: str,
    variance_from: Callable[[int, int], float],
    shape: Sequence[int],
    seed: _Seed,
    dtype: DTypeLike | None,
    typ: str | None,
    target: pmat.PMAT | None,
    *,
    uniform: bool,
) -> pmat.PMAT:
    extents = _checks.shape(name, "the shape", shape)
    if typ is not None and target is not None:
        raise ValueError(f"{name}: pass typ= or target=, not both")
    with _checks.named_errors(name):
        variance = variance_from(*shapes.fans(extents))
        seed = _checks.scalar(name, seed)
        generator = seed if isinstance(seed, pmat.random.Generator) else pmat.random.Generator(seed)
        if typ is not None:
            target = pmat.empty(extents, dtype, typ)
        if uniform:
            limit = math.sqrt(3 * variance)
            return generator.uniform(extents, -limit, limit, dtype=dtype, target=target)
        return generator.normal(extents, 0, math.sqrt(variance), dtype=dtype, target=target)
