"""NVRTC: from source text to an image for one GPU. It needs no driver."""

from functools import cache
from typing import Any

from pmat._ir import headers
from pmat.backends import _cache
from pmat.backends._cuda.driver import INSTALL, UNUSABLE
from pmat.backends._cuda.libraries import loading
from pmat.errors import BackendError

_OPTIONS = [
    *("--std=c++17", "--device-as-default-execution-space"),
    # These keep to IEEE 754, as the host does. Fused multiply-adds are written out where they are wanted.
    *("--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"),
]


@cache
def _nvrtc() -> Any:
    with loading(f"{UNUSABLE}NVRTC"):
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The first call loads the library.
    return nvrtc


def _checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        raise BackendError(f"NVRTC failed with {status!r}. {INSTALL}")
    return values[0] if len(values) == 1 else tuple(values)


class Compiler:
    def __init__(self, capability: tuple[int, int], driver_version: int | None = None) -> None:
        self.version: tuple[int, int] = _checked(_nvrtc().nvrtcVersion())
        major = self.version[0]
        if driver_version is not None and driver_version // 1000 < major:
            raise BackendError(
                f"{UNUSABLE}the driver is for CUDA {driver_version // 1000} and NVRTC for "
                f"CUDA {major}. Update the NVIDIA driver, or install the cuda12 extra in place of cuda"
            )
        wanted = 10 * capability[0] + capability[1]
        known = _checked(_nvrtc().nvrtcGetSupportedArchs())
        if wanted < min(known):
            raise BackendError(
                f"{UNUSABLE}the GPU is sm_{wanted} and NVRTC {major} starts at "
                f"sm_{min(known)}. The cuda12 extra reaches back to sm_70; or use the numpy backend"
            )
        # For a GPU that is newer than NVRTC, the driver finishes the job from PTX.
        self.target = f"sm_{wanted}" if wanted in known else f"compute_{max(a for a in known if a < wanted)}"
        self._options = [*_OPTIONS, f"--gpu-architecture={self.target}"]

    def key(self, source: str) -> list[str]:
        return [headers.self_contained(source), *self._options, f"NVRTC {self.version}"]

    def compile(self, source: str) -> bytes:
        key = self.key(source)
        return _cache.fetch(key, lambda: self._build(key[0]))

    def _build(self, text: str) -> bytes:
        nvrtc, options = _nvrtc(), [option.encode() for option in self._options]
        program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))

        def output(kind: str) -> bytes:
            buffer = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
            _checked(getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer))
            return bytes(buffer)

        try:
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
            if status:
                log = output("ProgramLog").rstrip(b"\0").decode(errors="replace")
                raise BackendError(f"NVRTC could not compile a kernel for {self.target} ({status!r}):\n{log}")
            return output("CUBIN" if self.target.startswith("sm_") else "PTX")
        finally:
            nvrtc.nvrtcDestroyProgram(program)
