"""Derive the polynomials behind normal draws, and write the header that C++ and NumPy read.

python -m tools.derive_normal_coefficients            rewrite the header
python -m tools.derive_normal_coefficients --check    fail if the header differs from what is derived
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from pathlib import Path

from tools.derive_coefficients import (
    F32,
    F64,
    LEAST_MANTISSA,
    Format,
    Polynomial,
    Real,
    fit,
    log_ratio,
    mp,
    render_header,
    write_or_check,
)

HEADER = Path("cuda_src/ops/normal_coefficients.h")
NOTICE = "Written by tools/derive_normal_coefficients.py: change that script, not this file."


def sine_ratio(z: Real) -> Real:
    return mp.sinpi(mp.sqrt(z) / 4) / mp.sqrt(z)


def cosine(z: Real) -> Real:
    return mp.cospi(mp.sqrt(z) / 4)


def polynomials(number_format: Format) -> list[Polynomial]:
    least = LEAST_MANTISSA[number_format]
    largest_z = max(((m - 1) / (m + 1)) ** 2 for m in (least, 2 * least))
    log_terms, sine_terms, cosine_terms = {F32: (3, 4, 4), F64: (7, 7, 7)}[number_format]
    return [
        Polynomial(
            name="atanh_tail",
            variable="z",
            purpose="atanh(x) = x + x^3 p(z)",
            format=number_format,
            terms=log_terms,
            interval=(mp.zero, largest_z),
            target=lambda z: (log_ratio(4 * z) - 1) / z,
            weight=lambda z: z / log_ratio(4 * z),
        ),
        Polynomial(
            name="octant_sine",
            variable="z",
            purpose="sin(pi x / 4) = x p(z)",
            format=number_format,
            terms=sine_terms,
            interval=(mp.zero, mp.one),
            target=sine_ratio,
            weight=lambda z: 1 / sine_ratio(z),
        ),
        Polynomial(
            name="octant_cosine",
            variable="z",
            purpose="cos(pi x / 4) = 1 + z p(z)",
            format=number_format,
            terms=cosine_terms,
            interval=(mp.zero, mp.one),
            target=lambda z: (cosine(z) - 1) / z,
            weight=lambda z: z / cosine(z),
        ),
    ]


def render_function(polynomial: Polynomial, coefficients: list[Real], error: Real) -> str:
    highest, *lower = map(polynomial.format.literal, reversed(coefficients))
    typename = polynomial.format.name
    return "\n".join(
        [
            f"// {polynomial.purpose} for z = x^2 up to {float(polynomial.interval[1]):.4g}, "
            f"to a relative error of 2^{math.log2(error):.1f}.",
            f"PM_FN {typename} {polynomial.name}({typename} z) {{",
            f"    {typename} p = {highest};",
            *(f"    p = p * z + {coefficient};" for coefficient in lower),
            "    return p;",
            "}",
        ]
    )


def derive() -> dict[Path, str]:
    functions = (render_function(each, *fit(each)) for each in (*polynomials(F32), *polynomials(F64)))
    return {HEADER: render_header(f"// {NOTICE}", functions)}


def main(argv: Sequence[str] | None = None) -> int:
    return write_or_check("derive_normal_coefficients", derive, argv)


if __name__ == "__main__":
    sys.exit(main())
