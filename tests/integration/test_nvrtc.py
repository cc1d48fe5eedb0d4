"""The real NVRTC compiles each kind of kernel. The stand-in uses g++, which accepts more."""

import json
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import pmat
from pmat._ops import catalogue  # noqa: F401 (it declares the records that load on first use)
from pmat._ops.elementwise.records import chained, lead
from pmat._ops.statistical.records import REDUCTIONS, SCANS
from pmat.backends import _selection
from pmat.backends._cuda.backend import CudaBackend
from tests import fake_gpu, gpu_batches, paths
from tests.parity.test_elementwise import FOR_INTEGERS, FUNCTIONS, METHODS, all_of
from tests.parity.test_fusion import adam, chain, softmax_by_hand
from tests.processes import ROOT, output_of
from tools.set_up import CUDA_12_FOLDER


@pmat.reproducible()
def products_in_order(x):
    return x @ x.T, x.reshape(-1) @ x.reshape(-1)


def special_forms(x, numbers):
    """What ops become for certain scalars, and the ops that only gradients use."""
    wide, narrow = x.astype("float64"), numbers.astype("uint8")
    integers = (numbers, narrow, numbers.astype("int64"))
    return (
        *(op(each, 3) for each in integers for op in (pmat.floor_divide, pmat.remainder)),
        *(each**5 for each in (x, wide, numbers)),
        integers[-1].round(-1),
        *(op(each, each + 1) for each in (x, wide) for op in (chained, lead, lambda a, _: a**0.5)),
    )


def run_each_kind_of_kernel():
    x, numbers = pmat.ones((64, 128), "float32"), pmat.arange(64 * 128, dtype="int16").reshape(64, 128)
    # Fused, ops share their walker. The other calls give it each number and kind of operand.
    for operand in (numbers, x):
        names = [name for name in METHODS if (name in FOR_INTEGERS) == (operand is numbers)]
        pmat.fuse(all_of(names))(operand, operand, operand)
    x.exp(), x > x, x.clip(x, x)
    for operand in (numbers, x[:, ::3], x.astype("float64")[:, ::3]):
        names = [name for name in FUNCTIONS if (name in FOR_INTEGERS) == (operand is numbers)]
        pmat.fuse(all_of(names))(operand, operand)
    for name in (*REDUCTIONS, *SCANS):
        for matrix, axis in ((x, 0), (x.astype("float64"), 1)):
            getattr(matrix, name)(axis)
    for name in ("argmax", "softmax", "cumsum"):
        for shape in ((40_000, 3), (5000, 1), (9000, 1)):
            getattr(pmat.ones(shape, "uint8"), name)(0)
    x[::2, ::3].sum(), x.add_col_vec(x[:, 0]), x[:63, :127].copy().add_row_vec(x[0, :127]), x.T.copy("C")
    numbers // numbers, numbers % numbers, numbers**numbers, x.astype("uint64"), x.astype("float64").pow(x)
    x.add_rows_slice(numbers[0, :64], x[numbers[0, :64]]).add_columns_slice(numbers[0], x)
    flat, places = x.reshape(-1), numbers.reshape(-1).astype("int64") % 64
    flat[places], flat[flat > 0] = flat[flat > 0], flat.repeat(places * 0 + 1)
    np.maximum.at(flat, places, 1), np.add.at(flat.astype("int32"), (places,), 1), pmat.bincount(places)
    np.add.reduceat(x.astype("float64"), [0, 9]), pmat.flatnonzero(x)
    rng, x = pmat.random.Generator(0), pmat.ones_like(x)
    (
        rng.uniform(9),
        rng.normal(9),
        rng.normal(target=x.copy().T),
        rng.integers(9, 5),
        rng.bernoulli(9, dtype="bool"),
    )
    rng.gamma(alpha=x), rng.poisson(9, lam=3), rng.categorical(logits=x), rng.permutation(9), rng.halton(d=1)
    rng.multivariate_normal(mean=x[0, :2], cov=x[:2, :2]), rng.choice(a=128, p=x[0], replace=False)
    (
        pmat.fuse(adam)(x.copy(), x, x.copy(), x.copy()),
        pmat.fuse(adam)(x.copy(), x.copy("F"), x.copy(), x.copy("F")),
    )
    for matrix, axis in ((x, 0), (x, 1), (pmat.ones((2, 20_001)), 1)):
        pmat.fuse(softmax_by_hand(axis))(matrix)
    pmat.fuse(lambda x: (x.add(1, inplace=True) > 0).sum().sqrt())(pmat.ones(2**20, "uint8"))
    for matrix, axis in ((x, 0), (x.astype("float64"), 1)):
        np.nanvar(matrix, axis), matrix.astype("float64").cumsum(1 - axis)
        for name in ("var", "logsumexp"):
            pmat.fuse(lambda x, name, axis: x - getattr(x * x, name)(axis, keepdims=True))(matrix, name, axis)
        pmat.fuse(lambda x, axis: (x * x).log_softmax(axis) + x)(matrix, axis)
    pmat.ones((40_000, 3), "float64").cumsum(0)
    numbers @ numbers.T, (x > 0) @ (x.T > 0), x.generate_translations(8, 6, x[0], numbers[0])
    pmat.ones(2000, "complex128").argsort(), pmat.partition(x, 3), pmat.interp(x, x[0], x[1])
    z, names = x * 1j, ["abs", "sign", "expm1", "tan", "cosh", "log1p", "acos", "atanh", "pow"]
    pmat.fuse(all_of(names))(z, z), z.astype(complex).T + z.astype(complex).reshape(128, 64), z.norm(0)
    z.astype(complex).sum(1), z.astype(complex).cumsum(0), z.astype(complex) / 3j, pmat.where(x, z, 0)
    products_in_order(x)
    with pmat.reproducible():
        pmat.linalg.qr(x[:, :2])
    cubes = x.reshape(2, 4, 32, 32)
    cubes[..., :3, :3] @ cubes[..., :3, :3], cubes @ cubes[0], pmat.convolve(x[0], x[1, :3]), pmat.nanmax(x)
    np.frexp(x), np.lcm.reduce(numbers), pmat.fuse(special_forms)(x, numbers)
    (x > 0).mean(0), np.logical_xor.accumulate(x > 0), np.fmax.accumulate(x)
    x.astype("float64").gamma(), x.astype("float64").lgamma()
    pmat.linalg.svd(x[:3, :3]), pmat.linalg.det(x[:3, :3]), pmat.linalg.eigvals(x[:3, :3]), pmat.linalg.qr(x)
    x.correlate(x[:3, :5]), numbers.correlate(numbers[:3, :3], target=x), (x > 0).correlate(x[:1, :3] > 0)


def sources_of(run):
    with paths.entered(paths.CUDA):
        backend = _selection._started["cuda:0"] = CudaBackend(0)
        with pmat.use_backend("cuda"):
            run()
    return list(backend.device._modules)


@pytest.fixture(scope="module")
def sources():
    return sources_of(run_each_kind_of_kernel)


def test_the_sample_covers_every_kernel_and_entry_point(sources):
    text = "".join(sources)
    for header in ROOT.glob("cuda_src/gpu/*.cuh"):
        shared = header.stem in ("common", "operands", "team", "lines", "summaries", "merge_sort")
        assert shared or f'#include "gpu/{header.name}"' in text
    planners = "".join(file.read_text() for file in ROOT.glob("pmat/backends/_cuda/*.py"))
    entry_points = set(re.findall(r'"(pm::[a-z]+_[a-z]+)"', planners))
    assert len(entry_points) >= 6
    assert not [name for name in entry_points if name not in text]


def by_walker(sources):
    """One source for each walker, so that NVRTC starts and reads the headers only that often.

    The stand-in has shown that each compiles by itself.
    """
    alike = defaultdict(list)
    for source in sources:
        alike[gpu_batches.includes(source)[0]].append(source)
    return [gpu_batches.joined(each) for each in alike.values()]


def assert_nvrtc_compiles(sources, major, capability, tmp_path, **variables):
    (tmp_path / "sources.json").write_text(json.dumps(by_walker(sources)))
    script = f"""
        import json, os, pathlib
        from pmat.backends._cuda.compiler import Compiler
        compiler = Compiler({capability}, driver_version={major}000)
        images = map(compiler.compile, json.loads(pathlib.Path(os.environ["SOURCES"]).read_text()))
        # An ELF file for machine 190 is a cubin.
        print(compiler.version[0], compiler.target, {{(image[:4], image[18]) for image in images}})
    """
    plain = fake_gpu.environment_without_stand_in()
    printed = output_of(script, base=plain, SOURCES=tmp_path / "sources.json", **variables)
    assert printed == f"{major} sm_{capability[0]}{capability[1]} {{(b'\\x7fELF', 190)}}"


def test_nvrtc_compiles_them_for_sm_90(sources, tmp_path):
    assert_nvrtc_compiles(sources, 13, (9, 0), tmp_path)


def test_nvrtc_compiles_each_entry_point_for_sm_75(sources, tmp_path):
    """All the kernels go to this NVRTC for sm_90, and to sm_70, which has nothing that sm_75 lacks."""
    assert not [file for file in ROOT.glob("cuda_src/*/*") if "__CUDA_ARCH" in file.read_text()]
    kinds = {(each.splitlines()[0], *re.findall(r"^    (pm::\w+)[<(]", each, re.M)): each for each in sources}
    assert len(kinds) >= 30
    assert_nvrtc_compiles(list(kinds.values()), 13, (7, 5), tmp_path)


def test_nvrtc_12_compiles_them_for_sm_70(sources, tmp_path):
    folder = Path(sys.prefix, CUDA_12_FOLDER)
    if not folder.exists() and not os.environ.get("CI"):
        pytest.skip("NVRTC 12.8 is missing; `make test` installs it")
    # Preloaded, because cuda.pathfinder would look only in site-packages.
    library = folder / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    variables = {"PYTHONPATH": folder, "LD_LIBRARY_PATH": library.parent, "LD_PRELOAD": library.name}
    assert_nvrtc_compiles(sources, 12, (7, 0), tmp_path, **variables)


def test_kernels_load_16_bytes_at_a_time_and_spill_nothing(tmp_path):
    def workloads():
        for dtype in ("float32", "float64"):
            x, v = pmat.ones((128, 128), dtype), pmat.ones(128, dtype)
            yield from (x.exp(), x + x, x.add_col_vec(v), x.divide_by_row(v), chain(x, v, v, v, x.copy()))
            wide, gain = pmat.ones((8, 8192), dtype), pmat.ones(8192, dtype)
            yield pmat.fuse(lambda x, g, b: (x - x.mean(1, keepdims=True)) * g + b)(wide, gain, gain.copy())
            rows = pmat.ones((8, 2048), dtype)
            yield pmat.fuse(lambda x: (x * 2).softmax(1) + 1)(rows)
            yield pmat.fuse(lambda x: (x * 2).log_softmax(1) + 1)(rows)
            yield pmat.fuse(lambda x: x - (x * 2).logsumexp(1, keepdims=True))(rows)
            for axis in (0, 1):
                yield from (x.sum(axis), x.softmax(axis), pmat.fuse(softmax_by_hand(axis))(x))

    def of_complex_numbers():
        for z in (pmat.ones((128, 128), dtype) for dtype in ("complex64", "complex128")):
            z * z, z.add_col_vec(z[0]), z.sum(0)

    reading = [
        source
        for source in sources_of(lambda: (*workloads(), of_complex_numbers()))
        if "pm::Scalar" not in source
    ]
    (tmp_path / "sources.json").write_text(json.dumps(reading))
    script = """
        import json, os, pathlib, re
        from cuda.bindings import nvrtc
        from pmat._ir import headers
        from pmat.backends._cuda.compiler import _OPTIONS
        options = [each.encode() for each in (*_OPTIONS, "--gpu-architecture=sm_90", "--ptxas-options=-v")]
        def output(kind):
            text = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
            getattr(nvrtc, f"nvrtcGet{kind}")(program, text)
            return text.decode()
        for source in json.loads(pathlib.Path(os.environ["SOURCES"]).read_text()):
            program = nvrtc.nvrtcCreateProgram(headers.self_contained(source).encode(), b"k.cu", 0, [], [])[1]
            nvrtc.nvrtcCompileProgram(program, len(options), options)
            wide = re.search(r"ld[.]global[.](v4[.][fbu]32|v2[.][fbu]64)", output("PTX"))
            print(bool(wide), *re.findall(r"(\\d+) bytes (?:stack frame|spill stores)", output("ProgramLog")))
    """
    plain = fake_gpu.environment_without_stand_in()
    # Without this, NVRTC may answer from the driver's cache, and report nothing.
    printed = output_of(script, base=plain, SOURCES=tmp_path / "sources.json", CUDA_CACHE_DISABLE=1)
    assert len(reading) >= 22
    assert printed.splitlines() == ["True 0 0"] * len(reading)
