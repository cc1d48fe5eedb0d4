"""Derive the polynomials and constants of the circular and hyperbolic functions, cbrt, exp2 and log10."""

from collections.abc import Callable, Iterator

from tools.derive_coefficients import LEAST_MANTISSA
from tools.generated_headers import Header, render_polynomial, render_struct, split
from tools.minimax import F32, F64, Format, Polynomial, Real, mp

LEAST_HUGE_ANGLE = {F32: 2**18, F64: 2**40}
WIDEST_TANGENT = mp.mpf(9) / 16
"""From here to its inverse, an arctangent is measured from pi/4, and is large beside what is left."""
TURN_WORDS = 20
"""One for the bits before the point, and enough for 192 bits beyond the last place of the largest f64."""
HEADS: dict[str, tuple[int, Callable[[Real], Real]]] = {
    "r": (3, lambda r: r),
    "1": (2, lambda r: 1),
    "1 - z/2": (4, lambda r: 1 - r**2 / 2),
}
"""How a series may begin: the next power of r, and the value."""


def tail(
    name: str, short_name: str, head: str, widest: Real, number_format: Format, terms: int
) -> Polynomial:
    """What follows the `head` of an odd or even function's series, as a polynomial in z = r^2."""
    function, (power, leading) = getattr(mp, short_name), HEADS[head]
    return Polynomial(
        name=f"{name}_tail",
        variable="z",
        purpose=f"{short_name}(r) = {head} + r^{power} p(z)",
        format=number_format,
        terms=terms,
        interval=(mp.zero, widest**2),
        target=lambda z: (function(mp.sqrt(z)) - leading(mp.sqrt(z))) / mp.sqrt(z) ** power,
        weight=lambda z: mp.sqrt(z) ** power / function(mp.sqrt(z)),
    )


def polynomials(number_format: Format) -> list[Polynomial]:
    def terms(single: int, double: int) -> int:
        return single if number_format == F32 else double

    # The margins cover a quotient that was rounded to the second nearest integer.
    two_over_pi = 2 / mp.pi
    drift = LEAST_HUGE_ANGLE[number_format] * abs(number_format.round(two_over_pi) - two_over_pi)
    octant, half_ln2 = (0.5 + drift) / two_over_pi, mp.ln2 / 2 * mp.mpf("1.0001")
    least = LEAST_MANTISSA[number_format]
    return [
        tail("sine", "sin", "r", octant, number_format, terms(3, 6)),
        tail("cosine", "cos", "1 - z/2", octant, number_format, terms(3, 6)),
        tail("tangent", "tan", "r", octant, number_format, terms(7, 15)),
        tail("arcsine", "asin", "r", mp.mpf(0.5), number_format, terms(5, 13)),
        tail("arctangent", "atan", "r", WIDEST_TANGENT, number_format, terms(6, 13)),
        tail("sinh", "sinh", "r", half_ln2, number_format, terms(3, 5)),
        tail("cosh", "cosh", "1", half_ln2, number_format, terms(3, 5)),
        Polynomial(
            name="exp2_tail",
            variable="r",
            purpose="2^r = 1 + r p(r)",
            format=number_format,
            terms=terms(6, 11),
            interval=(-mp.mpf(0.5), mp.mpf(0.5)),
            target=lambda r: (2**r - 1) / r,
            weight=lambda r: r / 2**r,
        ),
        Polynomial(
            name="inverse_square_of_cbrt",
            variable="f",
            purpose="(1 + f)^(-2/3) = p(f)",
            format=number_format,
            terms=terms(6, 12),
            interval=(least - 1, 2 * least - 1),
            target=lambda f: mp.cbrt(1 + f) ** -2,
            weight=lambda f: mp.cbrt(1 + f) ** 2,
        ),
    ]


def constants(number_format: Format) -> dict[str, Real]:
    half_pi = split("half_pi", mp.pi / 2, number_format)
    # An exponent has up to 8 or 11 bits, and its product with the high part must be exact.
    short = Format("", number_format.precision - (8 if number_format == F32 else 11), "")
    return {
        "least_huge_angle": LEAST_HUGE_ANGLE[number_format],
        "two_over_pi": 2 / mp.pi,
        **half_pi,
        "half_pi_lowest": half_pi["half_pi_low"] - number_format.round(half_pi["half_pi_low"]),
        "widest_tangent": WIDEST_TANGENT,
        **split("log2_e", 1 / mp.ln2, number_format),
        **split("log10_e", 1 / mp.ln10, number_format),
        **split("log10_2", mp.log10(2), short),
        # 2^(-2j/3) = 1 + slope j + bend j^2, where j is -1, 0 or 1.
        "cbrt_slope": -mp.sinh(2 * mp.ln2 / 3),
        "cbrt_bend": mp.cosh(2 * mp.ln2 / 3) - 1,
    }


def render_inverse_turn() -> str:
    with mp.workprec(64 * (TURN_WORDS + 1)):
        bits = int(mp.ldexp(1 / (2 * mp.pi), 64 * (TURN_WORDS - 1)))
    words = [f"0x{bits >> 64 * place & 2**64 - 1:016x}," for place in reversed(range(TURN_WORDS))]
    rows = ["    " + " ".join(words[start : start + 5]) for start in range(0, TURN_WORDS, 5)]
    head = [
        "// 1 / (2 pi), with the point after the first word.",
        "#ifdef __CUDACC__",
        "__device__",
        "#endif",
    ]
    return "\n".join([*head, "const u64 inverse_turn[] = {", *rows, "};"])


def definitions() -> Iterator[str]:
    yield "template <class T> struct Elementary;"
    yield from (render_struct("Elementary", each, constants(each)) for each in (F32, F64))
    yield render_inverse_turn()
    yield from map(render_polynomial, [*polynomials(F32), *polynomials(F64)])


HEADER = Header(__file__, "cuda_src/math/elementary_coefficients.h", definitions, "Throughout, z = r^2.")

if __name__ == "__main__":
    raise SystemExit(HEADER.main())
