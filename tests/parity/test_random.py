import copy
import itertools
import json
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import pmat
from pmat._ops.random import numpy_variates
from pmat.backends import _render
from pmat.backends._cuda import kernel
from pmat.random import Generator
from tests import paths
from tests.parity import harness
from tests.parity import random_reference as reference
from tests.parity.harness import assert_same_bits
from tests.processes import ROOT, output_of
from tools import derive_normal_coefficients

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def at(position, seed=0):
    generator = Generator(seed)
    generator.state = {**generator.state, "position": position}
    return generator


def numpy_generator(seed):
    return np.random.Generator(np.random.Philox(seed))


@pytest.fixture
def compiled():
    """For what depends only on the values, which other tests show to be the same on every path."""
    with paths.entered(paths.COMPILED):
        yield


# Known answers


def test_the_reference_gives_the_known_block():
    block = (0x16554D9ECA36314C, 0xDB20FE9D672D0FDC, 0xD7E772CEE186176B, 0x7E68B68AEC7BA23B)
    assert reference.philox((0, 0, 0, 0), 0) == block
    assert reference.words(Generator(3).state, 9) == np.random.Philox(3).random_raw(9).tolist()


@pytest.mark.parametrize("position", [0, 3, 2**32 - 5, 2**34 - 6, 2**63 - 7, 2**64 - 14])
def test_the_words_are_philox(path, position):
    generator = at(position)
    expected = reference.words(generator.state, 13)
    assert generator.integers(13, 2**64, dtype="uint64").to_numpy().tolist() == expected


@pytest.mark.parametrize("seed", [0, 2**200 + 1, [1, 2, 3], np.arange(5), np.uint8(9), (), range(3)])
def test_uniform_is_numpys_over_successive_calls(path, seed):
    ours, theirs = Generator(seed), numpy_generator(seed)
    for shape in (1, (3, 7), (), 0, 2, (2, 3, 5), 4, 20_001, 5):
        assert_same_bits(ours.uniform(shape, dtype="float64"), theirs.random(shape))
    assert_same_bits(ours.uniform(50, -2, 0.1), theirs.random(50) * 2.1 - 2)


def test_float32_and_bernoulli_draws_come_from_the_float64_ones(path):
    fractions = numpy_generator(1).random(999)
    truncated = (np.floor(fractions * 2**24) / 2**24).astype("float32")
    assert_same_bits(Generator(1).uniform(999, dtype="float32"), truncated)
    for p in (0, 0.3, fractions[5], np.nextafter(fractions[5], 1), 1):
        assert_same_bits(Generator(1).bernoulli(999, p), (fractions < p).astype(float))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("int64", 5, 6), ("int64", -3, 1000), ("int64", 0, 2**32 - 1), ("int64", -7, 2**32),
        ("int64", 0, 2**60 + 1), ("int64", -(2**63), 2**62), ("uint64", 1, 2**64),
        ("uint64", 2**64 - 3, 2**64),
    ],
)  # fmt: skip
def test_integers_scale_a_fraction_of_128_bits(path, dtype, low, high):
    generator = at(3)
    expected = reference.integers(generator.state, 300, low, high)
    assert generator.integers(300, low, high, dtype=dtype).to_numpy().tolist() == expected


@pytest.mark.parametrize("dtype", ["bool", "int32", "int64", *harness.RARER_DTYPES])
def test_integers_fill_the_whole_range_of_a_dtype(path, dtype):
    low, high = (0, 2) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    expected = np.array(reference.integers(Generator(4).state, 99, low, high), dtype)
    assert_same_bits(Generator(4).integers(99, low, high, dtype=dtype), expected)


@each_float
def test_normals_are_within_four_ulp_of_box_and_muller(path, dtype):
    generator = at(7)
    expected = reference.normals(generator.state, 1000, dtype)
    actual = generator.normal(1000, dtype=dtype).to_numpy()
    harness.assert_within(actual, expected, 4 * harness.ulps(expected, dtype))
    assert_same_bits(at(7).normal(1000, -3, 0.1, dtype=dtype), actual * 0.1 - 3)


@each_float
def test_a_normal_beyond_what_24_bits_can_reach(path, dtype):
    generator = at(312_299_854)  # The largest radius in the first 2**30 draws.
    expected = reference.normals(generator.state, 2, dtype)
    assert math.hypot(*expected) > 6.3
    actual = generator.normal(2, dtype=dtype).to_numpy()
    harness.assert_within(actual, expected, 4 * harness.ulps(expected, dtype))


@pytest.mark.parametrize(("dtype", "reach"), [("float32", 8.07), ("float64", 9.49)])
def test_normals_from_words_too_rare_to_be_drawn(dtype, reach):
    small = [0, *(2**n for n in range(64)), *(3**n for n in range(40))]
    pairs = np.array(list(itertools.product([*small, *(2**64 - 1 - n for n in small)], (0, 2**64 - 1))), "u8")
    expected = np.ravel([reference.normal_couple(*pair, dtype) for pair in pairs.tolist()])
    with mock.patch.object(numpy_variates, "words", return_value=pairs.ravel()), paths.entered(paths.PLAIN):
        plain = Generator(0).normal(pairs.size, dtype=dtype).to_numpy()
    harness.assert_within(plain, expected, 4 * harness.ulps(expected, dtype))
    assert round(float(plain.max()), 2) == reach

    name = _render.type_name(np.dtype(dtype))
    source = f"""void convert(const void* in, const char* out) {{
        for (int n = 0; n < {pairs.size}; ++n)
            (({name}*)out)[n] = pm::Normal<{name}>{{0, 1}}.value(((pm::Couple<1>*)in)[n / 2], n % 2);
    }}"""
    compiled = np.empty_like(plain)
    convert = paths._backend(paths.COMPILED)._toolchain.kernel("ops/distributions.h", "convert", source)
    convert(pairs.tobytes(), np.ctypeslib.as_ctypes(compiled))
    assert_same_bits(compiled, plain)


@pytest.mark.slow
def test_the_coefficients_are_what_the_script_derives(tmp_path, capsys):
    assert derive_normal_coefficients.HEADER.main(["--check"]) == 0
    assert derive_normal_coefficients.HEADER.main(["--check", "--root", str(tmp_path)]) == 1
    assert "out of date" in capsys.readouterr().err


# Layouts, paths and threads

CALLS = {
    "uniform": ("float64", {"low": -1, "high": 2.5}),
    "normal": ("float32", {"mean": 1, "std": 3}),
    "integers": ("int64", {"low": -5, "high": 2**62 + 9}),
    "bernoulli": ("uint8", {"p": 0.3}),
}


def check_target(name, position, host, view):
    """Draws into `view` of a copy of `host` on every path, and checks that nothing else is written."""
    draw, (dtype, options) = getattr(Generator, name), CALLS[name]
    expected = host.astype(dtype)
    with paths.entered(paths.PLAIN):
        flat = draw(at(position), view(host).size, dtype=dtype, **options).to_numpy()
    view(expected)[...] = flat.reshape(view(host).shape)
    for path in paths.every_path():
        with paths.entered(path):
            generator, matrix = at(position), pmat.PMAT(host, dtype=dtype)
            target = view(matrix)
            assert draw(generator, target=target, **options) is target
            assert_same_bits(matrix, expected)
            assert generator.state["position"] == position + flat.size


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("layout", harness.LAYOUTS)
def test_every_layout_from_every_word_of_a_block(name, layout):
    part, order, steps = harness.LAYOUTS[layout]
    for shape, position in itertools.product([harness.SHAPE, (19, 35)], range(4)):
        host = np.full(np.multiply(shape, np.abs(steps)), 7, order=order)
        check_target(name, position, host, lambda x: x[:: steps[0], :: steps[1]][part])


LARGE_VIEWS = [
    ((70_003,), lambda x: x[1:-1]),
    ((1030, 67), lambda x: x.T),
    ((2, 35_001), lambda x: x.T),
    ((35_001, 2), lambda x: x.T),
    ((140, 520), lambda x: x[::-1, 4:-2]),
    ((9, 70, 21), lambda x: x.transpose(0, 2, 1)[:, ::-1]),
    ((9, 70, 21), lambda x: x.T),
    ((5, 4, 6), lambda x: x[1:, :3, 1:5]),
    ((3,), lambda x: x[1, ...]),
]


@pytest.mark.parametrize("name", ["uniform", "normal"])
def test_large_and_many_dimensional_targets(name):
    for position, (shape, view) in enumerate(LARGE_VIEWS):
        check_target(name, position, np.full(shape, 7), view)


@pytest.mark.parametrize("change", [(kernel, "MOST_BLOCKS", 3), (_render, "LARGEST_NARROW_INDEX", 0)])
@pytest.mark.slow
def test_grid_strides_and_wide_indices(change):
    paths.forget_plans()
    try:
        with mock.patch.object(*change):
            for view in (lambda x: x.T, lambda x: x[:, 1:]):
                check_target("uniform", 1, np.full((101, 99), 7), view)
    finally:
        paths.forget_plans()


@each_float
def test_many_normals_have_the_same_bits_on_every_path(dtype):
    results = []
    for path in paths.every_path():
        with paths.entered(path):
            generator = Generator(8)
            results.append(np.concatenate([generator.normal(n, dtype=dtype) for n in (1, 2, 99_999, 3)]))
    with paths.entered(paths.PLAIN):
        whole = Generator(8).normal(100_005, dtype=dtype)
    for result in results:
        assert_same_bits(result, whole)


def test_draws_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib
        generator, x = pmat.random.Generator(1), pmat.empty((601, 599))
        results = [generator.normal(target=target).to_numpy().tobytes() for target in (x, x.T)]
        print(hashlib.sha256(b"".join(results)).hexdigest())
    """
    settings = [{"PMAT_NUM_THREADS": 1}, {"PMAT_NUM_THREADS": 7}, {"PMAT_JIT": 0}]
    assert len({output_of(script, **each) for each in settings}) == 1


def test_threads_that_share_a_generator_get_each_draw_once(path):
    generator = Generator(2, pmat.get_backend())
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(lambda _: generator.uniform(501).to_numpy(), range(200)))
    assert_same_bits(np.sort(parts, axis=None), np.sort(numpy_generator(2).random(200 * 501)))


def test_a_child_can_draw_although_a_thread_was_drawing_at_the_fork():
    script = """
        import os, signal, threading
        from pmat._ops.random import source
        generator, is_drawing, fill = pmat.random.Generator(0), threading.Event(), source.Source.fill
        source.Source.fill = lambda *_: (is_drawing.set(), threading.Event().wait())
        threading.Thread(target=generator.uniform, args=[2], daemon=True).start()
        is_drawing.wait()
        source.Source.fill = fill
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(generator.uniform(3).size)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert output_of(script, PYTHONWARNINGS="ignore::DeprecationWarning") == "3"


@pytest.mark.parametrize("path", [paths.PLAIN, paths.COMPILED], indirect=True)
def test_a_draw_into_a_target_needs_no_memory_of_its_size(path):
    generator, target = Generator(0), pmat.empty((1500, 1000)).T
    generator.normal(target=target)
    tracemalloc.start()
    try:
        generator.normal(target=target)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * target.size / 10


def test_import_leaves_numpys_generators_alone():
    script = "import sys; print('numpy.random' in sys.modules, pmat.random.__all__)"
    assert output_of(script) == "False ['Generator']"


# Distributions

COUNT = 2_000_000


def assert_frequencies(counts, probabilities):
    """Pearson's statistic is within four deviations of its mean. Too good a fit fails too."""
    expected, freedom = np.sum(counts) * np.asarray(probabilities), len(counts) - 1
    assert abs(np.sum((counts - expected) ** 2 / expected) - freedom) < 4 * math.sqrt(2 * freedom)


def normal_bins(values):
    edges = np.array([-np.inf, *np.linspace(-4.5, 4.5, 91), np.inf])
    return np.histogram(values, edges)[0], np.diff([math.erfc(-x / math.sqrt(2)) / 2 for x in edges])


def test_the_check_of_frequencies_can_fail():
    values = numpy_generator(0).standard_normal(COUNT)
    assert_frequencies(*normal_bins(values))
    for flawed in (values * 1.01, values + 0.01, np.clip(values, -3.95, 3.95)):
        with pytest.raises(AssertionError):
            assert_frequencies(*normal_bins(flawed))


@each_float
@pytest.mark.usefixtures("compiled")
def test_normals_are_normal_and_neighbours_independent(dtype):
    values = Generator(11).normal(COUNT, dtype=dtype).to_numpy().astype(float)
    assert_frequencies(*normal_bins(values))
    # Turned by 30 degrees, independent normals are normal again.
    assert_frequencies(*normal_bins(values[::2] / 2 + values[1::2] * math.sqrt(0.75)))
    for lag, power in itertools.product((1, 2, 4), (1, 2)):
        assert abs(np.corrcoef(values[lag:] ** power, values[:-lag] ** power)[0, 1]) < 4 / math.sqrt(COUNT)


@pytest.mark.usefixtures("compiled")
def test_a_normal_is_independent_of_the_uniform_before_it():
    generator = Generator(12)
    pairs = np.array([(generator.uniform(1).item(), generator.normal(1).item() ** 2) for _ in range(1000)])
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 4 / math.sqrt(1000)


@pytest.mark.usefixtures("compiled")
def test_the_other_distributions_have_their_frequencies():
    generator, even = Generator(13), np.full(99, 1 / 99)
    floats = generator.uniform(COUNT, -3, 8, dtype="float32").to_numpy()
    assert_frequencies(np.histogram(floats, 99, (-3, 8))[0], even)
    assert_frequencies(np.bincount(generator.integers(COUNT, -9, 90).to_numpy() + 9), even)
    # Scaling one word would make every third value of this range twice as likely.
    wide = generator.integers(COUNT, 3 * 2**62, dtype="uint64").to_numpy()
    assert_frequencies(np.bincount((wide % 99).astype(int)), even)
    assert_frequencies(np.bincount(generator.bernoulli(COUNT, 0.01, dtype="uint8").to_numpy()), [0.99, 0.01])


@pytest.mark.parametrize(("dtype", "stored"), [("f4", "f4"), ("f8", "f8"), ("f8", "f4")])
def test_uniform_never_returns_high(path, dtype, stored):
    for low in (1.0, -1.0, 0.0):
        middle = np.nextafter(low, 9, dtype=stored)
        high = np.nextafter(middle, 9, dtype=stored)  # Uncapped, a quarter of the draws would round to it.
        values = Generator(0).uniform(None, low, high, dtype=dtype, target=pmat.empty(200, stored))
        assert set(values.to_numpy()) == {low, middle}


# Arguments


def test_defaults(monkeypatch):
    generator = Generator(0)
    monkeypatch.setitem(vars(pmat.config), "floatX", "float32")
    results = [generator.uniform(2), generator.normal(2), generator.bernoulli(2), generator.integers(2, 5)]
    assert [each.dtype.name for each in results] == ["float32"] * 3 + ["int64"]
    expected = Generator(1).integers(20, 0, 5).to_numpy()
    assert_same_bits(Generator(1).integers(20, 5), expected)
    assert_same_bits(Generator(1).integers(20, high=5), expected)
    assert_same_bits(generator.normal(2, np.array(4), 0), np.full(2, 4, "float32"))
    assert Generator().state != Generator(None).state


def test_a_target_of_another_dtype_gets_the_draws_cast(path):
    cast = Generator(0).normal(9, dtype="float32", target=pmat.empty(9, "float64"))
    assert_same_bits(cast, Generator(0).normal(9, dtype="float32").to_numpy().astype("float64"))
    cast = Generator(0).integers(9, -5, 5, target=pmat.empty(9, "float32"))
    assert_same_bits(cast, Generator(0).integers(9, -5, 5).to_numpy().astype("float32"))
    mask = Generator(0).bernoulli(9, dtype="bool")
    assert_same_bits(mask, numpy_generator(0).random(9) < 0.5)


@pytest.mark.usefixtures("cuda")
def test_which_backend_draws():
    on_host = pmat.empty(3, typ="numpy")
    assert (Generator(0).uniform(3).typ, Generator(0, "numpy").uniform(3).typ) == ("cuda", "numpy")
    assert Generator(0).uniform(target=on_host) is on_host
    with pytest.raises(ValueError, match=r"^uniform: .* different backends, cuda and numpy"):
        Generator(0, "cuda").uniform(target=on_host)
    with pytest.raises(pmat.BackendError, match=r"^Generator: unknown backend 'tpu'"):
        Generator(0, "tpu")


BAD_CALLS = [
    ("uniform", {}, TypeError, "a shape or a target"),
    ("uniform", {"shape": -1}, ValueError, "negative dimension"),
    ("uniform", {"shape": 2.0}, TypeError, "must be an integer"),
    ("uniform", {"shape": (2**40, 2**40)}, MemoryError, "out of memory"),
    ("uniform", {"shape": 4, "target": "float64"}, ValueError, "the target has (3,)"),
    ("uniform", {"target": np.zeros(3)}, TypeError, "only into a PMAT"),
    ("uniform", {"target": "int32"}, TypeError, "cannot write float64 values"),
    ("uniform", {"shape": 3, "dtype": "int32"}, TypeError, "float32 or float64"),
    ("uniform", {"shape": 3, "dtype": "float16"}, TypeError, "not supported"),
    ("uniform", {"target": "float64", "low": 1}, ValueError, "low must be below high"),
    ("uniform", {"target": "float32", "low": 1 - 1e-9}, ValueError, "below high in float32"),
    ("uniform", {"target": "float32", "high": 1e39}, ValueError, "finite in float32"),
    ("uniform", {"target": "float32", "low": -3e38, "high": 3e38}, ValueError, "too wide"),
    ("uniform", {"shape": 3, "high": 10**400}, ValueError, "finite"),
    ("uniform", {"shape": 3, "high": "1"}, TypeError, "high must be a number"),
    ("normal", {"target": "float64", "std": -1}, ValueError, "must not be negative"),
    ("normal", {"shape": 3, "mean": math.nan}, ValueError, "mean must be finite"),
    ("normal", {"shape": 3, "mean": np.zeros(2)}, ValueError, "shape (2,) do not broadcast to shape (3,)"),
    ("normal", {"shape": 3, "dtype": bool}, TypeError, "float32 or float64"),
    ("integers", {"shape": 3}, TypeError, "give a bound"),
    ("integers", {"shape": 3, "low": 0}, ValueError, "low must be below high"),
    ("integers", {"shape": 3, "low": 0.5, "high": 2}, TypeError, "low must be an integer"),
    ("integers", {"shape": 3, "low": 2, "dtype": float}, TypeError, "an integer or bool"),
    ("integers", {"shape": 3, "low": 2**63 + 1}, ValueError, "does not fit in int64"),
    ("integers", {"target": "uint8", "low": -1, "high": 1}, ValueError, "does not fit in uint8"),
    ("integers", {"target": "int8", "low": 129, "dtype": "int64"}, ValueError, "does not fit in int8"),
    ("integers", {"target": "bool", "low": 3}, ValueError, "does not fit in bool"),
    ("bernoulli", {"target": "float64", "p": 1.5}, ValueError, "from 0 to 1"),
    ("bernoulli", {"shape": 3, "p": None}, TypeError, "p must be a number"),
    ("bernoulli", {"target": "bool", "dtype": float}, TypeError, "cannot write float64 values"),
]


def test_a_bad_call_names_itself_and_changes_nothing(path):
    generator = at(5)
    for name, options, error, text in BAD_CALLS:
        target = options.get("target")
        target = pmat.PMAT(np.ones(3, target)) if isinstance(target, str) else target
        with pytest.raises(error, match=f"^{name}: ") as caught:
            getattr(generator, name)(**{**options, "target": target})
        assert text in str(caught.value)
        assert generator.state == at(5).state
        if isinstance(target, pmat.PMAT):
            assert (target.to_numpy() == 1).all()


def test_a_read_only_target_and_the_end_of_the_stream():
    generator = at(2**64 - 3)
    with pytest.raises(ValueError, match=r"^normal: the target is read-only"):
        generator.normal(target=pmat.PMAT(np.broadcast_to(0.0, 2), copy=False))
    with pytest.raises(ValueError, match=r"^normal: .* draws left"):
        generator.normal(3)
    generator.normal(2)
    assert pickle.loads(pickle.dumps(generator)).state["position"] == 2**64 - 1


@pytest.mark.parametrize(
    ("seed", "error"), [(-1, ValueError), ([1, -2], ValueError), (1.5, TypeError), ("cuda", TypeError)]
)
def test_bad_seeds(seed, error):
    with pytest.raises(error, match=r"^Generator: seed must be"):
        Generator(seed)


# State


def test_the_state_moves_between_backends_through_json():
    saved, parts = json.dumps(Generator(6).state), []
    for path in paths.every_path():
        with paths.entered(path):
            generator = Generator(None, pmat.get_backend())
            generator.state = json.loads(saved)
            parts.append(generator.uniform(7).to_numpy())
            saved = json.dumps(generator.state)
    assert_same_bits(np.concatenate(parts), numpy_generator(6).random(7 * len(parts)))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_goes_on_alone_on_the_same_backend(path, duplicate):
    generator = Generator(1, pmat.get_backend())
    generator.uniform(3)
    twin, expected = duplicate(generator), generator.uniform(5)
    with pmat.use_backend("numpy"):
        actual = twin.uniform(5)
    assert actual.typ == expected.typ
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("name", ["generator_state_v1.json", "generator_v1.pickle"])
def test_saved_samples_restore(path, name):
    """Users hold such files. If this fails, add a format version; do not rewrite the samples."""
    data = (ROOT / "tests" / "samples" / name).read_bytes()
    generator = Generator() if name.endswith(".json") else pickle.loads(data)
    if name.endswith(".json"):
        generator.state = json.loads(data)
    assert generator.state == at(7, seed=2024).state
    for result, expected in [
        (generator.uniform(2), [0.780497180721072, 0.03629782896716005]),
        (generator.uniform(2, dtype="float32"), [0.22929131984710693, 0.7889077663421631]),
        (generator.normal(3), [-0.24046795398660595, -0.4862921057257547, 0.08732207218942219]),
        (generator.normal(2, dtype="float32"), [-0.004775635432451963, 1.6538974046707153]),
        (generator.integers(3, -50, 50), [9, -36, 11]),
        (generator.integers(2, 3 * 2**62, dtype="uint64"), [7465059847244099394, 48228679747223849]),
        (generator.bernoulli(6), [0, 1, 1, 0, 0, 0]),
    ]:
        assert result.to_numpy().tolist() == expected


def test_a_bad_state_is_refused_whole():
    generator, good = at(5), Generator(1).state
    for state, error, text in [
        (json.dumps(good), TypeError, "must be a dict"),
        ({}, ValueError, "the fields must be"),
        (np.random.Philox(0).state, ValueError, "the fields must be"),
        ({**good, "extra": 1}, ValueError, "the fields must be"),
        ({"version": 2}, ValueError, "not 2; upgrade pmat"),
        ({**good, "version": "1"}, TypeError, "version must be an integer"),
        ({**good, "algorithm": "pcg64"}, ValueError, "algorithm must be"),
        ({**good, "key": 12}, ValueError, "32 hexadecimal digits"),
        ({**good, "key": "f" * 31}, ValueError, "32 hexadecimal digits"),
        ({**good, "position": 1.0}, TypeError, "position must be an integer"),
        ({**good, "position": -1}, ValueError, "position must be from"),
        ({**good, "position": 2**64}, ValueError, "position must be from"),
    ]:
        with pytest.raises(error, match=rf"^Generator\.state: .*{text}"):
            generator.state = state
        assert generator.state == at(5).state
