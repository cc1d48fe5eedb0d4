"""Each library's way to compile a step. The peers load on first use."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from typing import Any
from unittest import mock

import numpy as np

import pmat
from benchmarks.programs import Array, Results
from benchmarks.replayed import Function, Library


class Replay(Library):
    def __init__(self, typ: str) -> None:
        super().__init__()
        self._typ = typ

    def compile(self, step: Function) -> Function:
        return pmat.fuse(step, replay=True)

    def asarray(self, array: Array) -> Any:
        return pmat.PMAT(array, self._typ)

    def wait(self, arrays: Any) -> None:
        pmat.synchronize()


class Jit(Library):
    """Python repeats a jitted step. NumPy does the rest, since JAX is slower there and lacks some of it."""

    def __init__(self, typ: str) -> None:
        import jax

        super().__init__()
        jax.config.update("jax_enable_x64", True)
        self._jax, self._device = jax, jax.devices("gpu" if typ == "cuda" else "cpu")[0]
        jax.config.update("jax_default_device", self._device)

    def compile(self, step: Function) -> Function:
        def traced(*arguments: Any) -> Any:
            """For the while, `np` is `jax.numpy` in the programs."""
            with ExitStack() as patches:
                for name, module in [*sys.modules.items()]:
                    if name.startswith(("benchmarks.programs.", "benchmarks.replayed.")):
                        patches.enter_context(mock.patch.object(module, "np", self._jax.numpy, create=True))
                return step(*arguments)

        return self._jax.jit(traced)  # type: ignore[no-any-return]

    def call(self, step: Function, *arguments: Any) -> Any:
        """For one call, JAX takes NumPy's arrays sooner than `device_put` does."""
        return self._timed(self._compiled(step), *arguments)

    def native(self, arrays: Any) -> Any:
        return self._jax.tree.map(self._jax.numpy.asarray, arrays)

    def plain(self, arrays: Any) -> Any:
        return self._jax.tree.map(np.asarray, arrays)

    def wait(self, arrays: Any) -> None:
        self._jax.block_until_ready(arrays)


class Loops(Jit):
    """The loop is compiled too, by `lax.scan` or `lax.while_loop`."""

    def __init__(self, typ: str) -> None:
        super().__init__(typ)
        self._loop = cache(lambda loop, *constants: self.compile(partial(loop, *constants)))

    def _scan(self, step: Function, rows: int | Results, state: Any, *fixed: Any) -> tuple[Any, Any]:
        length, arrays = (rows, ()) if isinstance(rows, int) else (None, rows)
        return self._loop(self._lax_scan, step, length)(state, arrays, fixed)  # type: ignore[no-any-return]

    def _converge(self, step: Function, most: int, state: Any, *fixed: Any) -> Any:
        return self._loop(self._lax_while, step, most)(state, fixed)

    def _lax_scan(self, step: Function, length: int | None, state: Any, rows: Results, fixed: Any) -> Any:
        return self._jax.lax.scan(lambda state, row: step(state, *row, *fixed), state, rows, length)

    def _lax_while(self, step: Function, most: int, state: Any, fixed: Any) -> Any:
        return self._jax.lax.while_loop(
            lambda now: (now[0] < most) & ~now[2],
            lambda now: (now[0] + 1, *step(now[1], *fixed)),
            (0, state, False),
        )[1]


class Inductor(Library):
    """`torch.compile` traces NumPy code as it is, though not all of it. NumPy does the rest."""

    def __init__(self, typ: str) -> None:
        import torch
        from torch.utils._pytree import tree_map_only

        super().__init__()
        self._torch, self._each, self._device = torch, tree_map_only, "cuda" if typ == "cuda" else "cpu"
        torch.zeros(1, device=self._device)  # A build without CUDA fails here.
        torch._dynamo.config.cache_size_limit = 64  # All steps count as forms of `wrap_numpy`'s one function.

    def compile(self, step: Function) -> Function:
        torch = self._torch
        return torch.compile(torch.compiler.wrap_numpy(step), fullgraph=True, dynamic=False)  # type: ignore[no-any-return]

    def native(self, arrays: Any) -> Any:
        def tensor(array: Array) -> Any:
            return self._torch.from_numpy(np.array(array)).to(self._device)

        return self._each((np.ndarray, np.generic), tensor, arrays)

    def plain(self, arrays: Any) -> Any:
        return self._each(self._torch.Tensor, lambda tensor: tensor.cpu().numpy(), arrays)

    def wait(self, arrays: Any) -> None:
        if self._device == "cuda":
            self._torch.cuda.synchronize()

    def _scan(self, step: Function, rows: int | Results, state: Any, *fixed: Any) -> tuple[Any, Any]:
        return super()._scan(step, self.native(rows), state, *fixed)


class CuPy(Library):
    """It compiles no steps, so it runs the program unchanged."""

    def __init__(self, typ: str) -> None:
        import cupy

        super().__init__()
        self._cupy = cupy

    def asarray(self, array: Array) -> Any:
        return self._cupy.asarray(array)

    def wait(self, arrays: Any) -> None:
        self._cupy.cuda.Device().synchronize()


PEERS: dict[str, Callable[[str], Library]] = {
    "jax.jit": Jit,
    "lax.scan": Loops,
    "torch.compile": Inductor,
    "CuPy": CuPy,
}
