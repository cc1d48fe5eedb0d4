"""Correlated normals. LAPACK, BLAS and their counterparts on a GPU round differently, so none is used."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pmat._ir.dtypes import FLOAT32, FLOAT64
from pmat._ir.kernels import Matmul
from pmat._ir.layout import Layout
from pmat._ops.elementwise.records import RECORDS
from pmat._ops.linalg import factorisation_rules  # noqa: F401 (it declares the root's)
from pmat._ops.linalg.factorising import factorise
from pmat._ops.manipulation.views import broadcast_to
from pmat._ops.random import draws, parameters
from pmat._ops.random.parameters import Bounds
from pmat._ops.random.source import Source
from pmat._runtime.gate import NamedOp, Result, apply
from pmat._runtime.matrix import PMAT

_NAME = "multivariate_normal"

_ADD = RECORDS["add"].renamed(_NAME)


class _ProductInOrder(NamedOp):
    """Its operands are rows, square matrices with the same stack, alpha and beta."""

    derivative = (None, lambda g, a: a.mT @ g)

    def infer(self, operands: Sequence[Any], options: None) -> Result:
        left = operands[0]
        return Result(left.shape, left.dtype, "C", (left.dtype,) * 4)

    def prepare(self, operands: Sequence[Any], options: None, result: Result, out: Layout) -> Matmul:
        return Matmul(operands[0], operands[1], out, in_order=True)


def _root(cov: PMAT) -> PMAT:
    tolerance = math.sqrt(np.finfo(FLOAT32 if cov.dtype == FLOAT32 else FLOAT64).eps)
    return factorise(_NAME, "root", cov.astype(FLOAT64, copy=False), count=2, rcond=tolerance)[0]


def multivariate_normal(source: Source, dtype: DTypeLike | None, mean: Any, cov: Any) -> PMAT:
    drawn, _ = source.dtypes(dtype, "f")
    mean = parameters.checked(source, mean, Bounds("mean", drawn))
    cov = parameters.checked(source, cov, Bounds("cov", FLOAT64))
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ValueError(
            f"{_NAME}: mean and cov need shapes (..., d) and (..., d, d), got {mean.shape} and {cov.shape}"
        )
    shape, d = source.shape_for(mean.shape[:-1], cov.shape[:-2], after=1), mean.shape[-1]
    out = source.destination((*shape, d), drawn)
    root = parameters.early(_root, cov).astype(drawn, copy=False)
    is_shared = root.ndim == 2
    normals = source.empty((math.prod(shape), d) if is_shared else (*shape, 1, d), drawn)
    spread, mean = source.empty(normals.shape, drawn), mean.astype(drawn, copy=False)
    source.take(out.size)
    source.fill(normals, drawn, draws.NORMAL, drawn.type(0), drawn.type(1))
    roots = root if is_shared else broadcast_to(root, (*shape, d, d))
    apply(_ProductInOrder(_NAME), (normals, roots, True, False), spread)
    return apply(_ADD, (spread.reshape(out.shape), mean), out)
