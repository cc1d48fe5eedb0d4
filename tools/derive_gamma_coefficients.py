"""Derive the polynomials behind gamma and lgamma, and write the header that C++ and NumPy read.

python -m tools.derive_gamma_coefficients            rewrite the header
python -m tools.derive_gamma_coefficients --check    fail if the header differs from what is derived
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from tools.derive_coefficients import (
    F64,
    Polynomial,
    Real,
    fit,
    mp,
    render_header,
    render_polynomial,
    split,
    write_or_check,
)

HEADER = Path("cuda_src/math/gamma_coefficients.h")
NOTICE = "Written by tools/derive_gamma_coefficients.py: change that script, not this file."

LEAST_STIRLING = 8
"""From here up, Stirling's series takes over from the recurrence."""


def stirling_ratio(z: Real) -> Real:
    a = 1 / mp.sqrt(z)
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


def polynomials() -> list[Polynomial]:
    # An absolute error in the logarithm is a relative error in gamma.
    return [
        Polynomial(
            name="log_gamma_tail",
            variable="f",
            purpose="gamma(2 + f) = exp(slope f + f^2 p(f))",
            format=F64,
            terms=18,
            interval=(-mp.mpf(0.5), mp.mpf(0.5)),
            target=lambda f: (mp.loggamma(2 + f) - (1 - mp.euler) * f) / f**2,
            weight=lambda f: f / 2,  # Not f^2: lgamma vanishes at 0, and must keep its own digits.
        ),
        Polynomial(
            name="stirling_tail",
            variable="z",
            purpose="gamma(a) / Stirling's = exp(p(z) / a), z = 1/a^2,",
            format=F64,
            terms=7,
            interval=(mp.zero, mp.one / LEAST_STIRLING**2),
            target=stirling_ratio,
            weight=lambda z: mp.one / LEAST_STIRLING,
        ),
    ]


def derive() -> dict[Path, str]:
    constants = {"slope_at_two": 1 - mp.euler, "log_root_two_pi": mp.log(2 * mp.pi) / 2}
    members = [f"constexpr int least_stirling = {LEAST_STIRLING};"]
    for name, value in constants.items():
        members += [
            f"constexpr f64 {part} = {F64.literal(x)};" for part, x in split(name, value, F64).items()
        ]
    functions = (render_polynomial(each, *fit(each)) for each in polynomials())
    return {HEADER: render_header(f"// {NOTICE}", ["\n".join(members), *functions])}


def main(argv: Sequence[str] | None = None) -> int:
    return write_or_check("derive_gamma_coefficients", derive, argv)


if __name__ == "__main__":
    sys.exit(main())
