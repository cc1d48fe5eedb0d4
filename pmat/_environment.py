"""Every environment variable that pmat reads. Blanks are ignored, and empty means unset."""

import os


def _text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _switch(variable: str, *, default: bool = True) -> bool:
    value = _text(variable).lower()
    if not value:
        return default
    if value in ("1", "true", "yes", "on"):
        return True
    if value in ("0", "false", "no", "off"):
        return False
    raise ValueError(f"{variable}: expected 0 or 1, got {_text(variable)!r}")


def backend_name() -> str:
    return _text("PMAT_BACKEND") or "numpy"


def float_name() -> str:
    name = _text("PMAT_FLOATX").lower() or "float64"
    if name not in ("float32", "float64"):
        raise ValueError(f"PMAT_FLOATX: expected float32 or float64, got {_text('PMAT_FLOATX')!r}")
    return name


def jit_enabled() -> bool:
    return _switch("PMAT_JIT")


def fusion_enabled() -> bool:
    return _switch("PMAT_FUSE")


def pool_enabled() -> bool:
    return _switch("PMAT_CUDA_POOL")


def check_enabled() -> bool:
    return _switch("PMAT_CHECK", default=False)


def blas_name() -> str:
    name = _text("PMAT_BLAS").lower() or "nvmath"
    if name not in ("nvmath", "skcuda"):
        raise ValueError(f"PMAT_BLAS: expected nvmath or skcuda, got {_text('PMAT_BLAS')!r}")
    return name


def compiler_command() -> str:
    return _text("CXX")


def thread_count() -> int:
    text = _text("PMAT_NUM_THREADS")
    if not text:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not text.isdecimal() or not 1 <= int(text) <= 4096:
        raise ValueError(f"PMAT_NUM_THREADS: expected a whole number from 1 to 4096, got {text!r}")
    return int(text)


def cache_folder() -> str:
    if text := _text("PMAT_CACHE_DIR"):
        return os.path.abspath(os.path.expanduser(text))
    import platformdirs  # Slow to import, and needed only once a kernel is.

    return platformdirs.user_cache_dir("pmat", appauthor=False)
