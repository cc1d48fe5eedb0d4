"""Elementwise functions that NumPy has and pmat lacks, spelt in pmat's ops. Their callers fuse them."""

from __future__ import annotations

from collections.abc import Callable

from pmat._runtime.matrix import PMAT


def ignoring_nan(choose: Callable[[PMAT, PMAT], PMAT], a: PMAT, b: PMAT) -> PMAT:
    return a.isnan().where(b, b.isnan().where(a, choose(a, b)))


def trunc(x: PMAT) -> PMAT:
    return (x < 0).where(x.ceil(), x.floor())


def rint(x: PMAT) -> PMAT:
    """To the nearest whole number, and from a half to the even one."""
    size = x.abs()
    below = size.floor()
    excess, is_odd = size - below, (below * 0.5).floor() * 2 != below
    return copysign(((excess > 0.5) | ((excess == 0.5) & is_odd)).where(below + 1, below), x)


def signbit(x: PMAT) -> PMAT:
    """The reciprocal tells the zeros apart. A NaN has no sign that both backends agree on."""
    return (x < 0) | (x.reciprocal() < 0)


def copysign(x: PMAT, sign: PMAT) -> PMAT:
    return signbit(sign).where(-x.abs(), x.abs())


def heaviside(x: PMAT, at_zero: PMAT) -> PMAT:
    return (x == 0).where(at_zero, x.sign().relu())


def logaddexp(a: PMAT, b: PMAT) -> PMAT:
    # Equal infinities have no difference.
    return a.maximum(b) + (a == b).where(0, -(a - b).abs()).softplus()
