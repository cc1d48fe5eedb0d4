"""The stand-in under the unversioned names by which scikit-cuda opens CUDA's libraries."""

import re
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from .build import DRIVER, _find_header, build


def link_for_skcuda(folder: Path) -> None:
    """Fill `folder`, which then belongs on LD_LIBRARY_PATH."""
    driver, toolkit = build() / DRIVER, _find_header("cuda.h").parents[1]
    (folder / "libcuda.so").symlink_to(driver)
    # The real runtime will do, since it is asked only for its version and its errors' texts.
    (folder / "libcudart.so").symlink_to(next(toolkit.glob("lib*/libcudart.so.13")))

    # scikit-cuda looks up every function that it wraps. Those that the stand-in has fall through to it, and
    # the others return CUBLAS_STATUS_NOT_SUPPORTED.
    wrapper = distribution("scikit-cuda").locate_file("skcuda/cublas.py").read_text()
    exported = subprocess.check_output(["nm", "-D", driver], text=True).split()
    missing = set(re.findall(r"_libcublas\.(\w+)", wrapper)) - set(exported)
    subprocess.run(
        [
            "g++",
            "-shared",
            "-fPIC",
            "-Wl,--no-as-needed",
            driver,
            "-xc++",
            "-",
            "-o",
            folder / "libcublas.so",
        ],
        input="\n".join(f'extern "C" int {name}() {{ return 15; }}' for name in missing),
        text=True,
        check=True,
    )
