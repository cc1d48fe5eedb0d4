"""`save` and `load`."""

import errno
import gzip
import io
import os
import pickle
import stat
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy_format

import pmat
from pmat import PMAT
from pmat._ir.dtypes import SUPPORTED
from tests.parity.harness import assert_same_bits
from tests.processes import ROOT, output_of

VALUES = np.arange(6.0).reshape(2, 3)
ARRAYS = {
    "Fortran": np.asfortranarray(np.arange(24.0).reshape(2, 3, 4)),
    "rank 0": np.array(-0.0),
    "empty": np.zeros((0, 3)),
    "several pieces": np.arange(300_001.0),
    **{dtype.name: VALUES.astype(dtype) for dtype in SUPPORTED},
}
AWKWARD_KEYS = [
    *("", ".", "..", "../up", "/root", "layer/", "C:\\w", "a/b", "a%2Fb", "%/", "50%", "nul\0l", "line\n"),
    *("w", "W", "w.npy", "é€😀", "\ud83d\ude00", "\udcff", "file", "allow_pickle"),
]


def npy(array, **options):
    file = io.BytesIO()
    npy_format.write_array(file, array, **options)
    return file.getvalue()


def header(shape, descr="<f8"):
    file = io.BytesIO()
    npy_format.write_array_header_1_0(file, {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz(members, compression=zipfile.ZIP_STORED, **false_figures):
    """An archive whose first member is sound. The figures are claimed for its last."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in {"sound.npy": npy(np.zeros(1000)), **members}.items():
            archive.writestr(name, data)
        for field, value in false_figures.items():
            setattr(archive.filelist[-1], field, value)
    return file.getvalue()


def assert_alike(matrix, array):
    assert_same_bits(matrix, array)
    assert (matrix.typ, matrix.to_numpy().flags.f_contiguous) == (
        pmat.get_backend(),
        array.flags.f_contiguous,
    )
    matrix.overwrite(array)  # It is writable.


def test_a_saved_matrix_is_the_file_that_numpy_writes(path, tmp_path):
    file = tmp_path / "x.npy"
    for array in ARRAYS.values():
        pmat.save(file, PMAT(array))
        assert file.read_bytes() == npy(array)
        assert_alike(pmat.load(file), array)


def test_a_saved_dict_opens_here_and_in_numpy(path, tmp_path):
    file = tmp_path / "x.npz"
    pmat.save(file, {key: PMAT(array) for key, array in ARRAYS.items()})
    loaded = pmat.load(file)
    with np.load(file) as theirs:
        assert list(loaded) == list(theirs) == list(ARRAYS)
        for key, array in ARRAYS.items():
            assert_alike(loaded[key], array)
            assert_same_bits(theirs[key], array)
    pmat.save(file, {})
    assert pmat.load(file) == {}


def test_views_and_other_data_are_saved_too(path, tmp_path):
    pmat.save(tmp_path / "x", {"view": PMAT(VALUES)[::-1, ::2], "array": VALUES.astype(">f8").T, "step": 3})
    loaded = pmat.load(tmp_path / "x", "numpy")
    assert {key: (x.typ, x.mat.tolist()) for key, x in loaded.items()} == {
        "view": ("numpy", [[3, 5], [0, 2]]),
        "array": ("numpy", VALUES.T.tolist()),
        "step": ("numpy", 3),
    }


def test_a_strided_view_keeps_its_order(path, tmp_path):
    pmat.save(tmp_path / "x.npy", PMAT(ARRAYS["Fortran"])[:, ::2])
    assert_alike(pmat.load(tmp_path / "x.npy"), np.asfortranarray(ARRAYS["Fortran"][:, ::2]))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("byte_order", "<>")
def test_files_that_numpy_wrote(path, tmp_path, version, byte_order):
    for array in ARRAYS.values():
        stored = array.astype(array.dtype.newbyteorder(byte_order))
        (tmp_path / "x.npy").write_bytes(npy(stored, version=version))
        assert_alike(pmat.load(tmp_path / "x.npy"), array)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_archives_that_numpy_wrote(path, tmp_path, write):
    arrays = {**ARRAYS, "a/b": VALUES, "a%2Fb": -VALUES}
    write(tmp_path / "x.npz", **arrays)
    loaded = pmat.load(tmp_path / "x.npz")
    assert list(loaded) == list(arrays)
    for key, array in arrays.items():
        assert_alike(loaded[key], array)


def test_any_key_comes_back_and_none_becomes_a_path(tmp_path):
    pmat.save(tmp_path / "x.npz", {key: number for number, key in enumerate(AWKWARD_KEYS)})
    assert [(key, x.item()) for key, x in pmat.load(tmp_path / "x.npz").items()] == [
        (key, number) for number, key in enumerate(AWKWARD_KEYS)
    ]
    with zipfile.ZipFile(tmp_path / "x.npz") as archive:
        assert not set("".join(archive.namelist())) & set("/\\:")


def test_the_saved_sample_restores(path):
    """Users hold such files, with their escaped keys. Do not rewrite it. It was made on the stand-in."""
    loaded = pmat.load(ROOT / "tests" / "samples" / "matrices_v1_gpu.npz")
    assert list(loaded) == ["layer/weights", "50%25", "step"]
    assert_alike(loaded["layer/weights"], np.asfortranarray(VALUES, "float32"))
    assert (loaded["50%25"].to_numpy().tolist(), loaded["step"].item()) == ([True, False], 7)


@pytest.mark.parametrize("form", [str, os.fsencode, lambda path: path])
@pytest.mark.parametrize("name", ["x.NPY", "x", "x.weights", "é " + "x" * 248 + ".npy"])
def test_the_file_has_exactly_the_name_given(tmp_path, form, name):
    pmat.save(form(tmp_path / name), VALUES)
    assert os.listdir(tmp_path) == [name]
    assert_same_bits(pmat.load(form(tmp_path / name)), VALUES)


def test_a_new_file_obeys_the_umask_and_an_old_one_keeps_its_permissions(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o027)
    try:
        pmat.save("x.npy", VALUES)
        assert stat.S_IMODE(os.stat("x.npy").st_mode) == 0o640
        os.chmod("x.npy", 0o664)
        pmat.save("x.npy", VALUES)
        assert stat.S_IMODE(os.stat("x.npy").st_mode) == 0o664
    finally:
        os.umask(umask)


def test_a_link_is_followed_and_stays_a_link(tmp_path):
    (tmp_path / "runs").mkdir()
    link = tmp_path / "latest.npy"
    link.symlink_to("runs/1.npy")
    for values in (VALUES, -VALUES):
        pmat.save(link, values)
        assert link.is_symlink()
        assert_same_bits(np.load(tmp_path / "runs" / "1.npy"), values)


@pytest.mark.parametrize(
    ("name", "data", "kind", "text"),
    [
        ("x.NPZ", VALUES, ValueError, r"a matrix is saved as \.npy"),
        ("x.Npy", {}, ValueError, r"a dict is saved as \.npz"),
        ("old", {"a": VALUES, 1: VALUES}, TypeError, "the keys must be strings, got 1"),
        ("old", {"a": VALUES, "b": {}}, TypeError, "key 'b': a dict is not an array of numbers"),
        ("old", {"k" * 70_000: VALUES}, ValueError, "the key that begins 'kk.* is too long"),
        ("old", np.zeros(1, "m8[s]"), TypeError, r"dtype timedelta64\[s\] is not supported"),
        ("missing/x.npy", VALUES, FileNotFoundError, "'missing/x.npy': No such file"),
        ("missing/", VALUES, FileNotFoundError, "'missing/': No such file"),
        ("", VALUES, FileNotFoundError, "'': No such file"),
        ("old/x.npy", VALUES, NotADirectoryError, "'old/x.npy': Not a directory"),
        (".", VALUES, IsADirectoryError, "'.': It is a folder"),
        ("pipe", VALUES, OSError, "'pipe': It is a pipe or a device"),
        ("a\0b", VALUES, ValueError, "the path .* contains a null"),
        (VALUES, "x.npy", TypeError, "the path must be a string or a Path, got ndarray"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_save_is_refused_and_changes_nothing(tmp_path, monkeypatch, name, data, kind, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").write_text("precious")
    os.mkfifo("pipe")
    with pytest.raises(kind, match=f"^save: {text}"):
        pmat.save(name, data)
    assert (sorted(os.listdir()), (tmp_path / "old").read_text()) == (["old", "pipe"], "precious")


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    file = tmp_path / "x.npy"
    file.write_text("precious")
    file.chmod(0o444)
    if os.geteuid() == 0:  # Root may write anything.
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match=r"^save: .*read-only"):
        pmat.save(file, VALUES)
    assert file.read_text() == "precious"


def test_a_save_that_fails_half_way_leaves_the_old_file(tmp_path):
    (tmp_path / "old").write_text("precious")
    script = f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        for data in (np.zeros(1250), np.zeros(100_000), {{"a": np.zeros(10), "b": np.zeros(100_000)}}):
            try:
                pmat.save({str(tmp_path / "old")!r}, data)
            except OSError as error:
                print(error.errno, str(error).startswith("save: "))
    """
    assert output_of(script).splitlines() == [f"{errno.EFBIG} True"] * 3
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("old", "precious")]


def test_an_interrupted_save_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pmat.save(tmp_path / "x.npy", VALUES)
    assert not os.listdir(tmp_path)


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("it was unpickled",)


HUGE = header((10**6, 10**6))
NOISE = npy(np.random.default_rng(0).random(1000))
BAD_FILES = {
    "empty": (b"", "is empty"),
    "text": (b"1,2\n3,4\n", r"is not a \.npy or \.npz file: it begins with b'1,2"),
    "pickle": (pickle.dumps(Bomb()), "looks like a pickle"),
    "objects": (npy(np.array([Bomb()])), "holds pickled Python objects"),
    "objects in a record": (header((1,), [("a", "O")]), "holds pickled Python objects"),
    "cut header": (npy(VALUES)[:40], "has a truncated or damaged header"),
    "cut data": (
        npy(VALUES)[:-1],
        r"is truncated: float64 of shape \(2, 3\) takes 48 bytes, but there are 47",
    ),
    "terabytes": (HUGE + bytes(8), "is truncated: .* 8,000,000,000,000 bytes, but there are 8"),
    "overflowing shape": (header((2**62, 4)), "is truncated"),
    "overflowing, but empty": (header((0, 2**62, 4)), "is damaged"),
    "negative shape": (header((-2, -3)) + bytes(48), "has a negative dimension"),
    "high rank": (header((1,) * 65) + bytes(8), "65 dimensions are more"),
    "gigabytes of header": (b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1), "truncated or damaged header"),
    "open bracket": (npy(VALUES).replace(b"}", b"{"), "truncated or damaged header"),
    "later version": (b"\x93NUMPY\4\0" + npy(VALUES)[8:], "is in version 4.0"),
    "sent as text": (npy(VALUES).replace(b"\n", b"\r\n"), "is damaged, or holds several arrays"),
    "cut archive": (npz({})[:-30], "is a truncated or damaged zip archive"),
    "other archive": (npz({"data.pkl": pickle.dumps(Bomb())}), r"'data.pkl' is not in the \.npy format"),
    "short member": (npz({"w.npy": npy(VALUES)[:-8]}), "member 'w.npy' is truncated"),
    "member of objects": (npz({"w.npy": npy(np.array([Bomb()]))}), "'w.npy' holds pickled"),
    "flipped bit": (npz({"w.npy": NOISE}).replace(NOISE[-8:], bytes(8)), "'w.npy' is damaged.*CRC"),
    "bad compression": (npz({"w.npy": NOISE}, compress_type=zipfile.ZIP_DEFLATED), "'w.npy' is damaged"),
    "encrypted": (npz({"w.npy": NOISE}, flag_bits=1), "'w.npy' is damaged or unreadable.*encrypted"),
    "false size": (
        npz({"w.npy": HUGE}, zipfile.ZIP_DEFLATED, file_size=len(HUGE) + 8 * 10**12),
        "'w.npy' is truncated",
    ),
    "one key twice": (npz({"sound": npy(VALUES)}), "two members for the key 'sound'"),
}


@pytest.mark.parametrize(("data", "text"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_before_anything_is_allocated(tmp_path, data, text):
    (tmp_path / "bad").write_bytes(data)
    allocations = pmat._runtime.matrix.counts.allocations
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"^load: '.*bad'.*{text}"):
            pmat.load(tmp_path / "bad")
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
    assert pmat._runtime.matrix.counts.allocations == allocations


@pytest.mark.parametrize("dtype", ["U3", "M8[s]", [("a", "f8")]], ids=str)
def test_an_unsupported_dtype_is_named(tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.zeros(2, dtype))
    with pytest.raises(TypeError, match=r"^load: '.*x\.npy': dtype .* is not supported"):
        pmat.load(tmp_path / "x.npy")


@pytest.mark.parametrize("half", ["<f2", ">f2"])
def test_float16_comes_back_as_float32(path, tmp_path, half):
    values = np.asfortranarray([[0.1, 65504], [-0.0, 6e-8]], half)
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "x.npz", x=values)
    for loaded in pmat.load(tmp_path / "x.npy"), pmat.load(tmp_path / "x.npz")["x"]:
        assert_alike(loaded, values.astype("float32"))


def test_text_in_an_archive_is_an_ndarray_and_can_be_saved_again(path, tmp_path):
    text = {"names": np.array(["é", "two"]), "note": np.array(""), "raw": np.array([b"ab"])}
    np.savez(tmp_path / "x.npz", w=VALUES, **text)
    pmat.save(tmp_path / "y.npz", {**pmat.load(tmp_path / "x.npz"), "added": "word"})
    loaded = pmat.load(tmp_path / "y.npz")
    assert_alike(loaded["w"], VALUES)
    for key, array in {**text, "added": np.array("word")}.items():
        assert type(loaded[key]) is np.ndarray
        np.testing.assert_array_equal(loaded[key], array, strict=True)


@pytest.mark.parametrize(("opener", "mode"), [(open, "wb"), (open, "ab"), (gzip.open, "wb")])
def test_open_files_are_used_from_their_position_and_left_open(tmp_path, opener, mode):
    with opener(tmp_path / "x", mode) as file:
        file.write(b"intro")
        pmat.save(file, VALUES)
        pmat.save(file, -VALUES)
    with opener(tmp_path / "y", mode) as file:
        pmat.save(file, {"a/b": VALUES})
        assert not file.closed
    with opener(tmp_path / "x", "rb") as arrays, opener(tmp_path / "y", "rb") as archive:
        arrays.read(5)
        assert_alike(pmat.load(arrays), VALUES)
        assert_alike(pmat.load(arrays), -VALUES)
        assert_alike(pmat.load(archive)["a/b"], VALUES)
        assert not archive.closed


def test_a_buffer_and_a_stream_that_cannot_seek(path):
    buffer = io.BytesIO()
    pmat.save(buffer, {"w": PMAT(VALUES)})
    with pytest.raises(ValueError, match=r"^load: the BytesIO is empty, or was read to its end"):
        pmat.load(buffer)
    buffer.seek(0)
    assert_alike(pmat.load(buffer)["w"], VALUES)
    assert_same_bits(np.load(io.BytesIO(buffer.getvalue()))["w"], VALUES)
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        pmat.save(file, VALUES)
    with open(reader, "rb") as file:
        assert_alike(pmat.load(file), VALUES)


def test_an_open_file_gets_the_same_checks(tmp_path):
    for data, text in BAD_FILES.values():
        with pytest.raises(ValueError, match=f"^load: the BytesIO.*{text}"):
            pmat.load(io.BytesIO(data))
    with io.BytesIO() as file:
        with pytest.raises(TypeError, match=r"^save: key 'b'"):
            pmat.save(file, {"a": VALUES, "b": [None]})
        assert not file.getvalue()
    for unfit in file, io.StringIO():
        with pytest.raises(ValueError, match=r"^save: the file must be open, and in binary mode"):
            pmat.save(unfit, VALUES)
    with open(tmp_path / "x", "wb") as file, pytest.raises(OSError, match=r"^load: the BufferedWriter"):
        pmat.load(file)


def test_the_systems_error_has_the_path_as_its_filename(tmp_path):
    missing = tmp_path / "missing" / "x.npy"
    for op, call in {"load": pmat.load, "save": lambda file: pmat.save(file, VALUES)}.items():
        with pytest.raises(FileNotFoundError) as caught:
            call(missing)
        for error in caught.value, pickle.loads(pickle.dumps(caught.value)):  # As from a worker.
            assert isinstance(error, FileNotFoundError)
            assert (error.errno, error.filename) == (errno.ENOENT, str(missing))
            assert str(error) == f"{op}: {str(missing)!r}: {error.strerror}"


def test_what_is_not_a_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, kind, text in [
        ("missing", FileNotFoundError, "No such file"),
        (".", IsADirectoryError, "It is a folder"),
        ("pipe", OSError, "It is a pipe"),
    ]:
        with pytest.raises(kind, match=f"^load: '.*': {text}"):
            pmat.load(tmp_path / name)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.slow
def test_no_cut_or_changed_byte_in_an_archive_gives_wrong_values_or_a_stray_error(tmp_path, write):
    file = tmp_path / "x.npz"
    write(file, v=VALUES, w=-VALUES)
    sound, refusals = file.read_bytes(), []
    for at, byte in enumerate(sound):
        changed = (sound[:at] + bytes([other]) + sound[at + 1 :] for other in (byte ^ 0xFF, ord("/")))
        for damaged in (sound[:at], *changed):
            file.write_bytes(damaged)
            try:
                loaded = {key: x.mat.tolist() for key, x in pmat.load(file).items()}
                assert loaded == {"v": VALUES.tolist(), "w": (-VALUES).tolist()}, at
            except ValueError as error:
                refusals.append(str(error))
    assert len(refusals) > len(sound)
    assert all(text.startswith("load: ") for text in refusals)


def test_a_fused_function_can_load_but_not_save(path, tmp_path):
    pmat.save(tmp_path / "x.npy", VALUES)
    assert_same_bits(pmat.fuse(lambda: pmat.load(tmp_path / "x.npy"))(), VALUES)
    with pytest.raises(TypeError, match=r"^save: a matrix has no values yet"):
        pmat.fuse(lambda x: pmat.save(tmp_path / "x.npy", x + 1))(PMAT(VALUES))
