"""Each op's derivative rule, against finite differences, and the values that are chosen at awkward points."""

import importlib
import math
import pkgutil

import numpy as np
import pytest
import scipy.special

import pmat
from pmat import PMAT, _ops, linalg
from pmat._ir.program import Function
from pmat._ops.elementwise.records import RECORDS, Elementwise
from pmat._ops.random.source import Distribution
from pmat._ops.statistical.records import REDUCTIONS, SCANS
from pmat._runtime import watching
from pmat._runtime.gate import NamedOp, apply
from pmat.random import Generator
from tests import paths
from tests.parity.derivative_checks import check, check_fused, floats, matrices

pytestmark = pytest.mark.usefixtures("plain")

pmat.erf(np.sum(linalg.inv(pmat.eye(1))))  # Loads every record.
INF, NAN = math.inf, math.nan


def gives_floats(record):
    if isinstance(record, Elementwise):
        count = next(n for n in range(5, -1, -1) if f"{{{n}}}" in record.code or not n) + 1
        try:
            return record.rule([np.dtype("f8")] * count)[-1].kind == "f"
        except (TypeError, ValueError, IndexError):
            return record.name in ("pow", "ldexp", "round", "draw")
    dtype = record.result_dtype
    return (dtype(np.dtype("f8")) if callable(dtype) else dtype).kind == "f"


NO_RULE = {
    "round": "one of its forms is for integers",
}


def every_record():
    """Private ones too. A draw has a `standard` in place of a rule, and a case of its own below."""
    for module in pkgutil.walk_packages(_ops.__path__, "pmat._ops."):
        for value in vars(importlib.import_module(module.name)).values():
            for each in value.values() if type(value) is dict else [value]:
                if (
                    isinstance(each, Function)
                    and hasattr(each, "infer")
                    and not isinstance(each, Distribution)
                ):
                    yield each


def test_every_record_of_floats_has_a_rule():
    records = set(every_record())
    assert records > {*RECORDS.values(), *REDUCTIONS.values(), *SCANS.values()}
    assert {each.name for each in records if each.derivative is None and gives_floats(each)} <= set(NO_RULE)
    ops = [each for each in NamedOp.__subclasses__() if each.__module__.startswith("pmat")]
    lacking = {each.__name__ for each in ops if not {"derivative", "derivative_for"} & {*dir(each)}}
    assert lacking == {"_Pass"}  # Its operand or its result is complex.


DOMAINS = {"acosh": lambda x: x + 1, "gamma": lambda x: 8 * x - 4, "lgamma": lambda x: 8 * x - 4}
DOMAINS |= {"digamma": lambda x: 8 * x - 4, "log_ndtr": lambda x: 5 - 30 * x}
X, ROW, COLUMN = floats(2, 3), floats(3), floats(2, 1)


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if gives_floats(record)])
def test_an_elementwise_rule(name):
    def op(*operands):
        return apply(RECORDS[name], operands)

    count = sum(f"{{{n}}}" in RECORDS[name].code for n in range(4))
    x = DOMAINS.get(name, lambda x: 2 * x - 0.7)(X)
    operands = [x, ROW, COLUMN, ROW[::-1]][:count]
    check(op, *operands)
    check(op, *operands, order=1, dtype="float32")
    for place in range(count if count > 1 else 0):
        # One operand varies, beside numbers, and then beside constants of other dtypes.
        for others in ([0.45] * count, matrices([np.array([1, 2, 3], "u1")] * count)):
            check(lambda x, at=place, c=others: op(*c[:at], x, *c[at + 1 :]) + 0 * x, X, order=1)


@pytest.mark.parametrize("name", [name for name, each in (REDUCTIONS | SCANS).items() if gives_floats(each)])
def test_the_rule_of_a_reduction_or_scan(name):
    def op(x):
        method = getattr(x, name)
        return (
            [method(0), method(2)] if name in SCANS else [method(), method(1, keepdims=True), method((0, 2))]
        )

    cube = floats(2, 3, 5) + 0.5
    check(op, cube)
    check(op, np.asfortranarray(cube), order=1, dtype="float32")


def updated(ufunc, key):
    def update(x, values):
        ufunc.at(table := x * 1, key, values)
        return table

    return update


def assigned(key):
    def assign(x, values):
        (table := x * x)[key] = values
        return table * x

    return assign


def placed(x, values):
    np.place(table := x * x, x > x.mean(), values)
    np.place(table.T, [True, False] * 7 + [True], x[0, :2])
    return table * x


def drawn(method, shape=(2, 3), **names):
    return lambda *given: getattr(Generator(0), method)(shape, **dict(zip(names, given, strict=True)))


def with_zeros(x):
    """Two in one line, and one in another, which vary like the other elements."""
    return x - WIDE * np.array([[0, 1, 0, 1, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]])


def with_nan(x):
    return pmat.where(np.eye(3, 5, dtype=bool), NAN, x)


def projectors(*bases):
    return [each @ each.mT for each in bases]


def symmetric_product(x):
    return x @ x.mT + np.eye(x.shape[-2])


WIDE, TALL, STACK, SQUARE = floats(3, 5), floats(2, 4, 2), floats(2, 3, 3) + np.eye(3), floats(3, 3)
LONG, MASK, TWICE = floats(7), WIDE > 0.5, ([0, 2, 0], [1, 1, 1])
ORTHOGONAL = np.linalg.qr(SQUARE)[0]
CASES = {
    "powers": (lambda x: [x**2, x**3, x**0.5, x**-1, x**0, x**1, 2**x, (-x) ** 3, np.float_power(x, x)], X),
    "private elementwise": (lambda x: [np.fabs(x), np.ldexp(x, 3), np.frexp(x), x.round(1), np.angle(-x)], X),
    "clip on one side": (lambda x, y: [x.clip(y), x.clip(None, y), x.clip()], X, ROW),
    "sinc near 0": (lambda x: pmat.sinc(x - X), X),
    "a float32 operand": (lambda x: [pmat.xlogy(x, np.float32(ROW)), np.float32(ROW) ** x], X),
    "products with zeros": (lambda x: [with_zeros(x).prod(1), with_zeros(x).cumprod(1)], WIDE),
    "running extremes of numbers": (
        lambda x: [
            np.nan_to_num(f.accumulate(np.where(x > x.mean(), np.nan, x), 1)) for f in (np.fmax, np.fmin)
        ],
        WIDE,
    ),
    "running extremes": (lambda x: [np.maximum.accumulate(x, 1), np.minimum.accumulate(x, 0)], WIDE),
    "nan forms": (
        lambda x: [
            getattr(np, f"nan{name}")(with_nan(x), 1)
            for name in ("sum", "prod", "mean", "var", "std", "max", "min", "median", "cumsum", "cumprod")
        ],
        WIDE,
    ),
    "ddof": (lambda x: [x.var(1, ddof=1), x.std(ddof=2), np.nanstd(with_nan(x), 1, ddof=1)], WIDE),
    "average": (lambda x, w: np.average(x, 0, w, returned=True), WIDE, ROW),
    "lookups": (lambda x: [x[[0, 0, -1]], x[:, [[1, 1]]], x[TWICE], x[MASK], x[::-1, MASK[0]]], WIDE),
    "a lookup in a broadcast": (lambda x: np.broadcast_to(x, (2, 3))[[0, 1, 1]], ROW),
    "assigning twice": (assigned(TWICE), WIDE, ROW),
    "assigning rows twice": (assigned([1, -2, 0]), WIDE, floats(1, 3, 1)),
    "assigning columns twice": (assigned(np.s_[::-1, [4, 4, 0]]), WIDE, SQUARE),
    "assigning through a mask": (assigned(MASK), WIDE, floats(MASK.sum())),
    "assigning one value through a mask": (assigned(MASK), WIDE, np.array(0.3)),
    "assigning a constant": (lambda x: assigned(TWICE)(x, 2.0), WIDE),
    "adding scaled rows": (lambda x, y: (x * x).add_rows_slice([1, 1], y, -0.5), SQUARE, X),
    **{
        f"{ufunc.__name__}.at": (updated(ufunc, [0, 2, 0, 0]), WIDE, floats(4, 5))
        for ufunc in (np.add, np.subtract, np.multiply, np.maximum, np.minimum)
    },
    "multiply.at with zeros": (lambda x: updated(np.multiply, [0, 0, 0, 1, 1])(x[2], with_zeros(x)[0]), WIDE),
    **{
        f"{ufunc.__name__}.reduceat": (
            lambda x, f=ufunc: [f.reduceat(x, [1, 1, 3], 1), f.reduceat(x, [0])],
            WIDE,
        )
        for ufunc in (np.add, np.multiply, np.maximum, np.minimum)
    },
    "multiply.reduceat with zeros": (lambda x: np.multiply.reduceat(with_zeros(x), [0, 4], 1), WIDE),
    "repeat": (lambda x: [x.repeat(2), x.T.repeat(3, 0), x.repeat([2, 0, 1], 1), x[0].repeat([0, 3, 1])], X),
    "place": (placed, WIDE, floats(20)),
    "bincount": (lambda w: np.bincount(PMAT([3, 0, 3]), w), ROW),
    "histogram": (lambda x, w: np.histogram(x, 3, density=True, weights=w), LONG, floats(7)),
    "sorts": (lambda x: [pmat.sort(x, 0, descending=True), pmat.sort(x, None), np.partition(x, 2)], WIDE),
    "a sort in place": (lambda x: x.sort(), WIDE),
    "quantiles": (
        lambda x, q: [np.median(x, 1), np.quantile(x, q, 1), np.percentile(x, [5, 60], method="hazen")],
        WIDE[:, :4],
        ROW,
    ),
    "interp": (
        lambda x, *rest: np.interp(3 * x - 1, *rest),
        WIDE,
        np.sort(ROW),
        ROW,
        *map(np.array, (0.2, 0.7)),
    ),
    "periodic interp": (lambda *given: np.interp(*given, period=0.5), LONG, ROW, floats(3)),
    **{
        f"translations to {width}": (
            lambda x, w=width: x.generate_translations(4, w, [0, -1.5, 2, 1e30], [1, 0, -1, 0], fill=3),
            floats(32, 4),
        )
        for width in (3, 7)
    },
    "correlate of images": (
        lambda x, k: [x.correlate(k), x[:1, :2].correlate(k)],
        floats(4, 4),
        floats(3, 7),
    ),
    **{
        f"{op.__name__} {mode}": (lambda x, y, f=op, m=mode: [f(x, y, m), f(y, x, m)], LONG, floats(4))
        for op in (np.convolve, np.correlate)
        for mode in ("full", "same", "valid")
    },
    "a long convolution": (lambda x, y: np.convolve(x, y, "full"), floats(300), ROW),
    "linspace": (lambda x, y: [np.linspace(x, y, 4), np.linspace(x[0], 2, 3, False, True)], ROW, COLUMN),
    "einsum": (lambda x, y: [np.einsum("bii,ij->bj", x, y), np.einsum("bij,ij,ji", x, y, y)], STACK, SQUARE),
    "pad": (lambda x: [np.pad(x, 2, mode) for mode in ("constant", "edge", "wrap", "reflect")], X),
    "solve": (
        lambda a, b: [linalg.solve(a, b), linalg.solve(a[0], a), linalg.solve(a, b[:, 0])],
        STACK,
        WIDE,
    ),
    "triangular solves": (
        lambda a, b: [
            linalg.solve_triangular(a, b, lower=True, unit_diagonal=True),
            linalg.solve_triangular(a, b),
        ],
        STACK,
        WIDE,
    ),
    "inverse and determinants": (lambda a: [linalg.inv(a), linalg.det(a), linalg.slogdet(-a)], STACK),
    "cholesky": (lambda a: [linalg.cholesky(a + np.eye(3), upper=upper) for upper in (False, True)], STACK),
    "qr": (lambda a: [linalg.qr(a), linalg.qr(a.mT), linalg.qr(a, "r"), linalg.qr(a.mT, "complete")], TALL),
    "a complete qr": (lambda a: [(qr := linalg.qr(a, "complete")).R, projectors(qr.Q[..., 2:])], TALL),
    "eigh": (lambda a: [(e := linalg.eigh(a))[0], e[1] ** 2, linalg.eigvalsh(a, "U")], STACK),
    "svd": (lambda a: [[each**2 for each in linalg.svd(x, False)] for x in (a, a.mT)], TALL),
    "a full svd": (lambda a: projectors(linalg.svd(a).U[..., 1:], linalg.svd(a.mT).Vh.mT[..., 2:]), TALL),
    "a hermitian svd": (lambda a: [each**2 for each in linalg.svd(a - 1, hermitian=True)], STACK),
    "pinv": (lambda a, s: [linalg.pinv(a), linalg.pinv(a.mT), linalg.pinv(s, hermitian=True)], TALL, STACK),
    "pinv of low rank": (lambda a: linalg.pinv(a @ a.mT, 1e-9), TALL),
    "dropped singular values": (
        lambda a, b: [linalg.pinv(a, 0.5), linalg.lstsq(a[0], b, 0.5)],
        TALL,
        floats(4),
    ),
    "equal singular values": (lambda a: [linalg.pinv(a), linalg.lstsq(a, a * a).x], ORTHOGONAL),
    "lstsq": (
        lambda a, b: [
            linalg.lstsq(a, b),
            linalg.lstsq(a[0], b),
            linalg.lstsq(a[0].T, b[:2]),
            linalg.lstsq(a[0], a),
        ],
        TALL,
        floats(4),
    ),
    "vector norms": (lambda x: [linalg.norm(x - 0.5, p, 1) for p in (0, 0.5, 1, 3, -2, INF, -INF)], WIDE),
    "matrix norms": (lambda a: [linalg.matrix_norm(a, ord=p) for p in ("fro", "nuc", 1, 2, -2, INF)], TALL),
    "cond": (lambda a: [linalg.cond(a), linalg.cond(a, 1)], STACK),
    "normal": (drawn("normal", mean=0, std=0), ROW, COLUMN),
    "uniform": (drawn("uniform", low=0, high=0), ROW, np.array(2.0)),
    "exponential": (drawn("exponential", scale=0), ROW),
    "gumbel": (drawn("gumbel", loc=0, scale=0), np.array(2.0), ROW),
    "gamma": (lambda scale: Generator(0).gamma((2, 3), alpha=2, scale=scale), ROW),
    "discrete draws": (lambda p: [drawn("bernoulli", p=0)(p), p[Generator(0).categorical(4, p=p)]], ROW),
    "picking": (
        lambda x: [Generator(0).permutation(x), Generator(0).choice(2, a=x, p=x, replace=False)],
        ROW,
    ),
    "multivariate_normal": (
        lambda mean, x: [
            drawn("multivariate_normal", 2, mean=0, cov=0)(mean, symmetric_product(c)) for c in (x, x[0])
        ],
        ROW,
        STACK,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_rule_to_second_order(case):
    check(*CASES[case])
    check_fused(*CASES[case])


@pytest.mark.parametrize("case", ["interp", "lstsq", "svd", "qr", "normal", "uniform", "maximum.at", "ddof"])
def test_a_rule_in_float32(case):
    check(*CASES[case], order=1, dtype="float32")


def slopes(function, *arguments):
    """The gradient of the sum of the results that are finite."""

    def total(*given):
        return (y := function(*given)).isfinite().where(y, 0).sum()

    found = pmat.grad(total, tuple(range(len(arguments))))(*(PMAT(x, dtype="float64") for x in arguments))
    return [each.tolist() for each in found]


@pytest.mark.parametrize(
    ("function", "arguments", "expected"),
    [
        (pmat.max, [[2, 1, 2]], [[0.5, 0, 0.5]]),
        (lambda x: x.min(0), [[[1, 2], [1, 3]]], [[[0.5, 1], [0.5, 0]]]),
        (lambda x: x.max(target=pmat.empty((), "float32")), [[0.1, 0.3]], [[0, 1]]),
        (pmat.maximum, [[1, 2], [1, 1]], [[0.5, 1], [0.5, 0]]),
        (pmat.fmin, [[1, NAN, 2], [1, 1, NAN]], [[0.5, 0, 1], [0.5, 1, 0]]),
        (pmat.clip, [[0, 1, 2, 3], 0, 2], [[0.5, 1, 0.5, 0], 0.5, 1.5]),
        (np.maximum.accumulate, [[1, 1, 0]], [[2, 1, 0]]),
        (updated(np.maximum, [0, 0]), [[1], [1, 0]], [[0.5], [0.5, 0]]),
        (lambda x: pmat.sort(x) * [1, 2, 3], [[5, 5, 0]], [[2, 3, 1]]),
        (pmat.median, [[5, 5, 5]], [[0, 1, 0]]),
        (pmat.quantile, [[0, 1, 3], 0.5], [[0, 1, 0], 4]),
        (pmat.quantile, [[0, 1, INF], 0.5], [[0, 1, 0], 0]),
        (pmat.relu, [0], [0]),
        (pmat.abs, [0], [0]),
        (pmat.norm, [[0, 0]], [[0, 0]]),
        (lambda x: linalg.norm(x, 3) + linalg.norm(x, INF), [[0, 0]], [[0, 0]]),
        (pmat.std, [[3, 3]], [[0, 0]]),
        (pmat.hypot, [0, 0], [0, 0]),
        (pmat.atan2, [0, 0], [0, 0]),
        (pmat.sqrt, [0], [INF]),
        (pmat.pow, [[0, 0, 0, 0], [0, 0.5, 1, 2]], [[0, INF, 1, 0], [0, 0, 0, 0]]),
        (pmat.prod, [[2, 0, 3]], [[0, 6, 0]]),
        (pmat.logsumexp, [[0, -INF]], [[1, 0]]),
        (lambda x: x.logsumexp().exp(), [[-INF, -INF]], [[0, 0]]),
        (lambda x: x.softmax(0)[0], [[0, 0, -INF]], [[0.25, -0.25, 0]]),
        (lambda x: x.softmax(0)[0], [[-INF, -INF]], [[0, 0]]),
        (lambda x: x.log_softmax(0)[0], [[0, 0, -INF]], [[0.5, -0.5, 0]]),
        (lambda x, y: pmat.logaddexp(x, y).exp(), [[0, -INF], -INF], [[1, 0], 0]),
        (pmat.xlogy, [0, [0, 1]], [-INF, [0, 0]]),
        (lambda x: pmat.xlogy(p := x.softmax(0), p), [[0, -INF]], [[0, 0]]),
        (pmat.nanmean, [[1, NAN, 3]], [[0.5, 0, 0.5]]),
        (pmat.nanstd, [[1, NAN, 3]], [[-0.5, 0, 0.5]]),
        (pmat.nanmax, [[1, NAN]], [[1, 0]]),
        (lambda x: pmat.nanvar(x, 1), [[[NAN, NAN], [1, 3]]], [[[0, 0], [-1, 1]]]),
        (PMAT.nan_to_num, [[NAN, 1]], [[0, 1]]),
        (lambda x: np.interp(x, [0, 1, 2], [0, 1, 3]), [[-1, 0, 1, 2, INF]], [[0, 1, 2, 0, 0]]),
        (linalg.eigvalsh, [np.eye(2)], [[[1, 0], [0, 1]]]),
        (lambda a: linalg.eigh(a)[1][:, -1] ** 4, [np.diag([0, 0, 1])], [np.zeros((3, 3)).tolist()]),
        (lambda a: linalg.cholesky(a)[1, 0], [np.eye(2)], [[[0, 0], [1, 0]]]),
        (lambda a: linalg.slogdet(a)[1], [[[[0]], [[2]]]], [[[[0]], [[0.5]]]]),
    ],
)
def test_an_awkward_point(function, arguments, expected):
    assert slopes(function, *arguments) == expected


def test_the_derivative_of_an_eigenvector_that_is_not_unique_is_not_finite():
    assert not np.isfinite(slopes(lambda a: linalg.eigh(a)[1][:, 0], np.eye(2))[0]).all()


@pytest.mark.parametrize("fuse", [lambda function: function, pmat.fuse])
def test_a_determinant_has_its_cofactors_at_a_singular_matrix(fuse):
    stack = [[[1, 2, 3], [2, 4, 6], [1, 1, 1]], np.zeros((3, 3)), np.ones((3, 3)), np.diag([1, 2, 3])]
    expected = [[[-2, 4, -2], [1, -2, 1], [0, 0, 0]], np.zeros((3, 3)), np.zeros((3, 3)), np.diag([6, 3, 2])]
    found = fuse(pmat.grad(lambda a: linalg.det(a).sum()))(PMAT(np.array(stack)))
    np.testing.assert_allclose(found, expected, atol=1e-13)


def test_special_derivatives_keep_their_digits():
    x = np.array([-7.5, -0.3, 1e-8, 0.4, 1.4616, 11.9, 1e6])
    derivative = pmat.digamma
    for order, rtol in ((1, 2e-15), (2, 1e-12), (3, 1e-13)):
        derivative = pmat.grad(lambda x, f=derivative: f(x).sum())
        np.testing.assert_allclose(derivative(x), scipy.special.polygamma(order, x), rtol)
    x = np.array([-1e9, -300, -12.01, -11.99, 0, 20])
    ratio = math.sqrt(2 / math.pi) / scipy.special.erfcx(-x / math.sqrt(2))
    np.testing.assert_allclose(slopes(pmat.log_ndtr, x)[0], ratio, 1e-13)
    x = np.array([1e-9, 0.1, 0.318, 0.319, 3])
    np.testing.assert_allclose(
        slopes(pmat.sinc, x)[0], -np.pi * scipy.special.spherical_jn(1, np.pi * x), 1e-14
    )
    assert slopes(pmat.expm1, -50) == [pytest.approx(math.exp(-50), rel=1e-15, abs=0)]


def written_as_bits(x):
    x.view("int64")[...] ^= 1 << 62
    return x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: Generator(0).gamma(alpha=x), TypeError, "gamma: this op has no derivative"),
        (
            lambda x: np.sign(x.view("complex128")).real,
            TypeError,
            "sign: derivatives are of real numbers only",
        ),
        (lambda x: np.angle(x.view("complex128")), TypeError, "angle: derivatives are of real numbers only"),
        (lambda x: linalg.solve(np.eye(2) * 1j, x).real, TypeError, "real numbers only"),
        (written_as_bits, TypeError, "bitwise_xor: a gradient cannot follow a write through a int64 view"),
        (
            lambda x: np.add.reduceat(x, [1, 0]),
            ValueError,
            "add.reduceat: it has a derivative only if no index",
        ),
        (lambda x: linalg.svd(x.repeat(2)[:, None]).U[0], ValueError, "svd: the further vectors of a full"),
        (pmat.grad(lambda x: linalg.det(x * x[:, None])), np.linalg.LinAlgError, "det: Singular matrix"),
    ],
)
def test_what_has_no_derivative_is_an_error(function, error, message):
    with pytest.raises(error, match=message):
        slopes(function, [1, 2])


@pytest.mark.parametrize(
    "overwrite",
    [
        lambda x, part: Generator(0).normal(target=part),
        lambda x, part: Generator(0).halton(d=2, target=part[None]),
        lambda x, part: x[1].greater(0, target=part),
        lambda x, part: x.argmax(0, target=part),
        lambda x, part: pmat.isin(x[1], x[1], target=part),
        lambda x, part: pmat.fft.irfft(pmat.ones(2), target=part),
    ],
)
def test_an_op_that_only_overwrites_ends_the_gradient_there(overwrite):
    def function(x):
        overwrite(x, x[0])
        return x

    assert slopes(function, np.ones((2, 2))) == [[[0, 0], [1, 1]]]


def test_a_differentiated_draw_is_the_same_draw():
    plain, differentiated = Generator(0), Generator(0)
    scale = PMAT([0.0, 2.0])
    value, back = pmat.vjp(lambda s: differentiated.normal(2, 1e9, s), scale)
    assert value.tolist() == plain.normal(2, 1e9, scale).tolist()
    assert differentiated.state == plain.state
    assert back(pmat.ones(2))[0].tolist() == Generator(0).normal(2).tolist()


def test_a_replayed_gradient_has_new_draws_each_time():
    def step(generator):
        return pmat.grad(lambda scale: (generator.normal(2, 0, scale) ** 2).sum())

    eager, replayed = step(Generator(0)), pmat.fuse(step(Generator(0)), replay=True)
    found = [replayed(pmat.ones(2)).tolist() for _ in range(3)]
    assert found == [eager(pmat.ones(2)).tolist() for _ in range(3)]
    assert found[1] != found[2]


def test_a_loop_of_lookups_and_updates_copies_no_table(monkeypatch):
    def loss(table, steps):
        for step in range(steps):
            table[[step + 1, step + 1]] = table[[step]] * 2
            np.add.at(table, [step], table[[0]])
        return table.sum()

    def passes(steps):
        """The ops that read or write as much as the table, other than by indices."""
        tasks.clear()
        pmat.grad(lambda t: [pmat.grad(loss)(x, steps), t][1])(0.0)  # The outer tape has all ops shown.
        return sum(each.out.size >= x.size and not hasattr(each.origin[1], "update") for each in tasks)

    x, tasks, notify = pmat.ones((100, 3)), [], watching.notify
    monkeypatch.setattr(watching, "notify", lambda task, *rest: [tasks.append(task), notify(task, *rest)])
    assert 0 < passes(20) == passes(2)


def test_both_backends_give_the_same_bits():
    def loss(x):
        x[[0, 0]] = pmat.sort(x[[2, 1]]).maximum(0.5)
        return (x.prod(1) * x.max(1)).sum()

    found = []
    for path in (paths.COMPILED, paths.CUDA):
        with paths.entered(path):
            found.append(
                [pmat.grad(loss)(WIDE).tolist(), pmat.grad(lambda x: pmat.digamma(x).sum())(WIDE).tolist()]
            )
    assert found[0] == found[1]
