"""The record of an elementwise op, and the dtype rules that such records choose from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np

from pmat._ir import dtypes
from pmat._ir.derivatives import CONSTANT, Rule
from pmat._ir.dtypes import DType, Promotable
from pmat._ir.kernels import Launch, Map
from pmat._ir.layout import Layout, Order, Shape, dense
from pmat._ir.program import Function, Operand, Program, Scalar, Step
from pmat._ops.composing import common_shape
from pmat._ops.declaration import INPLACE, TARGET, Data, Declaration, declared
from pmat._runtime.gate import Result, apply, promotable
from pmat._runtime.matrix import PMAT, allocate
from pmat._runtime.shortcuts import blind, is_blind

DTypeRule: TypeAlias = Callable[[Sequence[Promotable]], tuple[DType, ...]]
"""From the operands' types to the dtypes they are used in, then the result's. May raise `TypeError`."""

RECORDS: dict[str, Elementwise] = {}
"""Every public elementwise op that has loaded. The parity suite walks this, so it meets a new one unasked."""

UFUNCS: dict[np.ufunc, Callable[..., PMAT]] = {}
"""The op that each of NumPy's ufuncs stands for."""


@dataclass(frozen=True, eq=False, repr=False)
class Elementwise(Function):
    """A rule of its derivative that does not name `g` gives the partial derivative."""

    rule: DTypeRule
    by_integer: Mapping[str, Any] | None = None
    """The fields that differ if it computes on integers, and its last operand is a number."""
    works_in_place: ClassVar[bool] = True

    def __call__(self, *operands: Any, target: PMAT | None = None) -> PMAT:
        """A record that has no public function is called as it is."""
        return apply(self, operands, target, False)

    @property
    def is_cheap(self) -> bool:
        """Whether a gradient should compute it again rather than store it."""
        return not self.transcendental

    @staticmethod
    def rule_of(function: Callable[..., Any]) -> Rule:
        if "g" in (rule := Rule.of(function)).names:
            return rule

        def cotangent(g: PMAT, *values: Any) -> PMAT:
            return chained(g, function(*[_widened(x, g.dtype) for x in values]))

        return Rule(cotangent, ("g", *rule.names))

    def infer(self, operands: Sequence[Operand], options: None) -> Result:
        shape = common_shape(self.name, *(operand.shape for operand in operands))
        types = [promotable(operand) for operand in operands]
        rule = self.form_for(*(operand.dtype for operand in operands)).rule
        try:
            *operand_dtypes, dtype = rule(types)
        except TypeError:
            raise TypeError(
                f"{self.name}: not defined for {dtypes.describe(types)}; convert with astype()"
            ) from None
        return Result(shape, dtype, leading_order(operands, shape), tuple(operand_dtypes))

    def work(self, operands: Sequence[Operand], options: None, result: Result, out: Layout) -> Program:
        form = self.form_for(*result.operand_dtypes)
        if self.by_integer and isinstance(operands[-1], Scalar) and result.dtype.kind in "iu":
            form = replace(form, **self.by_integer)
        step = Step(form, tuple(range(len(operands))), result.operand_dtypes, result.dtype)
        return Program(tuple(operand.dtype for operand in operands), (step,), out.dtype)

    def prepare(self, operands: Sequence[Operand], options: None, result: Result, out: Layout) -> Launch:
        return out.backend.prepare(Map(self.work(operands, options, result, out), operands, out))


def _widened(x: Any, dtype: DType) -> Any:
    """The op computed in `dtype`, so its rule must. A mask is exact in any."""
    is_narrower = x.dtype.kind in "iu" or (x.dtype.kind == "f" and x.itemsize < dtype.itemsize)
    return x.astype(dtype) if is_narrower else x


def define(name: str, code: str, numpy: Callable[..., Any], rule: DTypeRule, **fields: Any) -> Elementwise:
    """Make and register a record."""
    RECORDS[name] = Elementwise(name, numpy, code, rule, **fields)
    return RECORDS[name]


def elementwise(
    code: str,
    ufunc: np.ufunc | None = None,
    *,
    numpy: Callable[..., Any] | None = None,
    rule: DTypeRule | None = None,
    run: Callable[..., PMAT] = apply,
    **fields: Any,
) -> Callable[[Declaration], Declaration]:
    """Declares an op `(x, *, target=None, inplace=False)`, which may also take `other`.

    NumPy's `ufunc` leads to it, and is its NumPy form and its dtype rule unless those are given. `run` is
    called as `apply` is, for an op that must look at its operands first.
    """

    def declare(declaration: Declaration) -> Declaration:
        form = cast(np.ufunc, numpy or ufunc)
        record = define(declaration.__name__, code, form, rule or like(ufunc or form), **fields)

        def unary(x: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
            return run(record, (x,), target, inplace)

        def binary(x: Data, other: Data, *, target: PMAT | None = None, inplace: bool = False) -> PMAT:
            return run(record, (x, other), target, inplace)

        is_binary = "other" in declaration.__annotations__
        described = [
            "x: A matrix, host data or a number.",
            *["other: The same. The two broadcast."] * is_binary,
        ]
        errors = "The shapes do not broadcast. " * is_binary, "The op is not defined for the dtypes. "
        body: Callable[..., PMAT] = binary if is_binary else unary
        if run is apply or is_blind(run):
            blind(body)
        op = declared(declaration, body, [*described, TARGET, INPLACE], *errors)
        UFUNCS.update({ufunc: op} if ufunc else {})
        return op

    return declare


def leading_order(operands: Sequence[Operand], shape: Shape) -> Order:
    """A new result takes the order of the first operand that is as large."""
    for operand in operands:
        if isinstance(operand, Layout) and operand.shape == shape:
            return operand.order
    return "C"


def like(ufunc: np.ufunc) -> DTypeRule:
    return lambda types: dtypes.ufunc_loop(ufunc, types)


def all_in_common(types: Sequence[Promotable]) -> tuple[DType, ...]:
    return (dtypes.common(types),) * (len(types) + 1)


CHAINED = Elementwise(
    "chain rule",
    lambda a, b: np.where((a == 0) | (b == 0), 0, a * b),
    "({0} == 0) | ({1} == 0) ? 0 : pm::multiply({0}, {1})",
    all_in_common,
    derivative=(lambda b: b, lambda a: a),
)


def chained(g: PMAT, partial: Any) -> PMAT:
    """`g * partial`, where 0 wins over NaN and infinity, so that a branch that was not taken adds nothing."""
    if type(partial) is int and abs(partial) == 1:
        return g if partial == 1 else -g
    return apply(CHAINED, (g, partial), None, False)


def lifted(x: Any, like: PMAT) -> PMAT:
    """An operand as a matrix, for a rule that must not leave a scalar's functions to NumPy."""
    return x if isinstance(x, PMAT) else allocate("grad", dense(like._layout.backend, x.dtype, ())).fill(x)


def as_divisor(size: PMAT) -> PMAT:
    """Infinity for 0, so that a norm's derivatives are 0 at its corner."""
    return (size == 0).where(np.inf, size)


_LEAD = Elementwise(
    "lead",
    lambda a, b: (a > b) + 0.5 * (a == b),
    "{0} > {1} ? 1.0f : {0} == {1} ? 0.5f : 0.0f",
    all_in_common,
    derivative=CONSTANT,
)


def lead(a: Any, b: Any) -> PMAT:
    """The derivative of `maximum(a, b)` by `a`. A tie is shared."""
    return apply(_LEAD, (a, b), None, False)
