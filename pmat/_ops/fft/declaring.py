"""What all transforms share: the reading of their arguments, and the sections of their docstrings."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pmat._ir.formulas import unless_formulas
from pmat._ir.kernels import Transform
from pmat._ir.layout import Layout, Shape
from pmat._ops.composing import conjugated
from pmat._ops.declaration import TARGET, Declaration, declared
from pmat._ops.elementwise.unary import conj
from pmat._ops.fft.primitive import transformed
from pmat._ops.spellings import implements
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT

Lengths = tuple[int | None, ...]
"""None is the default."""

_OPPOSITE_NORMS = {"backward": "forward", "ortho": "ortho", "forward": "backward"}

_SOURCE = "x: A matrix, or host data. Single precision is kept, and any other dtype gives double."
_ALONG_ONE = [
    "n: The length of the transform. `x` is cut, or padded with zeros, to suit.",
    "axis: The axis to transform along.",
]
_ALONG_SEVERAL = [
    "s: The length along each of the axes, or -1 for that of `x`, which is cut or padded with zeros to suit.",
    "axes: The axes to transform along. `None` is all of them, or the last `len(s)`.",
]
_NORM = 'norm: Which direction divides by the length: `"backward"` or `"forward"`. `"ortho"` shares it.'


class _Kind(NamedTuple):
    name: str
    inverse: bool
    real: bool
    conjugate: bool

    def run(self, x: PMAT, axes: Shape, lengths: Lengths, norm: Any, target: PMAT | None) -> PMAT:
        transform = self._transform(x._layout, axes, lengths, self._norm(norm))
        result = transformed(self.name, conjugated(x) if self.conjugate else x, transform, target)
        return conj(result, inplace=True) if self.conjugate and not self.inverse else result

    @unless_formulas
    @lru_cache(maxsize=256)  # noqa: B019 (Kinds live as long as the process.)
    def _transform(self, x: Layout, axes: Shape, given: Lengths, norm: Any) -> Transform:
        """The last of the axes is the real one."""
        name, last = self.name, len(axes) - 1
        lengths: list[Any] = list(given)
        if self.real and not axes:
            raise ValueError(f"{name}: needs an axis to transform, but has none for shape {x.shape}")
        if self.real and not self.inverse and x.dtype.kind == "c":
            raise TypeError(f"{name}: needs real numbers, but got {x.dtype}; take .real, or use fft or fftn")
        for place, axis in enumerate(axes):
            if lengths[place] is None:
                is_half = self.real and self.inverse and place == last
                lengths[place] = 2 * (x.shape[axis] - 1) if is_half else x.shape[axis]
            if lengths[place] < 1:
                raise ValueError(
                    f"{name}: a transform needs at least one point, but its length along axis {axis} of "
                    f"shape {x.shape} would be {lengths[place]}"
                )
        # NumPy's order of the axes, and so its rounding. It also decides the result if an axis repeats.
        order = [last, *range(last)] if self.real and self.inverse else range(last, -1, -1)
        return Transform(
            tuple(axes[place] for place in order),
            tuple(lengths[place] for place in order),
            self.inverse,
            self.real,
            norm,
        )

    def _norm(self, value: Any) -> Any:
        norm = "backward" if value is None else arguments.choice(self.name, "norm", value, _OPPOSITE_NORMS)
        return _OPPOSITE_NORMS[norm] if self.conjugate else norm


def _axes_and_lengths(name: str, shape: Shape, s: Any, axes: Any) -> tuple[Shape, Lengths]:
    given = s if s is None or isinstance(s, list | tuple) else arguments.integers(name, "s", s)
    if axes is None:
        axes = range(-len(shape if given is None else given), 0)
    chosen = arguments.axes(name, axes, shape, may_repeat=True)
    if given is None:
        return chosen, (None,) * len(chosen)
    lengths = [None if each is None else arguments.integer(name, "s", each) for each in given]
    if len(lengths) != len(chosen):
        raise ValueError(f"{name}: s={tuple(lengths)} needs one length for each of the axes {chosen}")
    return chosen, tuple(shape[axis] if n == -1 else n for axis, n in zip(chosen, lengths, strict=True))


def transform(
    *, inverse: bool = False, real: bool = False, conjugate: bool = False
) -> Callable[[Declaration], Declaration]:
    """Makes the function, and leads NumPy's of the same name to it.

    With `conjugate`, the complex side is conjugated, and the other direction is the one called forward.
    """

    def decorate(declaration: Declaration) -> Declaration:
        name, parameters = declaration.__name__, inspect.signature(declaration).parameters
        kind = _Kind(name, inverse, real, conjugate)
        default_axes = parameters["axes"].default if "axes" in parameters else None

        def along_one(x: Any, n: Any = None, axis: Any = -1, norm: Any = None, *, target: Any = None) -> PMAT:
            x = gate.as_matrix(name, x, target)
            length = None if n is None else arguments.integer(name, "n", n)
            return kind.run(x, (arguments.axis(name, axis, x.shape),), (length,), norm, target)

        def along_several(
            x: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, *, target: Any = None
        ) -> PMAT:
            x = gate.as_matrix(name, x, target)
            return kind.run(x, *_axes_and_lengths(name, x.shape, s, axes), norm, target)

        body, sizes = (along_one, _ALONG_ONE) if "n" in parameters else (along_several, _ALONG_SEVERAL)
        value_error = "A length is below 1, an axis is out of range, or the norm is unknown. "
        type_error = "`x` is complex. " if real and not inverse else ""
        op = declared(declaration, body, [_SOURCE, *sizes, _NORM, TARGET], value_error, type_error)
        return implements(getattr(np.fft, name))(op)

    return decorate
