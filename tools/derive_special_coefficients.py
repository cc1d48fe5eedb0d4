"""Derive the polynomials behind erf, the normal distribution and digamma, for C++ and NumPy to read."""

import functools
from collections.abc import Iterator

from tools.generated_headers import Header, render_polynomial, render_struct, split
from tools.minimax import F32, F64, Format, Polynomial, Real, mp

ERFC_KNEE, DIGAMMA_KNEE = 3, 2
"""The `a` that t = a / (a + knee) maps to 1/2. The polynomials are in q = 2t - 1."""
LEAST_CENTRAL, CENTRAL_MIDDLE = mp.mpf(2) ** -9, mp.mpf(11) / 4
"""The probability of both tails down to which a quantile has its first polynomial, and half its w."""
FAR_MIDDLE = {F32: mp.mpf(13) / 32, F64: mp.mpf(11) / 32}
LEAST_SUBNORMAL = {F32: mp.mpf(2) ** -149, F64: mp.mpf(2) ** -1074}
DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)


def unsqueezed(q: Real, knee: int) -> Real:
    return knee * (1 + q) / (1 - q)


@functools.cache
def erfc_ratio(q: Real) -> Real:
    a = unsqueezed(q, ERFC_KNEE)
    return (a + 0.5) * mp.erfc(a) * mp.exp(a * a)


@functools.cache
def quantile(tails: Real) -> Real:
    """The x beyond which the two tails of a normal distribution have that probability."""
    a, step = mp.sqrt(-mp.log(tails * (2 - tails))), mp.inf
    while abs(step) > a * 1e-20:  # Newton's method on log erfc, which is concave.
        rest = mp.erfc(a)
        step = mp.log(rest / tails) * rest * mp.exp(a * a) * mp.sqrt(mp.pi) / 2
        a += step
    return mp.sqrt(2) * a


def central_ratio(w: Real) -> Real:
    u = mp.sqrt(-mp.expm1(-w))
    return quantile(1 - u) / u


def far_quantile(v: Real) -> Real:
    return quantile(mp.exp(-(v**-4) / 2))


def digamma_ratio(q: Real) -> Real:
    a = unsqueezed(q, DIGAMMA_KNEE)
    return (mp.digamma(a) - mp.log((a + 1) / (DIGAMMA_ROOT + 1))) * a / (a - DIGAMMA_ROOT)


def polynomials(number_format: Format) -> list[Polynomial]:
    erf_terms, erfc_terms, central_terms, far_terms = {F32: (7, 12, 10, 7), F64: (12, 24, 23, 22)}[
        number_format
    ]
    middle, far = CENTRAL_MIDDLE, FAR_MIDDLE[number_format]
    least, most = ((-2 * mp.log(m)) ** -0.25 - far for m in (LEAST_SUBNORMAL[number_format], LEAST_CENTRAL))
    return [
        Polynomial(
            name="erf_tail",
            variable="z",
            purpose="erf(a) = a + a p(z)",
            format=number_format,
            terms=erf_terms,
            interval=(mp.zero, mp.one),
            target=lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            weight=lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        Polynomial(
            name="erfc_tail",
            variable="q",
            purpose="(a + 1/2) exp(a^2) erfc(a) = 1/2 + t p(q)",
            format=number_format,
            terms=erfc_terms,
            interval=(-mp.one, mp.one),
            target=lambda q: (erfc_ratio(q) - 0.5) * 2 / (1 + q),
            weight=lambda q: (1 + q) / 2 / erfc_ratio(q),
        ),
        Polynomial(
            name="central_quantile_tail",
            variable="d",
            purpose="x / u = sqrt(pi/2) + w p(d)",
            format=number_format,
            terms=central_terms,
            interval=(-middle, -mp.log(LEAST_CENTRAL * (2 - LEAST_CENTRAL)) - middle),
            target=lambda d: (central_ratio(d + middle) - mp.sqrt(mp.pi / 2)) / (d + middle),
            weight=lambda d: (d + middle) / central_ratio(d + middle),
        ),
        Polynomial(
            name="far_quantile_tail",
            variable="d",
            purpose="x = s + p(d)",
            format=number_format,
            terms=far_terms,
            interval=(least, most),
            target=lambda d: far_quantile(d + far) - (d + far) ** -2,
            weight=lambda d: 1 / far_quantile(d + far),
        ),
    ]


def digamma_polynomial() -> Polynomial:
    return Polynomial(
        name="digamma_tail",
        variable="q",
        purpose="h = 1/root + t p(q)",
        format=F64,
        terms=22,
        interval=(-mp.one, mp.one),
        target=lambda q: (digamma_ratio(q) - 1 / DIGAMMA_ROOT) * 2 / (1 + q),
        weight=lambda q: (1 + q) / 2 / digamma_ratio(q),
    )


def constants(number_format: Format) -> dict[str, Real]:
    common = {
        "least_central": LEAST_CENTRAL,
        "central_middle": CENTRAL_MIDDLE,
        "far_middle": FAR_MIDDLE[number_format],
        **split("root_half", mp.sqrt(0.5), number_format),
        **split("root_half_pi", mp.sqrt(mp.pi / 2), number_format),
    }
    digamma = {
        **split("digamma_root", DIGAMMA_ROOT, F64),
        **split("inverse_root", 1 / DIGAMMA_ROOT, F64),
        **split("digamma_unit", 1 / (DIGAMMA_ROOT + 1), F64),
    }
    return common | (digamma if number_format == F64 else {})


def definitions() -> Iterator[str]:
    yield f"constexpr int erfc_knee = {ERFC_KNEE};\nconstexpr int digamma_knee = {DIGAMMA_KNEE};"
    yield "template <class T> struct Special;"
    yield from (render_struct("Special", each, constants(each)) for each in (F32, F64))
    yield from map(render_polynomial, [*polynomials(F32), *polynomials(F64), digamma_polynomial()])


NOTE = "erf.h and digamma.h explain the variables."
HEADER = Header(__file__, "cuda_src/math/special_coefficients.h", definitions, NOTE)

if __name__ == "__main__":
    raise SystemExit(HEADER.main())
