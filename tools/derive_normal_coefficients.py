"""Derive the polynomials behind normal draws, and write the header that C++ and NumPy read."""

from collections.abc import Iterator

from tools.derive_coefficients import LEAST_MANTISSA, log_ratio
from tools.generated_headers import Header, render_polynomial
from tools.minimax import F32, F64, Format, Polynomial, Real, mp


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


def definitions() -> Iterator[str]:
    for each in (*polynomials(F32), *polynomials(F64)):
        # NumPy has no fused multiply-add, and must give the same bits.
        yield render_polynomial(each, "p * {x} + {c}", f"z = x^2 up to {float(each.interval[1]):.4g}")


HEADER = Header(__file__, "cuda_src/ops/normal_coefficients.h", definitions)

if __name__ == "__main__":
    raise SystemExit(HEADER.main())
