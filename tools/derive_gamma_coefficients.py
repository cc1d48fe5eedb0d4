"""Derive the polynomials behind gamma and lgamma, and write the header that C++ and NumPy read."""

from collections.abc import Iterator

from tools.generated_headers import Header, render_polynomial, split
from tools.minimax import F64, Polynomial, Real, mp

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


def definitions() -> Iterator[str]:
    constants = split("slope_at_two", 1 - mp.euler, F64)
    constants |= split("log_root_two_pi", mp.log(2 * mp.pi) / 2, F64)
    members = [f"constexpr f64 {name} = {F64.literal(value)};" for name, value in constants.items()]
    yield "\n".join([f"constexpr int least_stirling = {LEAST_STIRLING};", *members])
    yield from map(render_polynomial, polynomials())


HEADER = Header(__file__, "cuda_src/math/gamma_coefficients.h", definitions)

if __name__ == "__main__":
    raise SystemExit(HEADER.main())
