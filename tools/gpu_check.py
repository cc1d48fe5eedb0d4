"""Everything that needs a real GPU, in under 9 minutes, offline, with the Python that runs this.

Arguments choose steps by words of their names, as in `python -m tools.gpu_check peers bandwidth`.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.programs import NAMES

ROOT = Path(__file__).resolve().parent.parent
SECONDS = 530
FOR_THE_PROGRAMS = 60  # Seconds that the test suite must leave for timing them.
PYTEST = [
    *(sys.executable, "-m", "pytest", "-q", "--real-gpu", "--tb=short", "-rfEs", "-p", "no:cacheprovider"),
    # The plugin reads the whole of a subprocess's error.
    *("-p", "tools.gpu_check_plugin", "-o", "verbosity_assertions=2"),
]
ENVIRONMENT = {
    **os.environ,
    # The Python at hand may have pytest plugins of its own, which have no say here.
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    # JAX is to share the GPU, and to keep what it compiles for a later step, as the other libraries do.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_COMPILATION_CACHE_DIR": str(ROOT / "build" / "jax-cache"),
    "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
}
ON_CUDA = ["env", "PMAT_BACKEND=cuda"]
NEEDS = {
    "pycuda": "pycuda",
    "nvmath": "nvmath-python",
    "pytest": "pytest",
    "hypothesis": "hypothesis",
    "mpmath": "mpmath",
}
# Where one of these is missing, the tests that import it are skipped, and the summary says so.
OPTIONAL = [
    *("cupy", "torch", "dask", "distributed", "urbansim", "choicemodels", "skcuda"),
    *("pandas", "scipy", "sklearn", "matplotlib", "tqdm"),
]

# These test the tools around pmat, and gain nothing from a GPU.
NOT_FOR_A_GPU = [
    "fake_gpu*",
    "packaging",
    "nvrtc",
    "kernel_cache",
    "public_api",
    "benchmarks",
    "shapes",
    "skcuda",
    "gpu_check",
]
GPU_TESTS = ["tests", *(f"--ignore-glob=*/test_{name}.py" for name in NOT_FOR_A_GPU)]
# These run first, by themselves, so that their verdict never waits on the rest.
FIRST = ["graphs", "*replay*", "*grad*", "*derivative*", "optimisers", "mixed_logit"]
# One of each kind of kernel. Most also run with the pool off, so that an overrun leaves its allocation.
SANITIZED = [
    "tests/integration/test_graphs.py::test_a_warm_step_is_one_graph_with_the_eager_bits[products]",
    "tests/parity/test_large.py::test_broadcasts_transposes_and_unaligned_views[cuda-unpooled-float32]",
    *(
        f"tests/parity/test_large.py::test_tall_wide_and_square_lines[{op}-float32]"
        for op in ("argmin", "softmax", "cumsum")
    ),
    "tests/parity/test_products.py::test_every_layout_and_destination[int32]",
    "tests/parity/test_ordered_products.py::test_every_shape_and_layout_has_the_stated_order[float32]",
    "tests/parity/test_blocked_factorisations.py::"
    "test_they_are_near_lapack_and_alike_everywhere[(75, 75)-float64]",
    "tests/parity/test_lookups.py::test_many_duplicates_add_up_in_index_order[C-2049-37-cuda-unpooled]",
    "tests/unit/test_memory_stats.py::test_draws_take_memory_only_without_a_target[cuda]",
    "tests/parity/test_fusion.py::test_reductions_fuse_with_what_feeds_and_uses_them[0-cuda-unpooled]",
    "tests/parity/test_fusion.py::test_a_softmax_by_hand_is_one_kernel[1-shape2-cuda-unpooled]",
    "tests/parity/test_linalg.py::test_results_that_are_unique[stack0-5-float64]",
    "tests/parity/test_linalg.py::test_eigenproblems[stack0-5-float64]",
    "tests/parity/test_linalg.py::test_eigenproblems[stack1-70-float64]",
    "tests/parity/test_fft.py::test_every_layout_and_destination[cuda-unpooled-irfftn]",
    "tests/parity/test_images.py::test_every_layout_and_destination[float32]",
    "tests/parity/test_images.py::test_correlate_in_every_layout_and_destination[float32 float32]",
]


class Step(NamedTuple):
    name: str
    command: list[str]
    seconds: int = SECONDS
    leaves: int = 0
    """Seconds of the whole run, for the steps after it."""


@cache
def skcuda_loads() -> bool:
    """Beside the package, it needs unversioned libraries, which few machines have."""
    probe = [sys.executable, "-c", "import skcuda.cublas"]
    return subprocess.run(probe, capture_output=True, check=False, timeout=30).returncode == 0


def missing_packages() -> list[str]:
    return [
        module for module in OPTIONAL if not (skcuda_loads() if module == "skcuda" else find_spec(module))
    ]


def stages() -> list[list[Step]]:
    """What has never met a GPU comes first. The steps of one stage run side by side."""
    # Each sanitizer keeps a core busy. Tests differ so much in length that idle workers must take some over.
    count = max(min(len(os.sched_getaffinity(0)) - 2, 14), 2)
    workers = ["-p", "xdist.plugin", "-n", str(count), "--dist=worksteal"] if find_spec("xdist") else []
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    # Tests provoke driver errors on purpose, and so does cuBLAS as it starts.
    sanitize = [
        sanitizer,
        "--error-exitcode=1",
        "--report-api-errors=no",
        "--target-processes=application-only",
    ]
    through_skcuda = [*PYTEST, "--blas=skcuda", "tests/parity/test_products.py"]
    first = sorted({str(each) for name in FIRST for each in ROOT.glob(f"tests/*/test_{name}.py")})
    tests = [*PYTEST, *workers, "-m", "not huge and not stand_in"]
    huge = [*PYTEST, *GPU_TESTS, "-m", "huge", "-k", "not plain and not compiled"]

    def benchmark(name: str, seconds: int, module: str, *options: str) -> list[Step]:
        return [Step(name, [sys.executable, "-m", f"benchmarks.{module}", *options], seconds)]

    def programs(name: str, seconds: int, *options: str) -> list[Step]:
        return benchmark(f"programs {name}", seconds, "replayed", "--typ=cuda", *options)

    # The programs compile meanwhile, since that takes far longer than timing them.
    untimed = ["--rounds=0", "--peers", "jax.jit", "CuPy", "torch.compile"]
    suite = [
        Step("parity, thread, fork and exit tests", [*tests, *GPU_TESTS, *(f"--ignore={x}" for x in first)]),
        *([Step("products through scikit-cuda", through_skcuda)] if skcuda_loads() else []),
        Step("fingerprints of whole programs", [sys.executable, "-m", "tests.whole_programs", "cuda"]),
        Step("exchange with CuPy and PyTorch", [*PYTEST, "tests/gpu_libraries.py"]),
        *(
            Step(f"compute-sanitizer {tool}", [*sanitize, f"--tool={tool}", *PYTEST, *SANITIZED])
            for tool in ("memcheck", "racecheck")
        ),
        *(
            programs(f"compiled and checked, part {n + 1}", SECONDS, *NAMES[n::3], *untimed)[0]
            for n in range(3)
        ),
    ]
    return [
        [
            Step("report", [sys.executable, "-m", "pmat"], 20),
            Step("tests of graphs, replay and gradients", [*tests, *first], 60),
        ],
        benchmark("the host's time", 15, "gpu_host_time"),
        benchmark("the mixed logit", 30, "steps", "--typ=cuda", "--rounds=3", "--only=mixed logit"),
        benchmark("the chain", 25, "peers", "--typ=cuda", "--only=fused chain, float32"),
        benchmark("bandwidth", 40, "gpu_bandwidth"),
        [step._replace(leaves=FOR_THE_PROGRAMS) for step in suite],
        programs("against JAX and CuPy", FOR_THE_PROGRAMS, "--rounds=3"),
        programs("against torch.compile", 120, "--rounds=3", "--peers=torch.compile"),
        [Step("programs, eager", [*ON_CUDA, sys.executable, "-m", "benchmarks.programs", "--rounds=1"], 35)],
        benchmark("steps with gradients", 80, "steps", "--typ=cuda", "--rounds=3"),
        benchmark("lookups and feeds", 20, "training_pieces", "--typ=cuda"),
        [Step("multi-gigabyte tests", huge, 40)],
        benchmark("peers", 80, "peers", "--typ=cuda"),
    ]


def chosen(words: list[str]) -> list[list[Step]]:
    every = stages()
    names = [step.name for steps in every for step in steps]
    for word in words:
        if not any(word in name for name in names):
            sys.exit(f"gpu-check: no step's name has {word!r}. They are: {'; '.join(names)}")
    kept = ([each for each in steps if any(word in each.name for word in words or [""])] for steps in every)
    return [steps for steps in kept if steps]


def run(step: Step, deadline: float) -> tuple[bool, str, str]:
    """Whether the step passed, its verdict, and its output."""
    began = time.monotonic()
    seconds = max(min(step.seconds, deadline - step.leaves - began), 0)
    try:
        process = subprocess.Popen(
            step.command,
            cwd=ROOT,
            env=ENVIRONMENT,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except FileNotFoundError:
        return (
            False,
            "FAILED: not installed",
            f"{step.command[0]} is missing; it comes with the CUDA toolkit\n",
        )
    try:
        output, _ = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return False, f"FAILED: stopped after {seconds:.0f} s", process.communicate()[0]
    passed = process.returncode == 0
    return passed, f"{'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s", output


def main() -> int:
    deadline, wanted = time.monotonic() + SECONDS, chosen(sys.argv[1:])
    if missing := [package for module, package in NEEDS.items() if not find_spec(module)]:
        print(f"gpu-check: {sys.executable} lacks {', '.join(missing)}. Install pmat[cuda,test] in it")
        return 2
    probe = [
        sys.executable,
        "-c",
        "import sys; from tests import fake_gpu; sys.exit(not fake_gpu.has_real_gpu())",
    ]
    if subprocess.run(probe, cwd=ROOT, check=False).returncode:
        print("gpu-check: no real GPU was found; python -m pmat says why. Without one, use make test")
        return 2

    verdicts = []
    for steps in wanted:
        with ThreadPoolExecutor(len(steps)) as pool:
            for step, (passed, verdict, output) in zip(
                steps, pool.map(partial(run, deadline=deadline), steps), strict=True
            ):
                print(f"== {step.name}\n{output}", flush=True)
                verdicts.append((passed, f"{step.name}: {verdict}"))
    print("\n".join(["== summary", *(line for _, line in verdicts)]))
    if missing := missing_packages():
        print(f"NOT CHECKED: the tests that need {', '.join(missing)}, which {sys.executable} lacks")
    return 0 if all(passed for passed, _ in verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
