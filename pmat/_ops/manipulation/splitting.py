"""Cutting a matrix into views along an axis."""

import numpy as np

from pmat._ops.composing import along
from pmat._ops.declaration import Data
from pmat._ops.spellings import Numbers, implements
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT


@implements(np.array_split)
def array_split(x: PMAT, sections: Numbers, axis: int = 0) -> list[PMAT]:
    """`x` cut at some indices, or into a number of parts that are as equal as can be."""
    axis = arguments.axis("split", axis, x.shape)
    if np.ndim(sections):
        cuts = list(arguments.integers("split", "an index", sections))
    else:
        if (count := arguments.integer("split", "the number of sections", sections)) <= 0:
            raise ValueError(f"split: the number of sections must be above 0, got {count}")
        length, longer = divmod(x.shape[axis], count)
        cuts = [part * length + min(part, longer) for part in range(1, count)]
    before = (slice(None),) * axis
    return [x[(*before, part)] for part in map(slice, [0, *cuts], [*cuts, None])]


@implements(np.split, np.vsplit)
@implements(np.dsplit, axis=2)
def split(x: PMAT, sections: Numbers, axis: int = 0) -> list[PMAT]:
    """As `array_split`, but a number of parts must divide the axis."""
    parts = array_split(x, sections, axis)
    if not np.ndim(sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(f"split: axis {axis} of shape {x.shape} has no {len(parts)} equal sections")
    return parts


@implements(np.hsplit)
def hsplit(x: PMAT, sections: Numbers) -> list[PMAT]:
    """`split` between columns, or between the elements of a vector."""
    return split(x, sections, int(np.ndim(x) > 1))


@implements(np.unstack)
def unstack(x: Data, *, axis: int = 0) -> tuple[PMAT, ...]:
    """The slices along an axis.

    Args:
        x: A matrix or host data.
        axis: The axis, which the slices lack.

    Returns:
        Views.

    Raises:
        ValueError: The axis is out of range.

    Example:
        >>> [each.tolist() for each in pmat.unstack([[1, 2], [3, 4]], axis=1)]
        [[1, 3], [2, 4]]
    """
    x = gate.as_matrix("unstack", x)
    axis = arguments.axis("unstack", axis, x.shape)
    return tuple(along(x, axis, index) for index in range(x.shape[axis]))
