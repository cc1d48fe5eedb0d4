"""pmat's own exp, log and the rest, against higher precision and against C99's special values."""

import math
from fractions import Fraction

import numpy as np
import pytest

from pmat import PMAT
from tests import paths
from tests.parity.elementwise_reference import NUMPY_ULPS
from tests.processes import ROOT
from tools import (
    derive_coefficients,
    derive_elementary_coefficients,
    derive_gamma_coefficients,
    derive_special_coefficients,
    measure_ulp,
)
from tools.measure_ulp import BINARY, BOUNDS, FLOAT_TYPES, SLOW_FORMS, evaluate_with_pmat

INF, NAN = math.inf, math.nan

each_dtype = pytest.mark.parametrize("dtype", FLOAT_TYPES)
each_function = pytest.mark.parametrize("name", BOUNDS)
on_exact_path = pytest.mark.usefixtures("exact_path")


def evaluate(name, dtype, *operands):
    return evaluate_with_pmat(name, tuple(np.array(operand, dtype) for operand in operands))


def assert_identical(actual, expected, *operands):
    """Equal, with NaN equal to NaN and the two zeros told apart."""
    expected = np.array(expected, actual.dtype)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    same |= np.isnan(actual) & np.isnan(expected)
    wrong = np.column_stack([*operands, actual, expected])[~same]
    assert same.all(), f"operands, result, expected:\n{wrong[:10]!r}"


@on_exact_path
@each_dtype
@each_function
def test_error_is_within_the_bound_over_the_whole_range(name, dtype):
    per_region = 20_000 if measure_ulp.has_wide_reference(dtype) and name not in SLOW_FORMS else 300
    batches = measure_ulp.sampled_batches(name, dtype, per_region)
    worst = measure_ulp.measure(evaluate_with_pmat, name, batches)
    assert worst.error < BOUNDS[name], worst


@on_exact_path
@each_dtype
@pytest.mark.parametrize("name", [name for name in BOUNDS if name not in (*BINARY, *SLOW_FORMS)])
def test_error_is_within_the_bound_around_every_threshold(name, dtype):
    info = np.finfo(dtype)
    powers_of_two = np.ldexp(1.0, np.arange(info.minexp - info.nmant, info.maxexp))
    log_least = math.log(info.smallest_subnormal)
    logs = [math.log(info.max), math.log(info.smallest_normal), log_least, log_least - math.log(2)]
    centres = np.array([*powers_of_two, *logs, info.max], dtype)
    with np.errstate(over="ignore"):
        x = np.concatenate([np.nextafter(centres, -INF), centres, np.nextafter(centres, INF)])
    worst = measure_ulp.measure(evaluate_with_pmat, name, [(x,), (-x,)])
    assert worst.error < BOUNDS[name], worst


SPECIAL_VALUES = {
    "exp": [(0.0, 1), (-0.0, 1), (INF, INF), (-INF, 0.0), (1e30, INF), (-1e30, 0.0)],
    "log": [(1, 0.0), (0.0, -INF), (-0.0, -INF), (INF, INF), (-INF, NAN), (-1, NAN), (-1e-40, NAN)],
    "log1p": [(0.0, 0.0), (-0.0, -0.0), (-1, -INF), (INF, INF), (-INF, NAN), (-1.5, NAN)],
    "expm1": [(0.0, 0.0), (-0.0, -0.0), (INF, INF), (-INF, -1), (1e30, INF), (-1e30, -1)],
    "tanh": [(0.0, 0.0), (-0.0, -0.0), (INF, 1), (-INF, -1), (1e30, 1), (-1e30, -1)],
    "sigmoid": [(0.0, 0.5), (-0.0, 0.5), (INF, 1), (-INF, 0.0), (1e30, 1), (-1e30, 0.0)],
    "softplus": [(0.0, math.log(2)), (INF, INF), (-INF, 0.0), (1e30, 1e30), (-1e30, 0.0)],
    "gamma": [(0.0, INF), (-0.0, -INF), (INF, INF), (-INF, NAN), (-1, NAN), (-1e30, NAN), (172, INF)],
    "lgamma": [(1, 0.0), (2, 0.0), (0.0, INF), (-0.0, INF), (INF, INF), (-INF, INF), (-3, INF), (-1e30, INF)],
    "digamma": [(0.0, -INF), (-0.0, INF), (INF, INF), (-INF, NAN), (-1, NAN), (-1e30, NAN)],
    "erf": [(0.0, 0.0), (-0.0, -0.0), (INF, 1), (-INF, -1), (1e30, 1)],
    "erfc": [(0.0, 1), (-0.0, 1), (INF, 0.0), (-INF, 2), (1e30, 0.0)],
    "erfinv": [(0.0, 0.0), (-0.0, -0.0), (1, INF), (-1, -INF), (1.5, NAN), (-INF, NAN)],
    "ndtr": [(0.0, 0.5), (-0.0, 0.5), (INF, 1), (-INF, 0.0), (-1e30, 0.0)],
    "log_ndtr": [(0.0, -math.log(2)), (INF, -0.0), (-INF, -INF), (1e30, -0.0)],
    "ndtri": [(0.0, -INF), (-0.0, -INF), (0.5, 0.0), (1, INF), (-1e-30, NAN), (1.5, NAN), (INF, NAN)],
    "logit": [(0.0, -INF), (-0.0, -INF), (0.5, 0.0), (1, INF), (-1e-30, NAN), (1.5, NAN), (INF, NAN)],
    "sinc": [(0.0, 1), (-0.0, 1), (1, 0.0), (-2, 0.0), (1e30, 0.0), (INF, NAN)],
    "acos": [(1, 0.0), (0.0, math.pi / 2), (-1, math.pi), (1.5, NAN)],
    "asin": [(1, math.pi / 2), (-0.0, -0.0), (-1, -math.pi / 2), (1.5, NAN)],
    "atan": [(1, math.pi / 4), (-0.0, -0.0), (-INF, -math.pi / 2)],
    "cos": [(0.0, 1), (-0.0, 1), (math.pi, -1), (INF, NAN)],
    "cosh": [(0.0, 1), (-0.0, 1), (-INF, INF)],
}


@on_exact_path
@each_dtype
@pytest.mark.parametrize("name", SPECIAL_VALUES)
def test_special_values(name, dtype):
    x, expected = zip(*SPECIAL_VALUES[name], (NAN, NAN), (-NAN, NAN), strict=True)
    assert_identical(evaluate(name, dtype, x), expected, x)


@on_exact_path
@pytest.mark.parametrize("name", ["exp", "sigmoid", "softplus"])
@pytest.mark.parametrize(
    ("dtype", "x", "expected"), [(np.float32, -100, 3.8e-44), (np.float64, -745, 5e-324)]
)
def test_the_negative_tail_reaches_the_subnormals(name, dtype, x, expected):
    assert_identical(evaluate(name, dtype, [x]), [expected], [x])


@on_exact_path
@each_dtype
@pytest.mark.parametrize(
    "name", ["log1p", "expm1", "sin", "tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh"]
)
def test_tiny_arguments_come_back_unchanged(name, dtype):
    info = np.finfo(dtype)
    sampler = measure_ulp.Sampler(dtype, 5000, seed=1)
    x = (sampler.signs() * sampler.binades(info.minexp - info.nmant, info.minexp + 5)).astype(dtype)
    assert_identical(evaluate(name, dtype, x), x, x)


@each_dtype
@pytest.mark.parametrize("name", SLOW_FORMS)
def test_the_special_functions_on_plain_numpy(name, dtype):
    with paths.entered(paths.PLAIN):
        worst = measure_ulp.measure(evaluate_with_pmat, name, measure_ulp.sampled_batches(name, dtype, 300))
        x, expected = zip(*SPECIAL_VALUES[name], (NAN, NAN), strict=True)
        assert_identical(evaluate(name, dtype, x), expected, x)
    assert worst.error < NUMPY_ULPS, worst


@each_dtype
@pytest.mark.parametrize("name", SLOW_FORMS)
def test_the_special_functions_have_the_same_bits_on_both_backends(name, dtype):
    operands = measure_ulp.Sampler(dtype, 3000, seed=4).draw(name)
    with paths.entered(paths.COMPILED):
        expected = evaluate_with_pmat(name, operands)
    with paths.entered(paths.CUDA):
        assert_identical(evaluate_with_pmat(name, operands), expected, *operands)


@pytest.mark.parametrize(("dtype", "far"), [(np.float32, 38), (np.float64, 177)])
def test_gamma_underflows_through_the_subnormals_and_keeps_its_sign(path, dtype, far):
    x = [-far - 0.5, -200.5, -201.5]
    assert_identical(evaluate("gamma", dtype, x), [math.gamma(x[0]), -0.0, 0.0], x)
    assert 0 < abs(dtype(math.gamma(x[0]))) < np.finfo(dtype).smallest_normal


@on_exact_path
@pytest.mark.parametrize(("dtype", "count"), [(np.float32, 14), (np.float64, 23)])
def test_gamma_gives_representable_factorials_exactly(dtype, count):
    x = range(1, count + 1)
    assert_identical(evaluate("gamma", dtype, x), [float(math.factorial(n - 1)) for n in x], x)


@on_exact_path
@each_dtype
def test_whole_powers_roots_and_logarithms_are_exact(dtype):
    info, whole = np.finfo(dtype), np.arange(1, 200)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    decades = np.arange(math.ceil(math.log10(info.smallest_normal)), math.log10(info.max), dtype=int)
    cases = [
        ("exp2", [exponents], 2.0**exponents),
        ("log2", [2.0**exponents], exponents),
        ("log10", [[float(f"1e{n}") for n in decades]], decades),
        ("cbrt", [-(whole**3) / 2**30], -whole / 2**10),
        ("hypot", [(whole**2 - 1) * 2.0**100, whole * 2.0**101], (whole**2 + 1) * 2.0**100),
    ]
    for name, operands, expected in cases:
        assert_identical(evaluate(name, dtype, *operands), expected, *operands)


@on_exact_path
@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_angles_that_are_nearest_to_a_quarter_turn(name):
    """Continued fractions find the angle in each binade that needs the most bits of pi."""
    angles = []
    with measure_ulp.mp.workprec(1300):
        for exponent in range(-30, 972, 3):
            mantissa, power = (measure_ulp.mp.ldexp(2, exponent) / measure_ulp.mp.pi).man_exp
            steps = (int(mantissa) * Fraction(2) ** int(power)).limit_denominator(2**53 - 1).denominator
            angles.append(math.ldexp(steps, exponent))
    x = np.array(angles)
    assert np.abs(np.sin(x) * np.cos(x)).min() < 1e-17
    assert measure_ulp.mpmath_errors(name, (x,), evaluate(name, np.float64, x)).max() < BOUNDS[name]


def c99_pow(x, y):
    """math.pow, which follows C99 except that it raises at a pole, on overflow and outside the domain."""
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and not y.is_integer():
            return NAN
        return math.copysign(INF, x) if y % 2 == 1 else INF


@on_exact_path
@each_dtype
def test_pow_special_values(dtype):
    info = np.finfo(dtype)
    largest_odd = 2.0 ** (info.nmant + 1) - 1
    sizes = [
        0,
        info.smallest_subnormal,
        0.5,
        1,
        2,
        2.5,
        3,
        4,
        largest_odd,
        largest_odd + 1,
        info.max,
        INF,
        NAN,
    ]
    values = np.array([sign * float(size) for size in sizes for sign in (1, -1)])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    with np.errstate(over="ignore"):
        expected = np.array([c99_pow(*pair) for pair in zip(x.tolist(), y.tolist(), strict=True)]).astype(
            dtype
        )
    result = evaluate("pow", dtype, x, y)

    special = ~np.isfinite(expected) | np.isin(np.abs(expected), [0, 1])
    assert_identical(result[special], expected[special], x[special], y[special])
    np.testing.assert_array_max_ulp(result[~special], expected[~special], BOUNDS["pow"])


def representable_powers(dtype):
    """(x, y, x**y) for bases root**1, root**2 and root**4, wherever all three are floats of `dtype`."""
    info = np.finfo(dtype)
    least, limit = info.minexp - info.nmant, 2 ** (info.nmant + 1)
    for k in range(least, info.maxexp):
        yield 2, k, math.ldexp(1, k)
        yield -0.5, -k, math.ldexp(-1 if k % 2 else 1, k)
    for odd in range(3, 400, 2):
        exponents = [n for n in range(1, 40) if odd**n < limit]
        for n in exponents:
            # The shifts put the result near 1, among the subnormals and close to overflow.
            for shift in [0, 1, -3, -(-least // n), (info.maxexp - info.nmant - 1) // n]:
                root = odd * Fraction(2) ** shift
                yield -root, n, (-root) ** n
                yield from ((root**m, n / m, root**n) for m in (1, 2, 4) if m in exponents and m <= n)
                if n in (2, 4):
                    yield root**n, 1 / n, root


@on_exact_path
@each_dtype
def test_pow_gives_representable_results_exactly(dtype):
    cases = np.array(list(representable_powers(dtype)), np.float64)
    with np.errstate(over="ignore"):
        x, y, expected = cases[(cases.astype(dtype) == cases).all(axis=1)].T
    assert len(x) > 5000
    assert_identical(evaluate("pow", dtype, x, y), expected, x, y)


@on_exact_path
@each_dtype
def test_first_and_second_powers_are_x_and_x_times_x(dtype):
    sampler = measure_ulp.Sampler(dtype, 20_000, seed=2)
    # The squares of these odd numbers need one bit too many, so each is a tie.
    ties = math.isqrt(2 ** (sampler.info.nmant + 1)) // 2 * 2 + np.arange(3, 1000, 2)
    with np.errstate(over="ignore"):
        x = np.concatenate([sampler.signs() * sampler.every_binade(), ties, [sampler.info.max]]).astype(dtype)
        squares = x * x
    assert_identical(evaluate("pow", dtype, x, np.full_like(x, 1)), x, x)
    assert_identical(evaluate("pow", dtype, x, np.full_like(x, 2)), squares, x)


@on_exact_path
@each_dtype
def test_a_number_as_exponent_keeps_the_bound_and_the_special_values(dtype):
    sampler = measure_ulp.Sampler(dtype, 2000, seed=4)
    info, specials = sampler.info, np.array([0.0, -0.0, 1, -1, 4, -0.5, INF, -INF, NAN], dtype)
    for exponent in (0.5, -1, 1, 3, 4, 7, 10, 15):
        ends = np.array([info.max, info.smallest_normal], np.longdouble) ** (
            1 / max(np.longdouble(exponent), 1)
        )
        with np.errstate(all="ignore"):
            near_ends = np.outer(ends, 1 + info.eps * np.arange(-40, 40)).ravel()
            x = np.concatenate([sampler.signs() * sampler.every_binade(), near_ends, specials]).astype(dtype)
            result, general = ((PMAT(x) ** y).to_numpy() for y in (exponent, np.full_like(x, exponent)))
            np.testing.assert_array_max_ulp(*(np.nan_to_num(each) for each in (result, general)), 1)
        assert_identical(result[-len(specials) :], general[-len(specials) :], specials)


@each_dtype
@each_function
def test_the_reference_agrees_with_mpmath(name, dtype):
    if not measure_ulp.has_wide_reference(dtype):
        pytest.skip("mpmath is itself the reference where long double is no wider than float64")
    operands = measure_ulp.Sampler(dtype, 40, seed=3).draw(name)
    exact = measure_ulp.wide_reference(name, operands)
    with np.errstate(over="ignore"):
        rounded = exact.astype(dtype)
    by_mpmath = measure_ulp.mpmath_errors(name, operands, rounded)
    by_numpy = measure_ulp.ulp_errors(rounded, exact, measure_ulp.error_scale(name, operands, exact))
    np.testing.assert_allclose(by_numpy, by_mpmath, rtol=0, atol=0.005)


@pytest.mark.parametrize(
    ("result", "exact", "error"),
    [
        (1 + 2**-23, 1, 1),
        (1, 1 - 2**-25, 0.5),
        (0, 3 * 2**-149, 3),
        (INF, 1e39, 0),
        (NAN, NAN, 0),
        (INF, 3e38, INF),
        (3e38, INF, INF),
        (NAN, 1, INF),
        (1, NAN, INF),
        (0.0, -0.0, INF),
    ],
)
def test_errors_are_counted_in_ulps_of_the_exact_value(result, exact, error):
    assert measure_ulp.ulp_errors(np.array([result], np.float32), np.array([exact], np.float64)) == [error]


def test_measuring_fails_only_when_a_function_is_out_of_bounds(capsys):
    def rounded_reference(name, operands):
        with np.errstate(over="ignore"):
            return measure_ulp.wide_reference(name, operands).astype(operands[0].dtype)

    def one_ulp_high(name, operands):
        with np.errstate(over="ignore"):
            return np.nextafter(rounded_reference(name, operands), INF)

    assert measure_ulp.main(["exp", "--samples", "20"], rounded_reference) == 0
    assert "| `exp` | float32 | 1 | 0." in capsys.readouterr().out
    assert measure_ulp.main(["exp", "--samples", "20"], one_ulp_high) == 1


@pytest.mark.parametrize(
    "script",
    [
        derive_coefficients,
        derive_elementary_coefficients,
        derive_gamma_coefficients,
        derive_special_coefficients,
    ],
)
@pytest.mark.slow
def test_the_coefficients_are_what_the_script_derives(script):
    assert script.HEADER.main(["--check"]) == 0


def test_the_check_notices_a_changed_coefficient(tmp_path, capsys):
    header = tmp_path / derive_coefficients.HEADER.path
    header.parent.mkdir(parents=True)
    text = (ROOT / derive_coefficients.HEADER.path).read_text()
    header.write_text(text.replace("0x1.62e43p-1f", "0x1.62e42ep-1f"))
    assert derive_coefficients.HEADER.main(["--check", "--root", str(tmp_path)]) == 1
    assert "out of date" in capsys.readouterr().err
