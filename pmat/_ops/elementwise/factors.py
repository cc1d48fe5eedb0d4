"""NumPy's functions for the common factors of integers, and for the parts of floats."""

from functools import partial
from typing import Any

import numpy as np

from pmat._ir import dtypes
from pmat._ops.elementwise import floats, rounding, selection
from pmat._ops.elementwise.records import UFUNCS, Elementwise, like
from pmat._ops.planning import Given, planned
from pmat._ops.spellings import Target, implements
from pmat._runtime.matrix import PMAT

_record = partial(Elementwise, header="math/factors.h")

UFUNCS[np.gcd] = _record("gcd", np.gcd, "pm::gcd({0}, {1})", like(np.gcd), cost=32)
UFUNCS[np.lcm] = _record("lcm", np.lcm, "pm::lcm({0}, {1})", like(np.lcm), cost=32)

_ldexp: Elementwise = _record(
    "ldexp", np.ldexp, "pm::ldexp({0}, {1})", like(np.ldexp), derivative=(lambda g, b: _ldexp(g, b),)
)
UFUNCS[np.ldexp] = _ldexp

_exponent = _record(
    "frexp",
    lambda x: np.where(np.isfinite(x), np.frexp(x)[1], 0),  # C leaves the others' unspecified.
    "pm::binary_exponent({0})",
    lambda types: (like(np.rint)(types)[0], np.dtype(np.int32)),
)


def _real_floats(name: str, x: PMAT) -> PMAT:
    dtypes.refuse_complex(name, x.dtype)
    return x.astype(dtypes.floating(x.dtype), copy=False)


@implements(np.frexp)
@planned
def frexp(x: Given) -> tuple[PMAT, PMAT]:
    """A factor whose size is in [1/2, 1), and the power of two that it leaves."""
    exponent = _exponent(x := _real_floats("frexp", x))
    return _ldexp(x, -exponent), exponent


@implements(np.modf)
@planned
def modf(x: Given) -> tuple[PMAT, PMAT]:
    """The fraction and the whole part, both with the sign of `x`."""
    whole = rounding.trunc(x := _real_floats("modf", x))
    return floats.copysign(selection.where(x.isinf(), 0, x - whole), x), whole


@planned
def spacing(x: Given, *, target: Target = None) -> Any:
    """The step to the next float away from 0."""
    infinity = (x := _real_floats("spacing", x)).dtype.type(np.inf)
    return floats.nextafter(x, selection.where(x < 0, -infinity, infinity)).subtract(x, target=target)


UFUNCS[np.spacing] = spacing
