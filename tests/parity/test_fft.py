"""Fourier transforms, against NumPy's and against the definition."""

import itertools
import pickle
import re
import threading
from functools import partial

import numpy as np
import pytest

import pmat
from pmat import PMAT, Context
from pmat.backends._cuda import cufft
from pmat.backends._cuda.libraries import CUFFT
from pmat.backends._numpy import fourier
from tests import paths
from tests.parity.harness import assert_same_bits
from tests.parity.like_numpy import agrees
from tests.processes import output_of
from tests.unit.test_memory_stats import change

ALONG_ONE = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
ALONG_SEVERAL = ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"]


def values(*shape, dtype="complex128"):
    parts = np.random.default_rng(len(shape)).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else 9 * parts[0]).astype(dtype)


def signal(name, *shape, single=False):
    """Values that the function takes. A spectrum is not Hermitian, and the surplus must be ignored."""
    code = "d" if name.startswith(("rfft", "ihfft")) else "D"
    return values(*shape, dtype={"d": "f", "D": "F"}[code] if single else code)


def like_numpy(name, x, *arguments, **keywords):
    agrees(
        lambda x: getattr(np.fft, name)(x, *arguments, **keywords),
        x,
        tolerance=2e-6 if x.dtype.char in "fF" else 1e-14,
        same_bits=False,
        into=lambda x, target: getattr(pmat.fft, name)(x, *arguments, **keywords, target=target),
    )


def assert_close(ours, theirs):
    scale = 100 * np.finfo(theirs.dtype).eps * np.abs(theirs).max()
    np.testing.assert_allclose(ours.to_numpy(), theirs, 0, scale, strict=True)


def test_the_definition(path):
    x, k = values(14), np.arange(14)
    assert_close(pmat.fft.fft(x), np.exp(-2j * np.pi * (np.outer(k, k) % 14) / 14) @ x)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALONG_ONE)
def test_along_one_axis(name):
    like_numpy(name, signal(name, 3, 7))
    like_numpy(name, signal(name, 3, 7, single=True), norm="ortho")
    for n, norm in [(1, None), (2, "forward"), (5, "backward"), (16, "ortho"), (17, "forward")]:
        like_numpy(name, signal(name, 3, 7), n, -1, norm)
    like_numpy(name, signal(name, 7, 3), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ALONG_SEVERAL)
def test_along_several_axes(name):
    x = signal(name, 3, 4, 5)
    like_numpy(name, x)
    like_numpy(name, signal(name, 4, 5, single=True), norm="forward")
    for s, axes in [((6, 7), (2, 1)), ((-1, 1), (1, 2)), ((1, -1), (1, 2)), ((6, 3), (1, 1))]:
        like_numpy(name, x, s, axes, "ortho")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fftn", "rfftn", "irfftn"])
def test_more_axes_than_one_plan_takes(name):
    like_numpy(name, signal(name, 2, 3, 2, 3, 4))


def test_lengths_without_axes_are_of_the_last_axes(path):
    x = values(3, 4, 5)
    assert_close(pmat.fft.fftn(x, (2, 8)), np.fft.fftn(x, (2, 8), (1, 2)))
    assert_close(pmat.fft.irfftn(x, [None, None]), np.fft.irfft2(x))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
def test_real_and_integer_input_has_numpys_precision(dtype):
    for name in ("fft", "rfft", "hfft"):
        like_numpy(name, values(6, dtype=dtype))


VIEWS = {
    "whole": lambda x: x[:4, :5, :6].copy(),
    "transposed": lambda x: x[:6, :5, :4].copy().T,
    "corner": lambda x: x[:4, :5, :6],
    "spaced and unaligned": lambda x: x[:4, :5, 1:13:2],
    "reversed": lambda x: x[:4, :5, :6].copy()[::-1, :, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[0, :5, :6], (4, 5, 6)),
}


def targets_like(expected):
    def spaced(step):
        whole = pmat.zeros((*expected.shape[:-1], 2 * expected.shape[-1] + 1), expected.dtype)
        return whole, whole[..., 1::2][::step]

    whole = pmat.zeros(expected.shape, expected.dtype, order="F")
    return [(whole, whole), spaced(1), spaced(-1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("path", [paths.PLAIN, paths.UNPOOLED], indirect=True)
def test_every_layout_and_destination(name, path):
    host = signal(name, 6, 5, 13)
    x = PMAT(host)
    for view, axes in itertools.product(VIEWS.values(), [(0,), (1,), (2,), (0, 1), (2, 0), (0, 1, 2)]):
        expected = getattr(np.fft, name)(view(host), axes=axes)
        assert_close(getattr(np.fft, name)(view(x), axes=axes), expected)
        for whole, target in targets_like(expected):
            assert getattr(np.fft, name)(view(x), axes=axes, out=target) is target
            assert_close(target, expected)
            assert np.count_nonzero(whole.to_numpy()) == np.count_nonzero(target.to_numpy())
    np.testing.assert_array_equal(x.to_numpy(), host)


def test_real_data_need_not_be_aligned_as_complex_numbers_are(path):
    host = values(9, dtype="float64")
    x = PMAT(host)
    for start in (0, 1):
        spectrum = pmat.fft.rfft(x[start : start + 8])
        assert_close(spectrum, np.fft.rfft(host[start : start + 8]))
        assert_close(
            pmat.fft.irfft(spectrum, target=pmat.empty(9)[start : start + 8]), host[start : start + 8]
        )


def test_a_target_may_overlap_the_source(path):
    host = values(6, 6)
    for source, s in [
        (np.s_[:], None),
        (np.s_[:4, :3], (6, 6)),
        (np.s_[1:, 2:], (6, 6)),
        (np.s_[::-1], None),
    ]:
        x = PMAT(host)
        assert_close(pmat.fft.ifft2(x[source], s, target=x), np.fft.ifft2(host[source], s))
    x = PMAT(host)
    assert_close(pmat.fft.irfft(x, 6, target=x.real), np.fft.irfft(host, 6))


def test_a_target_of_another_dtype_gets_the_result_cast(path):
    x = values(6)
    assert_close(pmat.fft.fft(x, target=pmat.empty(6, "complex64")), np.fft.fft(x).astype("complex64"))
    assert_close(pmat.fft.irfft(x, target=pmat.empty(10, "complex128")), np.fft.irfft(x) + 0j)


def test_a_transform_into_a_target_makes_no_matrix(path):
    x, real = PMAT(values(4, 6)), pmat.empty((4, 10))
    assert change(lambda: pmat.fft.ifft2(x, target=x)) == {}
    assert change(lambda: pmat.fft.irfft(x, target=real)) == {}
    assert change(lambda: pmat.fft.rfft2(real, target=x)) == {}
    assert change(lambda: pmat.fft.irfft2(x, target=real)) == {"allocations": 1}


def test_nothing_to_sum(path):
    assert pmat.fft.rfft(pmat.ones((0, 6))).shape == (0, 4)
    assert pmat.fft.fft(pmat.ones((2, 0)), 3).tolist() == [[0j] * 3] * 2
    assert pmat.fft.irfft(pmat.ones(0), 4).tolist() == [0.0] * 4
    x = PMAT(2 + 1j)
    assert pmat.fft.fftn(x).tolist() == 2 + 1j
    assert not np.shares_memory(pmat.fft.fftn(x), x)


def test_nan_stays_in_its_line_and_raises_no_warning():
    x = values(3, 8)
    x[1, 2], x[2, 0] = np.nan, complex(1, np.nan)
    for path in (*paths.every_path(), paths.CHECKED):
        with paths.entered(path):
            assert np.isnan(pmat.fft.irfft(x).to_numpy()).any(1).tolist() == [False, True, False]


def test_arguments_in_other_forms(path):
    x = values(4, 6)
    assert_close(pmat.fft.fft(x.tolist(), PMAT(8), np.int8(0), "Ortho"), np.fft.fft(x, 8, 0, "ortho"))
    assert_close(np.fft.fftn(a=PMAT(x), s=PMAT([3, 3]), axes=range(2)), np.fft.fft2(x, (3, 3)))
    assert_close(pmat.fft.fftn(x.astype(">c16"), 5, 0), np.fft.fft(x, 5, 0))
    assert pickle.loads(pickle.dumps(pmat.fft.rfft2)) is pmat.fft.rfft2


def test_transforms_fuse_with_other_ops():
    def smoothed(x, k):
        x[...] = np.fft.irfft(np.fft.rfft(x) / (1 + k * k), len(x))
        return x * 2

    agrees(smoothed, values(9, dtype="float64"), np.arange(5.0), tolerance=1e-14, same_bits=False)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "text"),
    [
        (
            "fft",
            {"n": 0},
            ValueError,
            "at least one point, but its length along axis 1 of shape (2, 1) would be 0",
        ),
        ("irfft", {}, ValueError, "would be 0"),
        ("fft", {"n": 2.0}, TypeError, "n must be an integer"),
        ("ifft", {"axis": 2}, np.exceptions.AxisError, "axis 2 is out of range"),
        ("fft2", {"norm": "unitary"}, ValueError, "got 'unitary'"),
        ("fft2", {"s": (2,)}, ValueError, "one length for each"),
        ("fftn", {"s": (2, 2, 2)}, ValueError, "axis -3 is out of range"),
        ("fftn", {"s": (2, -2)}, ValueError, "would be -2"),
        ("irfftn", {"axes": ()}, ValueError, "needs an axis"),
        ("rfft", {}, TypeError, "needs real numbers, but got complex128"),
        ("fft", {"n": 3}, ValueError, "the result has shape (2, 3)"),
        ("ifft", {"n": 2**61, "target": None}, MemoryError, "out of memory"),
        ("fft", {"target": np.ones((2, 1), complex)}, TypeError, "only into a PMAT"),
        ("fftshift", {"axes": 2}, ValueError, "axis 2 is out of range"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(name, arguments, error, text, path):
    x = PMAT([[1j], [2]])
    with pytest.raises(error, match=f"^{name}: .*{re.escape(text)}"):
        getattr(pmat.fft, name)(x, **{"target": x, **arguments})
    assert x.tolist() == [[1j], [2]]


@pytest.mark.parametrize("name", ["fft", "ihfft", "ifftshift"])
def test_a_real_target_cannot_take_complex_results(name, path):
    with pytest.raises(TypeError, match=f"^{name}: cannot write complex128"):
        getattr(pmat.fft, name)([1, 2] if name != "ifftshift" else [1j, 2], target=pmat.empty(2))


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
def test_shifts(name):
    for axes in (None, 1, (-1, 0), (1, 1), ()):
        shift = partial(getattr(np.fft, name), axes=axes)
        agrees(shift, values(4, 5, dtype="float64"), into=partial(getattr(pmat.fft, name), axes=axes))
    assert getattr(pmat.fft, name)(PMAT(3)).item() == 3


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name, path):
    ours, theirs = getattr(pmat.fft, name), getattr(np.fft, name)
    for n, d in [(1, 0.3), (6, 0.3), (7, -0.3)]:
        assert_same_bits(ours(n, d).to_numpy(), theirs(n, d))
    assert pmat.fuse(lambda x: x + ours(2))(pmat.ones(2)).tolist() == (1 + theirs(2)).tolist()
    np.testing.assert_array_equal(
        ours(7, dtype="float32").to_numpy(), theirs(7).astype("float32"), strict=True
    )
    typ = pmat.get_backend()
    assert [ours(4).typ, ours(4, device="cpu").typ] == [typ, "numpy"]
    with pmat.use_backend("numpy"):
        assert ours(4, device=typ).typ == typ
    for bad in ({"n": 0}, {"d": 0}, {"n": 2.5}, {"d": 1j}, {"dtype": "int64"}):
        with pytest.raises((ValueError, TypeError), match=f"^{name}: .*{next(iter(bad))}"):
            ours(**{"n": 4, **bad})


@pytest.mark.slow
def test_threads_and_blocks_change_no_bit(monkeypatch):
    x, used = values(300, 700, dtype="float32"), set()
    expected, in_one_thread = np.fft.rfft2(x, (512, 1024)), np.fft.fft

    def noted(*arguments, **keywords):
        if threading.current_thread() not in used:
            used.add(threading.current_thread())
            both_came.wait(30)
        return in_one_thread(*arguments, **keywords)

    with paths.entered(paths.PLAIN):
        both_came = threading.Barrier(2)
        monkeypatch.setenv("PMAT_NUM_THREADS", "2")
        monkeypatch.setattr(np.fft, "fft", noted)
        np.testing.assert_array_equal(pmat.fft.rfft2(x, (512, 1024)).to_numpy(), expected, strict=True)
    assert len(used) == 2


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_numpys_loops_on_the_pool_give_its_bits(name):
    whole = signal(name, 3, 46, 131)
    with paths.entered(paths.COMPILED):
        for index, axes in itertools.product([np.s_[...], np.s_[::-1, ::2, :-1]], [(0,), (1,), (2,), (1, 2)]):
            for norm in ("backward", "ortho", "forward"):
                ours = getattr(pmat.fft, name)(PMAT(whole)[index], axes=axes, norm=norm)
                assert_same_bits(ours.to_numpy(), getattr(np.fft, name)(whole[index], axes=axes, norm=norm))


def test_a_failure_in_any_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        fourier._share([int] * 50 + [lambda: 1 / 0], 3)


def test_a_check_admits_cuffts_rounding_but_not_a_wrong_direction(cuda):
    script = """
        from pmat.backends._cuda import cufft
        x = PMAT(np.random.default_rng(0).normal(size=(3, 202)).astype("float32"))
        pmat.fft.irfft2(pmat.fft.rfft2(x))
        cufft._FORWARD = cufft._INVERSE
        try:
            pmat.fft.fft(x)
        except pmat.errors.ParityError as error:
            print(error)
    """
    assert output_of(script, PMAT_BACKEND="cuda", PMAT_CHECK=1).startswith("fft: the cuda backend disagrees")


@pytest.fixture
def calls(cuda, monkeypatch):
    """The names of the functions of cuFFT that are called, from an empty cache of plans."""
    device, names, call = paths._backend(paths.CUDA).device, [], CUFFT.call
    device.call(cufft.Plans(device)._keep, 0)
    monkeypatch.setattr(CUFFT, "call", lambda name, *rest: names.append(name) or call(name, *rest))
    return names


def test_a_batch_is_one_call_and_both_directions_share_a_plan(calls):
    x = values(7, 6, 5)
    assert_close(pmat.fft.ifft(pmat.fft.fft(x, axis=1), axis=1), x)
    assert (calls.count("create"), calls.count("exec_z2z")) == (1, 2)


def test_the_plans_used_least_lately_are_destroyed(calls, monkeypatch):
    monkeypatch.setattr(cufft, "MOST_PLANS", 2)
    lengths, x = [3, 5, 3, 6, 3, 5], values(6)
    matrix = PMAT(x)
    for n, result in [(n, pmat.fft.fft(matrix, n)) for n in lengths]:
        assert_close(result, np.fft.fft(x, n))
    assert (calls.count("create"), calls.count("destroy")) == (4, 2)


def test_a_plan_that_finds_no_memory_displaces_the_others(calls, monkeypatch):
    x, call, failures = PMAT(values(6)), CUFFT.call, [MemoryError()]
    pmat.fft.fft(x, 3)

    def fail_once(name, *rest):
        if name == "make_plan_many64" and failures:
            raise failures.pop()
        return call(name, *rest)

    monkeypatch.setattr(CUFFT, "call", fail_once)
    assert_close(pmat.fft.fft(x), np.fft.fft(values(6)))
    assert (calls.count("create"), calls.count("destroy")) == (3, 2)


def test_contexts_share_a_plan_and_wait_for_each_other(cuda):
    host, contexts = values(12, 10, dtype="float64"), [Context() for _ in range(3)]
    x, spectra = PMAT(host), []
    for context in contexts:
        with context:
            spectra.append(pmat.fft.rfft2(x))
    x.fill(0)
    for context, spectrum in zip(contexts[::-1], spectra, strict=True):
        with context:
            assert_close(pmat.fft.irfft2(spectrum), host)


def test_each_device_has_its_own_plans(stand_in):
    script = """
        for typ in ("cuda:0", "cuda:1", "cuda:0"):
            print(pmat.fft.fft(pmat.ones(3, "complex128", typ))[0].item())
    """
    assert output_of(script, **stand_in).split() == ["(3+0j)"] * 3
