"""The record of an elementwise op, and the dtype rules that such records choose from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from pmat._core import dtypes
from pmat._core.dispatch import Result, promotable
from pmat._core.dtypes import DType, Promotable
from pmat._core.layout import Layout, Order, Shape, broadcast_shape
from pmat._core.program import Function, Operand, Program, Step
from pmat.backends._interface import Launch

DTypeRule: TypeAlias = Callable[[Sequence[Promotable]], tuple[DType, ...]]
"""From the operands' types to the dtypes they are used in, then the result's. May raise `TypeError`."""

RECORDS: dict[str, Elementwise] = {}
"""Every elementwise op. The parity suite walks this, so it meets a new op without being told."""


@dataclass(frozen=True, eq=False)
class Elementwise(Function):
    rule: DTypeRule
    works_in_place: ClassVar[bool] = True

    def renamed(self, name: str) -> Elementwise:
        """The same computation for a function of another name, which its errors then begin with."""
        return replace(self, name=name)

    def infer(self, operands: Sequence[Operand], options: None) -> Result:
        shape = broadcast_shape([operand.shape for operand in operands])
        if shape is None:
            shapes = " and ".join(str(operand.shape) for operand in operands)
            raise ValueError(f"{self.name}: shapes {shapes} do not broadcast together")
        types = [promotable(operand) for operand in operands]
        try:
            *operand_dtypes, dtype = self.rule(types)
        except TypeError:
            raise TypeError(
                f"{self.name}: not defined for {dtypes.describe(types)}; convert with astype()"
            ) from None
        return Result(shape, dtype, leading_order(operands, shape), tuple(operand_dtypes))

    def work(self, operands: Sequence[Operand], options: None, result: Result, out: Layout) -> Program:
        step = Step(self, tuple(range(len(operands))), result.operand_dtypes, result.dtype)
        return Program(tuple(operand.dtype for operand in operands), (step,), out.dtype)

    def prepare(self, operands: Sequence[Operand], options: None, result: Result, out: Layout) -> Launch:
        return out.backend.map(self.work(operands, options, result, out), operands, out)


def define(
    name: str,
    numpy: Callable[..., Any],
    code: str,
    rule: DTypeRule | None = None,
    *,
    transcendental: bool = False,
) -> Elementwise:
    """Make and register a record. `rule` may be left out when `numpy` is a ufunc."""
    if rule is None:
        assert isinstance(numpy, np.ufunc)
        rule = like(numpy)
    RECORDS[name] = Elementwise(name, numpy, code, rule, transcendental=transcendental)
    return RECORDS[name]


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
