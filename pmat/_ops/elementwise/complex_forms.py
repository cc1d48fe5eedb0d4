"""How elementwise records differ for complex numbers: values for their field `for_complex`.

The bits of NumPy's own product and quotient depend on the processor, so these forms work on the parts, step
for step as math/complex.h does.
"""

from typing import Any

import numpy as np

from pmat._ir import headers
from pmat._ir.dtypes import COMPLEX128, from_parts


def whole_exponent_bits() -> int:
    return headers.integer("math/complex_pow.h", "whole_exponent_bits")


def multiply(a: Any, b: Any) -> Any:
    return from_parts(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def divide(a: Any, b: Any) -> Any:
    part = a.real.dtype.type
    peak = np.maximum(np.maximum(abs(a.real), abs(a.imag)), np.maximum(abs(b.real), abs(b.imag)))
    high = 2.0 ** (np.finfo(part).maxexp - 1)
    scale = np.where(peak < 1, part(2**60), np.where(peak < high, part(1), part(0.5)))
    is_steep = abs(b.real) < abs(b.imag)
    top_re, bottom_re = (np.where(is_steep, z.imag, z.real) * scale for z in (a, b))
    top_im, bottom_im = (np.where(is_steep, -z.real, z.imag) * scale for z in (a, b))
    slope = bottom_im / bottom_re
    divisor = bottom_re + bottom_im * slope
    quotient = from_parts((top_re + top_im * slope) / divisor, (top_im - top_re * slope) / divisor)
    return quotient if b.all() else np.where(b == 0, from_parts(a.real / 0, a.imag / 0), quotient)


def _whole_power(z: Any, n: Any) -> Any:
    """For a whole `n` of up to `whole_exponent_bits()` bits."""
    count, power = np.abs(n.real), z
    for bit in reversed(range(whole_exponent_bits() - 1)):
        leading, square = np.floor(count / 2**bit), multiply(power, power)
        power = np.where(leading < 2, z, np.where(leading % 2, multiply(square, z), square))
    inverse = np.where(np.isfinite(power) | np.isnan(z), divide(z.dtype.type(1), power), 0)
    return np.where(n == 0, 1, np.where(n.real < 0, inverse, power))


def _exponent(z: Any, w: Any) -> Any:
    return multiply(w.astype(COMPLEX128), np.log(z.astype(COMPLEX128)))


def _power(z: Any, w: Any) -> Any:
    is_whole = (w == np.floor(w.real)) & (abs(w.real) < 2 ** whole_exponent_bits())
    return np.where(is_whole, _whole_power(z, w), np.where(w == 0.5, np.sqrt(z), np.exp(_exponent(z, w))))


def _magnified(exponent: Any) -> Any:
    """The size of `exp(exponent)`, times the factor by which it magnifies the exponent's rounding."""
    return np.exp(exponent.real) * (1 + abs(exponent))


# NumPy's own forms of these three miss some of the standard's special values, or lose digits near 0.
def _sign(z: Any) -> Any:
    peak = np.maximum(abs(z.real), abs(z.imag))
    shift = np.where(np.isfinite(peak), -np.frexp(peak)[1], 0)
    scaled = from_parts(np.ldexp(z.real, shift), np.ldexp(z.imag, shift))
    return np.where(np.isnan(z), complex(np.nan, np.nan), np.sign(scaled))


def _expm1(z: Any) -> Any:
    plain = np.exp(z)
    return from_parts(np.where(abs(z.real) < 1, np.expm1(z).real + 0, plain.real - 1), plain.imag)


def _log1p(z: Any) -> Any:
    plain = np.log(from_parts(1 + z.real, z.imag))
    near = np.log1p(z.real * (2 + z.real) + z.imag * z.imag) / 2
    return from_parts(np.where(abs(z) < 0.5, near + 0, plain.real), plain.imag)


def _in(header: str, cost: int = 4) -> dict[str, Any]:
    return {"header": f"math/complex_{header}.h", "transcendental": True, "cost": cost, "jumps": None}


POLAR, EXP, LOG = _in("polar", 2), _in("exp"), _in("log")
SIGN, EXPM1, LOG1P = {**POLAR, "numpy": _sign}, {**EXP, "numpy": _expm1}, {**LOG, "numpy": _log1p}
POWER = {**_in("pow"), "numpy": _power, "least_size": lambda z, w: _magnified(_exponent(z.value, w.value))}
ROOT = {**POLAR, "code": "pm::sqrt({0})", "numpy": lambda z, _: np.sqrt(z)}


def to_whole_power(bits: int, is_negative: bool) -> dict[str, Any]:
    code = f"pm::whole_power<{bits}, {str(is_negative).lower()}>({{0}}, {{1}}.re)"
    return {**_in("pow"), "code": code, "numpy": _whole_power}
