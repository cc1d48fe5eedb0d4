"""Making a PMAT from all kinds of data, and getting data back."""

import copy
import gc

import numpy as np
import pandas as pd
import pytest

import pmat
from pmat import PMAT
from tests.parity.harness import assert_same_bits

VALUES = np.arange(6.0).reshape(2, 3)


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def field(values):
    records = np.zeros(values.shape, [("tag", "u1"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


def as_matrix_class(values):
    return values.view(np.matrix)


UNUSUAL_FORMS = {
    "list": lambda v: v.tolist(),
    "tuple of arrays": tuple,
    "list of PMATs": lambda v: [PMAT(row) for row in v],
    "Fortran": np.asfortranarray,
    "reversed": lambda v: v[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda v: v.astype(">f8"),
    "read-only": lambda v: np.broadcast_to(v, v.shape),
    "unaligned": unaligned,
    "record field": field,
    "np.matrix": as_matrix_class,
    "DataFrame": pd.DataFrame,
    "unmasked": np.ma.masked_array,
    "memoryview": memoryview,
}


@pytest.mark.parametrize("form", UNUSUAL_FORMS.values(), ids=UNUSUAL_FORMS)
def test_ordinary_data_in_an_unusual_form(path, form):
    x = PMAT(form(VALUES))
    assert_same_bits(x.add(form(VALUES), inplace=True), 2 * VALUES)
    assert_same_bits(x.overwrite(form(VALUES)), VALUES)
    assert_same_bits(pmat.asarray(form(VALUES)), VALUES)


def test_a_memory_map(path, tmp_path):
    np.save(tmp_path / "values.npy", VALUES)
    assert_same_bits(PMAT(np.load(tmp_path / "values.npy", mmap_mode="r")), VALUES)


def test_dtypes_are_kept_or_converted_on_request(path):
    assert [PMAT(v).dtype for v in (True, 1, 1.0, np.float32(1), np.longlong(1))] == [
        "?",
        "i8",
        "f8",
        "f4",
        "i8",
    ]
    assert_same_bits(PMAT([1.9, -1e30, np.nan], dtype="int8"), np.int8([1, -128, 0]))
    assert_same_bits(PMAT([2**64 - 1, 1], dtype="uint64"), np.uint64([2**64 - 1, 1]))
    assert_same_bits(PMAT(np.float16([1.5]), dtype=" Float32 "), np.float32([1.5]))
    assert_same_bits(PMAT(pd.DataFrame({"a": [True], "b": [2.5]}), dtype=float), np.array([[1, 2.5]]))


@pytest.mark.parametrize(
    ("data", "options", "kind", "text"),
    [
        (np.ma.masked_array([1, 2], [0, 1]), {}, ValueError, "the masked array has 1 masked cells.*filled"),
        ([np.ma.masked_array([1, 2], [0, 1])], {}, ValueError, "the masked array"),
        (np.float16([1]), {}, TypeError, r"dtype float16 is not supported.*astype\('float32'\)"),
        ([1j], {"dtype": float}, TypeError, "cannot convert complex numbers to float64"),
        (["a"], {}, TypeError, "dtype <U1 is not supported"),
        ([object()], {"dtype": float}, TypeError, "cannot convert the data to float64"),
        ([[1], [1, 2]], {}, ValueError, "the data is not a rectangular array"),
        ([300], {"dtype": "uint8"}, ValueError, "a value does not fit in uint8"),
        ([1], {"name": 3}, TypeError, "name must be a string"),
        ([1], {"copy": False}, ValueError, "copy=False cannot share the memory of a list"),
        (VALUES.astype(">f8"), {"copy": False}, ValueError, "copy=False cannot share this >f8 array"),
        (VALUES, {"copy": False, "dtype": "float32"}, ValueError, "copy=False cannot turn float64"),
    ],
)
def test_bad_data_is_refused_by_name(path, data, options, kind, text):
    with pytest.raises(kind, match=f"^PMAT: {text}"):
        PMAT(data, **options)


def test_it_copies_by_default_and_shares_on_request(path):
    source = VALUES.copy()
    x = PMAT(source)
    copies = [PMAT(x), x.copy(), x.astype("float64"), copy.copy(x), copy.deepcopy(x), x.to_numpy()]
    shares = [PMAT(x, copy=False), pmat.asarray(x), x.astype("float64", copy=False), x.T.T, x.reshape(2, 3)]
    x.fill(9)
    assert_same_bits(source, VALUES)
    assert [np.asarray(each)[0, 0] for each in copies + shares] == [0] * 6 + [9] * 5
    assert pmat.asarray(x) is x


def test_sharing_host_memory():
    source = VALUES.copy()
    x = PMAT(source[::-1, 1:], "numpy", copy=False)
    x[0] += 10
    x.mat[1, 0] = -1
    assert source.tolist() == [[0, -1, 2], [3, 14, 15]]
    del source
    gc.collect()
    assert x[::-1].to_numpy().tolist() == [[-1, 2], [14, 15]]


@pytest.mark.parametrize(
    "source",
    [np.broadcast_to(VALUES, (2, 3)), np.lib.stride_tricks.as_strided(VALUES.copy(), (2, 3), (8, 8))],
)
def test_shared_memory_that_must_not_be_written(source):
    x = PMAT(source, "numpy", copy=False)
    assert_same_bits(x + 0, source)
    for write in (lambda: x[1:].exp(inplace=True), lambda: x.fill(0), lambda: x.overwrite(VALUES)):
        with pytest.raises(ValueError, match="the target is read-only"):
            write()
    assert not x.mat.flags.writeable


def test_any_byte_but_zero_is_true(exact_path):
    x = PMAT(np.uint8([0, 2, 255, 1]).view(bool))
    assert (x.sum().item(), (x & PMAT([True] * 4)).sum().item(), x.argmax().item()) == (3, 3, 1)


def test_order_is_kept(path):
    x = PMAT(np.asfortranarray(VALUES))
    for result in (
        x,
        x + 1,
        1 - x,
        x.add_row_vec([1, 2, 3]),
        x.copy(),
        x.astype("int8"),
        x.cumsum(0),
        pmat.ones_like(x),
    ):
        assert result.mat.flags.f_contiguous
    assert x.copy("c").mat.flags.c_contiguous


def test_attributes(path):
    x = PMAT(VALUES, name="weights")
    assert (x.shape, x.ndim, x.size, x.dtype, len(x), x.name) == ((2, 3), 2, 6, "float64", 2, "weights")
    assert (x.typ, x.device_id) == (("cuda", 0) if path == "cuda" else ("numpy", None))
    assert [row.to_numpy().tolist() for row in x] == VALUES.tolist()
    assert (x[1, 2].shape, float(x[1, 2]), int(x[1:, 2:]), bool(x[0, 0]), f"{x[1, 1]:.2f}") == (
        (),
        5,
        5,
        False,
        "4.00",
    )
    assert np.asarray(x, "int8").dtype == "int8"
    assert not hasattr(x, "multiply")


def test_setting_items(path):
    x = pmat.zeros((2, 3), "int16")
    x[0] = 1.9
    x[1, ::-1] = [[4, 5, 6]]
    x[..., 0] += np.int16(10)
    x[:, None, 1] = x[:, 2:]
    x[0, 2] = np.inf
    assert x.to_numpy().tolist() == [[11, 1, 32767], [16, 4, 4]]


def test_overwrite_keeps_the_buffer(path):
    x = pmat.zeros((2, 3), "float32")
    view = x[1]
    assert x.overwrite(np.asfortranarray(VALUES)) is x
    assert view.to_numpy().tolist() == [3, 4, 5]


def test_repr(path):
    typ = pmat.get_backend()
    name = '\'); #include "/etc"'
    assert repr(PMAT([1, 2], name=name) + 0) == f"PMAT([1, 2], dtype=int64, typ='{typ}')"
    assert repr(PMAT(1.5, name=name)) == f"PMAT(1.5, dtype=float64, typ='{typ}', name={name!r})"
    assert repr(pmat.zeros((0, 3))) == f"PMAT([], shape=(0, 3), dtype=float64, typ='{typ}')"
    large = np.arange(2 * 7 * 300).reshape(7, 2, 300)[:, :, ::-1]
    printed = np.array2string(large, separator=", ", prefix="PMAT(")
    assert repr(PMAT(large)) == f"PMAT({printed}, shape=(7, 2, 300), dtype=int64, typ='{typ}')"


def test_plus_divmod_in_and_tolist_follow_numpy(path):
    x = PMAT([[7, -7], [2, 3]])
    assert +x is not x
    assert (+x).tolist() == [[7, -7], [2, 3]]
    assert [part.tolist() for part in divmod(x, 2)] == [[[3, -4], [1, 1]], [[1, 1], [0, 1]]]
    assert [part.tolist() for part in divmod(8, x)] == [[[1, -2], [4, 2]], [[1, -6], [0, 2]]]
    assert (2 in x, 4 in x, None in x, x.copy().base is None, x[1].base is None) == (
        True,
        False,
        False,
        True,
        False,
    )


@pytest.mark.parametrize("name", ["tolist", "tobytes", "to_numpy"])
def test_reading_more_than_memory_holds_fails_at_once(name):
    huge = pmat.broadcast_to(pmat.ones(1, typ="numpy"), (2**29, 2**29))
    with pytest.raises(MemoryError, match=f"^{name}: "):
        getattr(huge, name)()
