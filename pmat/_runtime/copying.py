"""Writing values into a matrix, and making a matrix from other data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout, Order, Shape, broadcast_shape, dense
from pmat._ir.program import Operand, Program
from pmat._runtime import foreign, gate, tracing, transfer, watching
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT, Matrix
from pmat.backends import _selection


class _Assignment(NamedOp):
    """Broadcasts its operand into the target, with any cast. Its options are the target's layout."""

    works_in_place = True
    derivative = (lambda g: g,)

    def infer(self, operands: Sequence[Operand], options: Layout) -> Result:
        _check_broadcast(self.name, operands[0], options)
        return Result(options.shape, options.dtype, options.order, (options.dtype,))

    def work(self, operands: Sequence[Operand], options: Layout, result: Result, out: Layout) -> Program:
        return transfer.copy_program(operands[0], out)

    def prepare(self, operands: Sequence[Operand], options: Layout, result: Result, out: Layout) -> Launch:
        return transfer.copier(operands[0], out)


def _check_broadcast(name: str, source: Operand, destination: Layout) -> None:
    if broadcast_shape([source.shape, destination.shape]) != destination.shape:
        raise ValueError(f"{name}: cannot broadcast shape {source.shape} into shape {destination.shape}")


def assign(name: str, destination: PMAT, value: Any) -> PMAT:
    """`destination[...] = value`. A matrix must already be on the destination's backend."""
    layout = destination._layout
    if type(value) in dtypes.ASSIGNED_AS_GIVEN or isinstance(value, (int, float)):
        return apply(_Assignment(name), (value,), destination, False, layout)
    source = without_leading_ones(foreign.wrapped(name, value, layout.dtype), destination.ndim)
    if isinstance(value, Matrix):
        gate.check_one_backend(name, [layout, source._layout])
        if source._layout.dtype is layout.dtype:
            return apply(_Assignment(name), (source,), destination, False, layout)
    dtypes.check_unsafe_cast(name, source.dtype, layout.dtype, is_python_data=foreign.is_python_data(value))
    return _write(name, destination, source)


def copied(name: str, source: PMAT, dtype: DType, order: Order) -> PMAT:
    """A dense copy on the same backend. Unlike `transfer.copied`, it has the gate's general scripts."""
    layout = source._layout
    return apply(_Assignment(name), (source,), None, False, dense(layout.backend, dtype, layout.shape, order))


def copy_into(name: str, destination: Any, value: Any, *, broadcast: bool) -> PMAT:
    """As `assign`, but from any backend, and only by casts of the same kind."""
    if not isinstance(destination, PMAT):
        raise gate.not_a_target(name, destination)
    layout = destination._layout
    if type(value) is type(destination) and _is_plain_copy(value._layout, layout):
        return apply(_Assignment(name), (value,), destination, False, layout)
    source = foreign.wrapped(name, value, None if layout.dtype.kind == "b" else layout.dtype)
    if not broadcast and source.shape != layout.shape:
        raise ValueError(f"{name}: the data has shape {source.shape}, but the matrix has {layout.shape}")
    gate.check_writable(name, source.dtype, layout)
    return _write(name, destination, without_leading_ones(source, destination.ndim))


def _is_plain_copy(source: Layout, out: Layout) -> bool:
    return source.backend is out.backend and source.dtype is out.dtype and source.shape == out.shape


def without_leading_ones(source: PMAT, rank: int) -> PMAT:
    extra = source.ndim - rank
    return source[(0,) * extra] if extra > 0 and source.shape[:extra] == (1,) * extra else source


def _write(name: str, destination: PMAT, source: PMAT) -> PMAT:
    layout = destination._layout
    # A scalar travels with the launch. In a fused function, a matrix's value is not there to be taken.
    if (
        source.device_id is None
        and not source.ndim
        and not tracing.is_awaited(source._storage, source._layout)
    ):
        return apply(_Assignment(name), (source.dtype.type(source._storage[()]),), destination, False, layout)
    if source._layout.backend is not layout.backend:
        _check_broadcast(name, source._layout, layout)
        gate.check_writable(name, layout.dtype, layout)
        if source.shape == layout.shape and layout.is_dense():
            transfer.copy_between(name, source, destination)
            return destination
        source = transfer.copied(name, source, backend=layout.backend)
    return apply(_Assignment(name), (source,), destination, False, layout)


def converted(name: str, data: Any, typ: str | None, dtype: DTypeLike | None, copy: bool | None) -> PMAT:
    """`data` as a matrix. `copy` is True for always, False for never, and None for only if need be."""
    wanted = None if dtype is None else dtypes.checked(name, dtype)
    if isinstance(data, list | tuple) and (tracing.active_trace() or watching.current()):
        # Matrices among the items have no values yet, or have gradients, so they cannot go through NumPy.
        parts: dict[Shape, PMAT] = {}
        data = _with_blanks(data, (), parts)
        if parts:
            whole = converted(name, data, typ, dtype, copy)
            for index, part in parts.items():
                _write(name, whole[(*index, ...)], part)
            return whole
    source = foreign.wrapped(name, data, wanted, must_share=copy is not None and not copy)
    here = source._layout.backend
    stays = typ is None and (isinstance(data, Matrix) or here.device_id is not None)
    backend = here if stays else _selection.resolve(name, typ)
    wanted = source.dtype if wanted is None else wanted

    if backend is here and wanted == source.dtype and (not copy or foreign.is_python_data(data)):
        return source
    if copy is not None and not copy:
        raise ValueError(
            f"{name}: copy=False cannot turn {source.dtype} data on {here.name} "
            f"into {wanted} on {backend.name}"
        )
    dtypes.check_unsafe_cast(name, source.dtype, wanted, is_python_data=foreign.is_python_data(data))
    if backend is here:
        return copied(name, source, wanted, source._layout.order)
    return transfer.copied(name, source, backend=backend, dtype=wanted)


def _with_blanks(data: Any, index: Shape, parts: dict[Shape, PMAT]) -> Any:
    """Nested lists with zeros in place of their matrices, which go into `parts`."""
    if isinstance(data, list | tuple):
        return [_with_blanks(each, (*index, place), parts) for place, each in enumerate(data)]
    if not isinstance(data, PMAT):
        return data
    parts[index] = data
    return np.zeros(data.shape, data.dtype)
