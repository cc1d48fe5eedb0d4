"""`PMAT_BLAS=skcuda`, with the real scikit-cuda on the stand-in."""

import pytest

from tests.fake_gpu.unversioned import link_for_skcuda
from tests.processes import output_of, python

TRY_A_PRODUCT = """
        x = PMAT(np.eye(2))
        for attempt in range(2):
            try:
                x.dot(2 * np.eye(2), target=x)
            except pmat.BackendError as error:
                print(error)
        print(x.to_numpy().trace())
"""


@pytest.fixture
def unlinked(stand_in):
    return {**stand_in, "PMAT_BACKEND": "cuda", "PMAT_BLAS": " SkCuda ", "PYTHONWARNINGS": "error"}


@pytest.fixture
def linked(unlinked, tmp_path):
    link_for_skcuda(tmp_path)
    return {**unlinked, "LD_LIBRARY_PATH": f"{tmp_path}:{unlinked['LD_LIBRARY_PATH']}"}


def test_products_go_through_scikit_cuda_and_are_right(linked):
    script = """
        import collections, itertools, sys, threading
        sys.modules["nvmath"] = None
        calls = collections.Counter()
        def watch(frame, event, argument):
            if event == "call" and frame.f_globals.get("__name__") == "skcuda.cublas":
                calls[frame.f_code.co_name] += 1
        sys.setprofile(watch)

        a, b, c = (np.random.default_rng(n).integers(-9, 9, (n, m)) for n, m in [(6, 5), (5, 4), (6, 4)])
        for dtype, *orders in itertools.product(["float32", "float64"], "CF", "CF", "CF"):
            left, right, out = (PMAT(np.array(x, dtype, order=order)) for x, order in zip((a, b, c), orders))
            assert (left.dot(right, target=out, alpha=2, beta=-3).to_numpy() == 2 * a @ b - 3 * c).all()
        with pmat.Context():
            inner = left[1:, :3] @ right[:3]
        assert ((inner @ right.T).to_numpy() == a[1:, :3] @ b[:3] @ b.T).all()
        print(calls["cublasSgemm"], calls["cublasDgemm"], calls["cublasSetStream"])

        second = PMAT([[3.0]], "cuda:1")
        threading.Thread(target=lambda: print((second @ second).item())).start()
    """
    assert output_of(script, **linked).splitlines() == ["8 10 2", "9.0"]


def test_a_stride_beyond_its_32_bits_is_refused_and_not_wrapped(linked):
    script = """
        from types import SimpleNamespace
        x = PMAT(np.eye(2))
        wide = {**x.__cuda_array_interface__, "strides": (8 * (2**32 + 2), 8)}
        try:
            x @ SimpleNamespace(__cuda_array_interface__=wide)
        except pmat.BackendError as error:
            print(error)
    """
    assert output_of(script, **linked).startswith("dot: skcuda takes sizes and strides up to 2,147,483,647")


@pytest.mark.parametrize(
    ("module", "words"), [("skcuda", ["skcuda extra"]), ("pkg_resources", ["setuptools", "skcuda extra"])]
)
def test_a_missing_package_is_named_with_the_cure(unlinked, module, words):
    script = f"\n        import sys; sys.modules[{module!r}] = None" + TRY_A_PRODUCT
    first, second, trace = output_of(script, **unlinked).splitlines()
    assert first.startswith("dot: PMAT_BLAS is skcuda, but scikit-cuda did not load")
    assert all(word in first for word in [module, *words, "unset PMAT_BLAS"]), first
    assert (second, trace) == (first, "2.0")


def test_the_report_names_the_binding(linked):
    result = python("-m", "pmat", **linked)
    assert (result.returncode, result.stderr) == (0, "")
    assert "cuBLAS binding   skcuda\n" in result.stdout
    assert "cuBLAS 130000" in result.stdout


def test_the_report_gives_the_cure_for_missing_links(unlinked, tmp_path):
    for name in ("libcublas.so", "libcudart.so"):  # They hide those of any toolkit on this machine.
        (tmp_path / name).touch()
    result = python(
        "-m", "pmat", **{**unlinked, "LD_LIBRARY_PATH": f"{tmp_path}:{unlinked['LD_LIBRARY_PATH']}"}
    )
    assert (result.returncode, result.stderr) == (1, "")
    (row,) = (line for line in result.stdout.splitlines() if line.startswith("cuBLAS binding   unusable"))
    assert all(word in row for word in ("library not found", "libcublas.so", "LD_LIBRARY_PATH"))


def test_the_report_refuses_an_unknown_binding():
    result = python("-m", "pmat", PMAT_BLAS="mkl")
    assert result.returncode == 1
    assert "unusable: PMAT_BLAS: expected nvmath or skcuda, got 'mkl'" in result.stdout
