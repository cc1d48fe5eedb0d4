"""Make a virtual environment and install what a Makefile goal needs, unless that is done already.

Usage: python3 -m tools.set_up {base,test,lint,conformance,bench}
"""

import configparser
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from tools import build_pycuda

ROOT = Path(__file__).resolve().parents[1]
# The peers of the benchmark are large, so they stay out of the environment that the tests use.
ENVIRONMENTS = dict.fromkeys(["base", "test", "lint", "conformance"], ".venv") | {"bench": ".venv-bench"}

# A change to any of these makes every goal's set-up out of date.
INPUTS = ["setup.cfg", "setup.py", "pmat/_native/*.[ch]", "tools/set_up.py", "tools/build_pycuda.py"]

# What the tests check the cuda12 extra with. It cannot share a folder with CUDA 13's binding.
CUDA_12_FOLDER, CUDA_12_PACKAGES = "cuda12", ["nvidia-cuda-nvrtc-cu12==12.8.*", "cuda-bindings>=12.9.2,<13"]

# The stand-in is built against these wheels' headers. Their libraries must not be found in place of its own.
HEADER_FOLDER = "cuda-headers"
HEADER_WHEELS = ["nvidia-cusolver==12.0.*", "nvidia-cufft==12.0.*", "nvidia-cuda-crt==13.0.*"]


class _NoCudaError(Exception):
    """The CUDA backend cannot be set up here. The message says why."""


def set_up(goal: str, venv: Path) -> None:
    """Run in `venv`, so that PyCUDA's wheel is built for that Python."""
    stamp, fingerprint = venv / f"set-up-for-{goal}", _fingerprint()
    is_stale = not stamp.exists() or stamp.read_text() != fingerprint
    # pip and PyCUDA's build each keep only one core busy, so whatever can go beside them does.
    with ThreadPoolExecutor() as beside:
        wheel = beside.submit(_pycuda_wheel) if is_stale and goal == "test" else None
        if is_stale:
            _install(goal, venv)
        loops = beside.submit(_build_loops) if goal in ("test", "bench") else None
        # Without CUDA there is no stamp, so that the next run tries again, or says again why it cannot.
        if is_stale and (wheel is None or _install_cuda(wheel)):
            stamp.write_text(fingerprint)
        if loops:
            loops.result()


def _install(goal: str, venv: Path) -> None:
    if goal == "base":
        _say(f"Installing pmat into {venv.name}")
        _pip_install("--editable", str(ROOT), PMAT_LOOPS="off")  # Only some goals are worth the wait.
    else:
        set_up("base", venv)
        _say(f"Installing the {goal} extra")
        _pip_install(*_extra(goal))


def _build_loops() -> None:
    """The tests' kernel cache keeps each library, so only those whose source has changed are compiled."""
    _say("Building the built-in loops, which takes a minute or two the first time")
    variables = {"PMAT_CACHE_DIR": str(ROOT / "build" / "test-cache"), **os.environ, "PMAT_LOOPS": "auto"}
    subprocess.run([sys.executable, "-m", "pmat._build"], cwd=ROOT, env=variables, check=True)


def _fingerprint() -> str:
    # The folder counts too, since an editable install points into it.
    files = (path for pattern in INPUTS for path in sorted(ROOT.glob(pattern)))
    contents = [bytes(ROOT), *(path.read_bytes() for path in files)]
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def _extra(name: str) -> list[str]:
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg", encoding="utf-8")
    return [line for line in settings["options.extras_require"][name].splitlines() if line]


def _install_cuda(wheel: Future[Path]) -> bool:
    """Install the extras that need PyCUDA, and what the stand-in GPU needs. Return whether that worked."""
    # The stand-in has its own of these, and the real ones take gigabytes.
    unwanted = [] if _has_real_gpu() else ["nvidia-cublas", "nvidia-cusolver", "nvidia-cufft"]
    wanted = [line for line in _extra("cuda") if re.split(r"[^\w-]", line)[0] not in unwanted]
    try:
        pycuda = str(wheel.result())
        _say("Installing the cuda and skcuda extras")
        _pip_install(pycuda, *wanted, *_extra("skcuda"), build_pycuda.DRIVER_HEADER_WHEEL)
        aside = Path(sys.prefix, CUDA_12_FOLDER)
        _pip_install("--no-deps", "--upgrade", "--target", str(aside), *CUDA_12_PACKAGES)
        _fetch_headers(Path(sys.prefix, HEADER_FOLDER))
    except _NoCudaError as error:
        obstacle = str(error)
    except subprocess.CalledProcessError:
        obstacle = "its packages could not be built or installed (see above)"
    else:
        return True
    if os.environ.get("CI"):
        sys.exit(f"CI must test the CUDA backend, but {obstacle}.")
    _say(f"The CUDA backend will not be tested: {obstacle}.")
    return False


def _fetch_headers(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as wheels:
        _pip("download", "--no-deps", "--dest", wheels, *HEADER_WHEELS)
        for path in Path(wheels).iterdir():
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(folder, [name for name in wheel.namelist() if "/include/" in name])


def _obstacle_to_cuda() -> str | None:
    if sys.platform != "linux":
        return "CUDA can be set up only on Linux"
    if platform.machine() != "x86_64" and not _has_real_gpu():
        return "there is no GPU, and the stand-in GPU needs an x86-64 processor"
    if shutil.which("g++") is None:
        return "PyCUDA is built with g++, which is not on the PATH"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "PyCUDA is built with Python's headers, which are missing (on Debian, install python3-dev)"
    return None


def _has_real_gpu() -> bool:
    probe = "from tests.fake_gpu import has_real_gpu; print(has_real_gpu())"
    return subprocess.check_output([sys.executable, "-c", probe], cwd=ROOT, text=True).strip() == "True"


def _pycuda_wheel() -> Path:
    """The wheel from the user's cache, built first if need be."""
    if obstacle := _obstacle_to_cuda():
        raise _NoCudaError(obstacle)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    recipe = hashlib.sha256(Path(build_pycuda.__file__).read_bytes()).hexdigest()[:12]
    # A home folder may be shared by machines that cannot run each other's builds.
    target = "-".join([sysconfig.get_config_var("SOABI"), *platform.libc_ver()])
    folder = cache / "pmat-wheels" / f"{target}-{recipe}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        folder = ROOT / "build" / "wheels" / folder.name
    if cached := next(folder.glob("pycuda-*.whl"), None):
        return cached
    _say(f"Building PyCUDA, which takes a few minutes; the wheel will be kept in {folder}")
    return build_pycuda.build_wheel(folder)


def _pip_install(*arguments: str, **variables: str) -> None:
    _pip("install", *arguments, **variables)


def _pip(action: str, *arguments: str, **variables: str) -> None:
    command = [sys.executable, "-m", "pip", action, "--quiet", "--disable-pip-version-check"]
    subprocess.run([*command, *arguments], env=os.environ | variables, check=True)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def main(arguments: list[str]) -> None:
    if len(arguments) != 1 or arguments[0] not in ENVIRONMENTS:
        sys.exit(__doc__)
    venv = ROOT / ENVIRONMENTS[arguments[0]]
    python = venv / "bin" / "python"
    if Path(sys.prefix).resolve() == venv.resolve():
        set_up(arguments[0], venv)
        return
    # pip is the last thing that venv adds, so an interrupted run does not pass for a finished one.
    if not (python.exists() and (venv / "bin" / "pip").exists()):
        _say(f"Making {venv.name}")
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    os.chdir(ROOT)
    os.execv(python, [str(python), "-m", "tools.set_up", *arguments])


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(f"Set-up failed at: {' '.join(map(str, error.cmd))}")
