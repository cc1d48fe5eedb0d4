"""Derive the polynomials and constants of exp, log and their kin."""

from collections.abc import Iterator

from tools.generated_headers import Header, render_polynomial, render_struct, split
from tools.minimax import F32, F64, Format, Polynomial, Real, mp

# The logarithms reduce their argument to [least, 2 * least). float32 evaluates a polynomial in m - 1, and
# float64 one in (m - 1) / (m + 1); each interval makes that variable symmetric about zero.
LEAST_MANTISSA = {F32: F32.round(mp.mpf(2) / 3), F64: F64.round(mp.sqrt(0.5))}


def log_ratio(z: Real) -> Real:
    """log(m) / u as a function of z = u^2, where u = 2 (m - 1) / (m + 1). It is 1 + z/12 + z^2/80 + ..."""
    half_u = mp.sqrt(z) / 2
    return mp.atanh(half_u) / half_u


def polynomials() -> list[Polynomial]:
    # Each weight turns the polynomial's error into the relative error of the function that it serves.
    # The margin on r covers a quotient x / ln 2 that was rounded to the second nearest integer.
    largest_r = mp.ln2 / 2 * mp.mpf("1.0001")
    least = LEAST_MANTISSA[F64]
    z_interval = (mp.zero, (2 * (least - 1) / (least + 1)) ** 2)
    return [
        *(
            Polynomial(
                name="exp_tail",
                variable="r",
                purpose="e^r = 1 + r + r^2 p(r)",
                format=number_format,
                terms=terms,
                interval=(-largest_r, largest_r),
                target=lambda r: (mp.expm1(r) - r) / r**2,
                weight=lambda r: r**2 / mp.exp(r),
            )
            for number_format, terms in [(F32, 5), (F64, 10)]
        ),
        Polynomial(
            name="log_tail",
            variable="f",
            purpose="log(1 + f) = f - f^2/2 + f^3 p(f)",
            format=F32,
            terms=8,
            interval=(LEAST_MANTISSA[F32] - 1, 2 * LEAST_MANTISSA[F32] - 1),
            target=lambda f: (mp.log1p(f) - f + f**2 / 2) / f**3,
            weight=lambda f: f**3 / mp.log1p(f),
        ),
        Polynomial(
            name="log_odd_tail",
            variable="z",
            purpose="log(m) = u + u^3 p(z)",
            format=F64,
            terms=7,
            interval=z_interval,
            target=lambda z: (log_ratio(z) - 1) / z,
            weight=lambda z: z / log_ratio(z),
        ),
        Polynomial(
            name="precise_log_odd_tail",
            variable="z",
            purpose="log(m) = u + u^3/12 + u^5 p(z)",
            format=F64,
            terms=8,
            interval=z_interval,
            target=lambda z: (log_ratio(z) - 1 - z / 12) / z**2,
            weight=lambda z: z**2 / log_ratio(z),
        ),
        Polynomial(
            name="coarse_log2_ratio",
            variable="z",
            purpose="log2(m) = u p(z)",
            format=F64,
            terms=5,
            interval=z_interval,
            target=lambda z: log_ratio(z) / mp.ln2,
            weight=lambda z: mp.ln2 / log_ratio(z),
        ),
        Polynomial(
            name="coarse_exp2",
            variable="r",
            purpose="2^r = p(r)",
            format=F64,
            terms=8,
            interval=(-mp.mpf(0.5), mp.mpf(0.5)),
            target=lambda r: 2**r,
            weight=lambda r: 2**-r,
        ),
    ]


def render_constants(number_format: Format) -> str:
    constants = {
        "log2_e": 1 / mp.ln2,
        **split("ln2", mp.ln2, number_format),
        "least_mantissa": LEAST_MANTISSA[number_format],
    }
    if number_format == F64:
        constants |= split("twelfth", mp.one / 12, F64)
    return render_struct("Constants", number_format, constants)


def definitions() -> Iterator[str]:
    yield "template <class T> struct Constants;"
    yield from map(render_constants, [F32, F64])
    yield from map(render_polynomial, polynomials())


NOTE = "In the logarithms, u = 2 (m - 1) / (m + 1) and z = u^2."
HEADER = Header(__file__, "cuda_src/math/coefficients.h", definitions, NOTE)

if __name__ == "__main__":
    raise SystemExit(HEADER.main())
