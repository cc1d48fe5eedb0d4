"""Random starting weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

from numpy.typing import DTypeLike

import pmat
from pmat.training import _checks


class _Initialiser(Protocol):
    def __call__(
        self,
        shape: Sequence[int],
        seed: int | pmat.random.Generator | None = None,
        *,
        dtype: DTypeLike | None = None,
        typ: str | None = None,
        target: pmat.PMAT | None = None,
    ) -> pmat.PMAT: ...


def _initialiser(name: str, *, uniform: bool, glorot: bool) -> _Initialiser:
    def draw(
        shape: Sequence[int],
        seed: int | pmat.random.Generator | None = None,
        *,
        dtype: DTypeLike | None = None,
        typ: str | None = None,
        target: pmat.PMAT | None = None,
    ) -> pmat.PMAT:
        """{law} weights of variance 2 / {fans}, for {units} units.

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
            >>> fan_out, fan_in = 100, 300
            >>> weights = pmat.training.{name}((fan_out, fan_in), seed=0)
            >>> round(weights.var().item() * {fans}, 1)
            2.0
        """
        extents = _checks.shape(name, "the shape", shape)
        if typ is not None and target is not None:
            raise ValueError(f"{name}: pass typ= or target=, not both")
        with _checks.named_errors(name):
            fan_in, fan_out = pmat.shapes.fans(extents)
            variance = 2 / max(fan_in + fan_out if glorot else fan_in, 1)
            seed = _checks.scalar(name, seed)
            generator = seed if isinstance(seed, pmat.random.Generator) else pmat.random.Generator(seed)
            if typ is not None:
                target = pmat.empty(extents, dtype, typ)
            if uniform:
                limit = math.sqrt(3 * variance)
                return generator.uniform(extents, -limit, limit, dtype=dtype, target=target)
            return generator.normal(extents, 0, math.sqrt(variance), dtype=dtype, target=target)

    law = "Uniform" if uniform else "Normal"
    fans, units = ("(fan_in + fan_out)", "tanh or linear") if glorot else ("fan_in", "rectified")
    draw.__doc__ = (draw.__doc__ or "").format(name=name, law=law, fans=fans, units=units)
    draw.__name__ = draw.__qualname__ = name
    return draw


glorot_uniform = _initialiser("glorot_uniform", uniform=True, glorot=True)
glorot_normal = _initialiser("glorot_normal", uniform=False, glorot=True)
he_uniform = _initialiser("he_uniform", uniform=True, glorot=False)
he_normal = _initialiser("he_normal", uniform=False, glorot=False)
