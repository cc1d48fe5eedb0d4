"""The forms that elementwise kernels take on the CPU alone, which must have the bits of the general ones."""

import numpy as np
import pytest

import pmat
from pmat import PMAT
from pmat._ir import headers
from pmat._ops import catalogue  # noqa: F401 (fills the table of records)
from pmat._ops.elementwise.records import RECORDS
from pmat._runtime.gate import apply
from pmat.backends._numpy import kernels
from tests import paths
from tests.parity import harness
from tests.parity.harness import assert_same_bits

BLOCK = headers.integer("cpu/usual.h", "usual_block")


@pytest.fixture(autouse=True)
def compiled():
    with paths.entered(paths.COMPILED):
        yield


def of_every_size(dtype, seed, count=1500):
    rng = harness.generator(dtype, seed)
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, count, dtype)
        return values >> rng.integers(limits.bits, size=count).astype(dtype)
    info = np.finfo(dtype)
    wide, near = rng.integers(info.minexp - info.nmant, info.maxexp, count), rng.integers(-9, 9, count)
    return np.ldexp(rng.uniform(-0.5, 1, count), rng.permuted([wide, near], axis=0)[0]).astype(dtype)


def block_by_block(function, *operands):
    """Each element fills a block, so it alone decides which form it gets."""
    return function(*(PMAT(np.repeat(each, BLOCK)) for each in operands)).to_numpy()[::BLOCK]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record.usual])
def test_a_float_has_the_same_result_among_usual_neighbours_as_beside_nan(name, dtype):
    def function(*matrices):
        return apply(RECORDS[name], matrices)

    edges = np.meshgrid(*[harness.edge_values(dtype)] * (1 + ("{1}" in RECORDS[name].code)))
    operands = [np.append(each, of_every_size(dtype, seed)) for seed, each in enumerate(edges)]
    beside_nan = function(*(PMAT(np.insert(each, range(each.size), np.nan)) for each in operands))
    assert_same_bits(block_by_block(function, *operands), beside_nan.to_numpy()[1::2])


@pytest.mark.parametrize("dtype", ["int16", "int32", "int64", "uint64"])
def test_integers_divide_exactly_on_both_sides_of_a_multiple(dtype):
    a, b = (of_every_size(dtype, seed) for seed in (0, 1))
    with np.errstate(all="ignore"):
        for dividend in (a, a - a % b, a - a % b - 1):
            assert_same_bits(block_by_block(pmat.floor_divide, dividend, b), dividend // b)
            assert_same_bits(block_by_block(pmat.remainder, dividend, b), dividend % b)


def test_integers_divide_by_a_number_and_round_exactly_where_floats_run_out():
    x = of_every_size("int64", 0)
    x = np.concatenate([x // 10 * 10 + rest for rest in (-1, 0, 5)])
    for number in (1, 10, 2**48 - 1):
        assert_same_bits(block_by_block(lambda x: x // number, x), x // number)  # noqa: B023
    assert_same_bits(block_by_block(lambda x: x % 10, x.astype("int32")), x.astype("int32") % 10)
    assert block_by_block(lambda x: x.round(-1), x).tolist() == [round(each, -1) for each in x.tolist()]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_byte_is_divided_by_every_number(dtype):
    values = np.arange(256).astype(dtype)
    with np.errstate(all="ignore"):
        assert_same_bits(
            np.stack([(PMAT(values) // n).to_numpy() for n in values]), values // values[:, None]
        )


def test_large_integers_round_once_on_their_way_to_floats():
    halves = np.array([2**53 + 1, 2**53 + 3, 2**62 + 512, 2**62 + 513, 2**32 - 1])
    values = np.concatenate([of_every_size("int64", 0), harness.edge_values("int64"), halves, -halves])
    assert_same_bits(PMAT(values).astype("float64"), values.astype("float64"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_flag_lands_in_its_place(dtype):
    for row in np.eye(101, dtype=dtype):
        buffer = pmat.zeros(104, bool)
        PMAT(row).greater(0.5, target=buffer[1:-2])
        assert_same_bits(buffer.to_numpy().view("uint8"), np.pad(row, (1, 2)).astype("uint8"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_costly_chain_has_the_bits_of_its_steps_when_vectors_take_turns(dtype, monkeypatch):
    monkeypatch.setattr(kernels, "_FEWEST_ABREAST", 0)
    x, y = (PMAT(of_every_size(dtype, seed, 1531)) for seed in (0, 1))
    expected = x.exp() - y
    pmat.fuse(lambda x, y: x.exp() - y)(x, y, target=x)
    assert_same_bits(x, expected.to_numpy())


def test_costly_work_is_shared_out_sooner_and_bytes_later(monkeypatch):
    sizes, launcher = [], kernels.launcher
    monkeypatch.setattr(kernels, "launcher", lambda *given: sizes.append(given[2]) or launcher(*given))
    x, mask = PMAT(np.ones(808), copy=False), PMAT(np.ones(808, bool), copy=False)
    paths.forget_plans()
    mask & mask, x + x, x**2, x**x
    assert sizes == [101, 808, 808, 16 * 808]


@pytest.mark.parametrize("bitorder", ["big", "little"])
def test_flags_are_packed_by_vectors_and_in_the_rest_of_a_row(bitorder):
    flags = harness.generator().random((3, 8 * 23 + 5)) < 0.5
    assert_same_bits(np.packbits(PMAT(flags), 1, bitorder), np.packbits(flags, 1, bitorder))
