"""The matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pmat._ir import dtypes
from pmat._ir.commands import Command, Parts, Reference
from pmat._ir.derivatives import Derivative
from pmat._ir.dtypes import DType
from pmat._ir.kernels import Launch, Map, Matmul
from pmat._ir.layout import Layout, Order, Shape, broadcast_shape, dense
from pmat._ir.program import Program, Scalar, Step
from pmat._ir.task import Prepared, Task
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary
from pmat._ops.elementwise.records import RECORDS
from pmat._ops.linalg import product_rules
from pmat._runtime import arguments, transfer, views
from pmat._runtime.gate import NamedOp, Result, apply, as_matrices, promotable
from pmat._runtime.matrix import PMAT, new_data
from pmat._runtime.shortcuts import blind, shortcut


class _Terms(NamedTuple):
    """Which terms of `alpha * product + beta * target` count. As in BLAS, one times 0 is never read."""

    product: bool
    target: bool
    is_scaled: bool = True
    """False if `alpha` is 1 and `beta` is 0."""


class _Product(NamedOp):
    """Sums over the last axis of one operand, and the last but one of the other. Their stacks broadcast."""

    cotangent = staticmethod(product_rules.of_matmul)

    @property
    def derivative(self) -> Derivative:
        def of(place: int, g: PMAT, other: PMAT, alpha: Any, layouts: Any) -> PMAT | None:
            scaled = g if alpha == 1 else g * alpha
            return self.cotangent(scaled, other, layouts[0].shape, layouts[1].shape, place) if alpha else None

        return (
            lambda g, b, c, layouts: of(0, g, b, c, layouts),
            lambda g, a, c, layouts: of(1, g, a, c, layouts),
        )

    def derivative_of_target(self, options: _Terms) -> Callable[..., PMAT] | None:
        return (lambda g, d: g * d) if options.target else None

    def shape(self, left: Shape, right: Shape) -> Shape:
        if (stack := broadcast_shape([left[:-2], right[:-2]])) is None:
            raise ValueError(
                f"{self.name}: the stacks of shapes {left} and {right} do not broadcast together"
            )
        return stack + left[-2:-1] + right[1:][-1:]

    def as_stacks(self, left: Layout, right: Layout, out: Layout) -> Matmul:
        """With an axis in place of each that a vector lacks."""
        if len(right.shape) == 1:
            right, out = views.with_axes(right, 1), views.with_axes(out, len(out.shape))
        if len(left.shape) == 1:
            left, out = views.with_axes(left, 0), views.with_axes(out, len(out.shape) - 1)
        shapes = [out.shape[:-2] + each.shape[-2:] for each in (left, right)]
        left, right = (
            x.viewed(s, x.broadcast_strides(s)) for x, s in zip((left, right), shapes, strict=True)
        )
        return Matmul(left, right, out)

    def infer(self, operands: Sequence[Any], options: _Terms) -> Result:
        name, left, right = self.name, operands[0].shape, operands[1].shape
        if not (left and right):
            raise ValueError(f"{name}: both operands need an axis, but have shapes {left} and {right}; use *")
        if left[-1] != (inner := right[-2:][0]):
            raise ValueError(f"{name}: shapes {left} and {right} do not align: {left[-1]} is not {inner}")
        dtype = dtypes.common([promotable(operand) for operand in operands])
        arguments.check_rank(name, len(shape := self.shape(left, right)))
        return Result(shape, dtype, "C", (dtype,) * 4)

    def prepare(self, operands: Sequence[Any], options: _Terms, result: Result, out: Layout) -> Prepared:
        left, right, *scalars = operands
        if not (options.product and left.size):
            return _scale_target(options, result.dtype, out)

        given = self.as_stacks(left, right, out)
        takes_any_strides = given.is_small or given.by_runs
        writes_out, *reads = (
            each.dtype == result.dtype and bool(takes_any_strides or each.blas_form())
            for each in given.layouts
        )
        writes_out &= not (options.target and len(given.out.shape) > 2)
        if writes_out and all(reads):
            return replace(_folded(given), is_scaled=options.is_scaled)

        # What BLAS cannot read or write goes through a temporary.
        layouts, references = [out, left, right], [Reference(slot) for slot in range(5)]
        commands: list[Command] = []
        temporaries: list[Layout] = []

        def stage(slot: int, order: Order) -> None:
            layouts[slot] = dense(out.backend, result.dtype, layouts[slot].shape, order)
            references[slot] = Reference(5 + len(temporaries))
            temporaries.append(layouts[slot])

        for slot, factor in enumerate([left, right], 1):
            if not reads[slot - 1]:
                stage(slot, factor.order if len(factor.shape) <= 2 else "C")
                copy = transfer.copying(self.name, factor, layouts[slot])
                commands.append(Command(copy, (references[slot], Reference(slot))))
        if not writes_out:
            stage(0, "C")
        work = replace(
            _folded(self.as_stacks(layouts[1], layouts[2], layouts[0])), is_scaled=options.is_scaled
        )
        multiply = Task(
            self.name,
            layouts[0],
            [*layouts[1:], *scalars],
            (lambda: work) if writes_out or not options.target else partial(_without_target, work),
            is_reproducible=work.is_reproducible,
        )
        commands.append(Command(multiply, tuple(references)))
        if not writes_out:
            others = (Reference(0), Reference(4)) if options.target else ()
            delivery = _delivery(self.name, layouts[0], options, out)
            commands.append(Command(delivery, (Reference(0), references[0], *others)))
        return Parts(tuple(commands), 5, tuple(temporaries), partial(new_data, self.name))


class _Dot(_Product):
    """Multiplies each matrix of one stack by each of the other. The rows come between the stacks."""

    cotangent = staticmethod(product_rules.of_dot)

    def shape(self, left: Shape, right: Shape) -> Shape:
        return left[:-1] + right[:-2] + right[1:][-1:]

    def as_stacks(self, left: Layout, right: Layout, out: Layout) -> Matmul:
        if len(left.shape) > 1 and len(right.shape) > 2:
            rows, last = len(left.shape) - 2, len(out.shape) - 1
            left = views.with_axes(left, rows, len(right.shape) - 2)
            out = views.transposed(out, [*range(rows), *range(rows + 1, last), rows, last])
        return super().as_stacks(left, right, out)


def _folded(work: Matmul) -> Matmul:
    """One product of two matrices, if a whole stack shares a factor and the other's strides allow."""
    if len(work.out.shape) == 2:
        return work
    if by_columns := _one_tall_product(_transposed(work)):
        return _transposed(by_columns)
    return _one_tall_product(work) or work


def _transposed(work: Matmul) -> Matmul:
    out, left, right = map(views.matrix_transposed, work.layouts)
    return Matmul(right, left, out)


def _one_tall_product(work: Matmul) -> Matmul | None:
    if any(work.right.strides[:-2]):
        return None
    rows, right = math.prod(work.out.shape[:-1]), work.right
    left, out = (views.reshaped(each, (rows, each.shape[-1]), "C") for each in (work.left, work.out))
    if left and out and left.blas_form() and right.blas_form() and out.blas_form():
        return Matmul(left, right.viewed(right.shape[-2:], right.strides[-2:]), out)
    return None


def _without_target(work: Matmul) -> Launch:
    multiply, zero = work.out.backend.prepare(work), work.out.dtype.type(0)
    return lambda data, a, b, alpha, beta: multiply(data, a, b, alpha, zero)


def _delivery(name: str, product: Layout | Scalar, terms: _Terms, out: Layout) -> Task:
    """`out = product`, or if the target counts `product + beta * out`, from `product`, `out` and `beta`."""
    operands, program = [product], transfer.copy_program(product, out)
    if terms.target:
        operands += [out, Scalar(product.dtype)]
        dtype = dtypes.common([product.dtype, out.dtype])
        step = Step(binary.ADD_MULT, (0, 1, 2), (dtype,) * 3, dtype)
        program = Program((product.dtype, out.dtype, product.dtype), (step,), out.dtype)
    return Task(name, out, operands, lambda: Map(program, operands, out), program)


def _scale_target(terms: _Terms, dtype: DType, out: Layout) -> Launch:
    deliver, zero = _delivery("", Scalar(dtype), terms, out).compile_alone(), dtype.type(0)
    return lambda data, a, b, alpha, beta: deliver(data, zero, *[data, beta] * terms.target)


_DOT, _TIMES = _Dot("dot"), RECORDS["mult"].renamed("dot")
_ONE, _ZERO, _PRODUCT_ALONE = 1, 0, _Terms(product=True, target=False, is_scaled=False)


@shortcut
def dot(x: Data, other: Data, *, target: PMAT | None = None, alpha: complex = 1, beta: complex = 0) -> PMAT:
    """The matrix product `alpha * x @ other + beta * target`. A term that is multiplied by 0 is not read.

    Args:
        x: A matrix or a vector. Other ranks are as in `np.dot`: a number multiplies, and each matrix of one
            stack meets each of the other.
        other: The same.
        target: A matrix of the result's shape to write into. It may overlap the operands.
        alpha: The product's factor.
        beta: The factor of the target's old values.

    Returns:
        The target, or else a new matrix.

    Raises:
        ValueError: The shapes do not align, or `beta` has no target. The target has another shape or
            backend, or is read-only.
        TypeError: The result cannot be cast to the target's dtype.

    Example:
        >>> pmat.dot([[1, 2], [3, 4]], [1, 1], alpha=10).tolist()
        [30, 70]
    """
    x, other = as_matrices("dot", (x, other), target)
    have_axes = x._layout.shape and other._layout.shape
    if alpha is _ONE and beta is _ZERO and have_axes:
        return apply(_DOT, (x, other, True, False), target, False, _PRODUCT_ALONE)
    alpha, beta = arguments.factor("dot", "alpha", alpha), arguments.factor("dot", "beta", beta)
    if beta and target is None:
        raise ValueError(f"dot: beta={beta:g} scales the target's old values, so it needs target=")
    if not have_axes:
        if alpha is True and beta is False:
            return apply(_TIMES, (x, other), target, False)
        x, other = (x[..., None], other[None]) if x.ndim else (other[..., None], x[None])
    return apply(_DOT, (x, other, alpha, beta), target, False, _Terms(product=alpha != 0, target=beta != 0))


def multiply_stacks(name: str, x: PMAT, other: PMAT, *, target: PMAT | None = None) -> PMAT:
    """`matmul`, on behalf of the op of this name."""
    return apply(_Product(name), (x, other, True, False), target, False, _PRODUCT_ALONE)


@blind
def at_operator(x: Data, other: Data, *, target: PMAT | None = None) -> PMAT:
    """`x @ other`, which is `dot` up to rank 2, and `matmul` beyond."""
    if not (isinstance(x, PMAT) and isinstance(other, PMAT) and x._layout.backend is other._layout.backend):
        x, other = as_matrices("dot", (x, other), target)
    record = _DOT if len(x._layout.shape) <= 2 >= len(other._layout.shape) else _Product("matmul")
    return apply(record, (x, other, True, False), target, False, _PRODUCT_ALONE)


at_operator.__name__ = "dot"  # The operators' own errors begin with it.
