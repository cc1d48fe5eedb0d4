"""The frequency of each place in a spectrum, and the order of those places."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes
from pmat._ir.kernels import Map
from pmat._ir.layout import Layout, dense
from pmat._ir.program import Function, Operand, Positions, Program, Scalar, Step
from pmat._ir.task import Task
from pmat._ops.composing import destination
from pmat._ops.declaration import TARGET, Data, Declaration, declared
from pmat._ops.manipulation.patterns import roll_into
from pmat._ops.spellings import Numbers, Target, implements
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import PMAT, allocate, submit
from pmat._runtime.shortcuts import shortcut
from pmat.backends import _selection

_FREQUENCY = Function(
    "frequency",
    lambda place, first_negative, n, step: (place - n * (place >= first_negative)) * step,
    "({0} - ({0} >= {1} ? {2} : 0.0)) * {3}",
)


def _frequencies(name: str, n: Any, d: Any, device: Any, dtype: Any, *, is_half: bool) -> PMAT:
    length, spacing = arguments.integer(name, "n", n), arguments.coefficient(name, "d", d)
    if length < 1 or not spacing:
        raise ValueError(f"{name}: n must be positive and d must not be 0, got n={length} and d={spacing:g}")
    wanted = dtypes.FLOAT64 if dtype is None else dtypes.checked(name, dtype)
    if wanted.kind != "f":
        raise TypeError(f"{name}: dtype must be float32 or float64, not {wanted}")
    count = length // 2 + 1 if is_half else length
    result = allocate(name, dense(_selection.resolve(name, device), wanted, (count,), "C"))
    numbers = count if is_half else (length + 1) // 2, length, 1 / (length * spacing)
    submit(name, _task(name, result._layout), result, 0, *map(np.float64, numbers))
    return result


@lru_cache(maxsize=256)
def _task(name: str, out: Layout) -> Task:
    operands: list[Operand] = [Positions(out.shape), *[Scalar(dtypes.FLOAT64)] * 3]
    step = Step(_FREQUENCY, (0, 1, 2, 3), (dtypes.FLOAT64,) * 4, dtypes.FLOAT64)
    program = Program(tuple(operand.dtype for operand in operands), (step,), out.dtype)
    return Task(name, out, operands, lambda: Map(program, operands, out))


@shortcut
def fftfreq(n: int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None) -> PMAT:
    """The frequency of each element of `fft`'s result, in cycles for each unit of `d`.

    Args:
        n: The length of the transform.
        d: The spacing of the samples.
        device: `"numpy"` or `"cpu"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        dtype: float32 or float64. `None` is float64.

    Returns:
        A new vector: 0, the positive frequencies, and then the negative ones.

    Raises:
        ValueError: `n` is below 1, or `d` is 0.
        TypeError: `n` is no integer, `d` no real number, or the dtype no float.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.fft.fftfreq(4, d=0.5).tolist()
        [0.0, 0.5, -1.0, -0.5]
    """
    return _frequencies("fftfreq", n, d, device, dtype, is_half=False)


@shortcut
def rfftfreq(n: int, d: float = 1.0, device: str | None = None, *, dtype: DTypeLike | None = None) -> PMAT:
    """The frequency of each element of `rfft`'s result, in cycles for each unit of `d`.

    Args:
        n: The length of the transform.
        d: The spacing of the samples.
        device: `"numpy"` or `"cpu"`, `"cuda"` or `"cuda:N"`. `None` is the default backend.
        dtype: float32 or float64. `None` is float64.

    Returns:
        A new vector of `n // 2 + 1` elements.

    Raises:
        ValueError: `n` is below 1, or `d` is 0.
        TypeError: `n` is no integer, `d` no real number, or the dtype no float.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.fft.rfftfreq(4, d=0.5).tolist()
        [0.0, 0.5, 1.0]
    """
    return _frequencies("rfftfreq", n, d, device, dtype, is_half=True)


def _shift(declaration: Declaration) -> Declaration:
    name = declaration.__name__
    direction = 1 if name == "fftshift" else -1

    def shifted(x: Any, axes: Any = None, *, target: Any = None) -> PMAT:
        x = gate.as_matrix(name, x, target)
        chosen = arguments.axes(name, axes, x.shape, may_repeat=True)
        steps = tuple(direction * chosen.count(axis) * (n // 2) for axis, n in enumerate(x.shape))
        return roll_into(name, destination(name, x, x.shape, target, x._layout.order), x, steps)

    described = ["x: A matrix or host data.", "axes: The axis or axes. `None` is all of them.", TARGET]
    return implements(getattr(np.fft, name))(
        declared(declaration, shifted, described, "An axis is out of range. ")
    )


@_shift
def fftshift(x: Data, axes: Numbers = None, *, target: Target = None) -> PMAT:
    """A spectrum in order of frequency, with 0 in the middle.

    Example:
        >>> pmat.fft.fftshift([0, 1, 2, -2, -1]).tolist()
        [-2, -1, 0, 1, 2]
    """


@_shift
def ifftshift(x: Data, axes: Numbers = None, *, target: Target = None) -> PMAT:
    """The inverse of `fftshift`.

    Example:
        >>> pmat.fft.ifftshift([-2, -1, 0, 1, 2]).tolist()
        [0, 1, 2, -2, -1]
    """
