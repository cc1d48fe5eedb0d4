"""The optional C extension. Everything else about the package is in setup.cfg."""

import glob
import runpy

import numpy as np
from setuptools import Extension, setup

checksum = runpy.run_path("pmat/_native/checksum.py")["source_checksum"]()
extension = Extension(
    "pmat._native._extension",
    ["pmat/_native/module.c"],
    depends=sorted(glob.glob("pmat/_native/*.h")),
    include_dirs=[np.get_include()],
    define_macros=[("SOURCE_CHECKSUM", str(checksum))],
    libraries=["m"],
    optional=True,
)
setup(ext_modules=[extension])
