"""From a backend's name to the backend, and which one is the default."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

from pmat._ir.failures import named_failures
from pmat._process import environment, journal, reproducibility
from pmat._process.choices import Choice
from pmat._process.forking import no_fork
from pmat.backends._interface import Backend
from pmat.errors import BackendError

_T = TypeVar("_T")

_started: dict[str, Backend] = {}
_chosen_for_process: Backend | None = None
chosen_for_context: ContextVar[Backend | None] = ContextVar("pmat_backend", default=None)


def _forget_devices() -> None:
    """A forked child cannot use its parent's devices. Asking for one again then says so."""
    for key in [key for key in _started if key.startswith("cuda")]:
        del _started[key]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_devices)


def checked_if_asked(backend: Backend) -> Backend:
    """A backend that has just been made, with its kernels wrapped in checks under `PMAT_CHECK=1`."""
    if environment.check_enabled():
        with no_fork:
            from pmat.backends._checking.kernels import install

        install(backend)
    return backend


def host() -> Backend:
    if "numpy" not in _started:
        with no_fork:
            from pmat.backends._numpy.backend import NumpyBackend

            waits = environment.waits_for_compiler() or environment.check_enabled()
            backend = checked_if_asked(NumpyBackend(jit=environment.jit_enabled(), waits=waits))
        if environment.reproducible_enabled():
            _require_own_kernels("PMAT_REPRODUCIBLE", backend)
        _started.setdefault("numpy", backend)
    journal.depends_on(_started, "numpy")
    return _started["numpy"]


def _require_own_kernels(name: str, backend: Any) -> None:
    if cause := backend.why_irreproducible():
        raise BackendError(f"{name}: the same bits cannot be promised, because {cause}")


def _device(name: str, index: int) -> Backend:
    key = f"cuda:{index}"
    if key not in _started:
        with no_fork:
            from pmat.backends._cuda.backend import CudaBackend

        with named_failures(name):
            _started.setdefault(key, checked_if_asked(CudaBackend(index)))
    journal.depends_on(_started, key)
    return _started[key]


def named(name: str, typ: object) -> Backend:
    """The backend called `typ`, started if need be. `name` is the op to blame if that fails."""
    text = "".join(typ.split()).lower() if isinstance(typ, str) else ""
    kind, colon, index = text.partition(":")
    if text in ("numpy", "cpu"):  # The second is NumPy's own name for its device.
        return host()
    if kind == "cuda" and (not colon or index.isdecimal()):
        return _device(name, int(index or 0))
    if text == "auto":
        if "auto" not in _started:
            _started["auto"] = _device(name, 0) if "cuda" in available_backends() else host()
        journal.depends_on(_started, "auto")
        return _started["auto"]
    raise BackendError(f"{name}: unknown backend {typ!r}; use 'numpy', 'cuda', 'cuda:N' or 'auto'")


def default(name: str) -> Backend:
    if chosen := chosen_for_context.get():
        return chosen
    journal.depends_on(globals(), "_chosen_for_process")
    return _chosen_for_process or named(f"{name}: PMAT_BACKEND", environment.backend_name())


def resolve(name: str, typ: str | None) -> Backend:
    return default(name) if typ is None else named(name, typ)


def unpickling_backend(name: str, device_id: int | None) -> Backend:
    """Where a matrix that was pickled on `device_id` belongs here. This starts no GPU but the default one."""
    if device_id is None:
        return host()
    # The default comes first: each worker of a cluster has its own GPU, whatever the sender's number was.
    if (chosen := default(name)).device_id is not None:
        return chosen
    return _started.get(f"cuda:{device_id}", chosen)


def owner_of(name: str, address: int, index: int | None) -> Backend:
    """The device that holds another library's array. An empty one has no address, and may give an `index`."""
    from pmat.backends._cuda import driver
    from pmat.backends._cuda.backend import CudaBackend

    context = 0
    if address:
        with named_failures(name):
            index, context = driver.home_of(address)
    elif index is None:
        index = default(name).device_id or 0
    backend = _device(name, index)
    assert isinstance(backend, CudaBackend)
    if context not in (0, backend.device.context.handle):
        raise ValueError(
            f"{name}: the device array is not in its GPU's primary context, so work on it cannot be ordered; "
            "import pycuda.autoprimaryctx in place of pycuda.autoinit"
        )
    return backend


def set_backend(name: str | None) -> None:
    """Choose the default backend for the whole process.

    Args:
        name: `"numpy"`, `"cuda"`, `"cuda:N"`, or `"auto"` for CUDA if it is usable. `None` goes back to
            `PMAT_BACKEND`.

    Raises:
        BackendError: The backend is unknown or unusable.

    Example:
        >>> pmat.set_backend("numpy")
        >>> pmat.ones(1).typ
        'numpy'
        >>> pmat.set_backend(None)
    """
    global _chosen_for_process
    _chosen_for_process = None if name is None else named("set_backend", name)


def use_backend(name: str) -> Choice:
    """Choose the default backend inside a `with` block, for this thread or task alone.

    Args:
        name: `"numpy"`, `"cuda"`, `"cuda:N"`, or `"auto"` for CUDA if it is usable.

    Returns:
        A context manager.

    Raises:
        BackendError: The backend is unknown or unusable.

    Example:
        >>> with pmat.use_backend("numpy"):
        ...     pmat.ones(1).typ
        'numpy'
    """
    return Choice(partial(use_backend, name), chosen_for_context, partial(named, "use_backend", name))


def reproducible(on: bool = True) -> Choice:
    """Get the same bits on every backend, layout and number of threads, inside a `with` block.

    It holds for this thread or task alone. Products and factorisations run on pmat's own kernels, and an op
    that only a vendor's library computes raises `BackendError`.

    Args:
        on: `False` steps outside the mode, whether an outer block or `PMAT_REPRODUCIBLE=1` turned it on.

    Returns:
        A context manager, which also serves as a decorator, but not of a generator or coroutine.

    Raises:
        BackendError: pmat's own kernels cannot run, as under `PMAT_JIT=0`.
        TypeError: `on` is not a bool.

    Example:
        >>> x = pmat.arange(600.0).reshape(2, 300).sqrt()
        >>> with pmat.reproducible():
        ...     (x @ x.T)[0, 1].item() == (x[0] @ x[1]).item()
        True
    """
    if on not in (False, True):
        raise TypeError(f"reproducible: expected True or False, got {on!r}")
    return Choice(partial(reproducible, on), reproducibility.chosen, partial(_checked_mode, bool(on)))


def _checked_mode(on: bool) -> bool:
    if on:
        _require_own_kernels("reproducible", host())
    return on


def on_backend(backend: Backend, function: Callable[..., _T], *arguments: object) -> _T:
    """As `use_backend`, but in a copy of the context, so that not even Ctrl-C can leave it in force."""
    context = copy_context()
    context.run(chosen_for_context.set, backend)
    return context.run(function, *arguments)


def get_backend() -> str:
    """The default backend's name.

    Returns:
        `"numpy"`, `"cuda"`, or `"cuda:N"` for a device other than the first.

    Raises:
        BackendError: `PMAT_BACKEND` names one that is unknown or unusable.

    Example:
        >>> pmat.get_backend()
        'numpy'
    """
    return default("get_backend").name


def available_backends() -> list[str]:
    """The kinds of backend that work on this machine. `python -m pmat` says why another does not.

    Returns:
        `["numpy"]` or `["numpy", "cuda"]`.

    Example:
        >>> "numpy" in pmat.available_backends()
        True
    """
    try:
        _device("available_backends", 0)
    except BackendError:
        return ["numpy"]
    return ["numpy", "cuda"]


def names() -> tuple[str, ...]:
    """Every backend's name. This starts no GPU but the first."""
    if "cuda" not in available_backends():
        return ("numpy",)
    from pmat.backends._cuda import driver

    return ("numpy", "cuda", *(f"cuda:{index}" for index in range(1, driver.start().Device.count())))


def synchronize() -> None:
    """Wait until every device in use has finished its queued work.

    Raises:
        BackendError: The queued work failed.

    Example:
        >>> x = pmat.ones(2) * 2
        >>> pmat.synchronize()
    """
    with named_failures("synchronize"):
        for backend in set(_started.values()):
            backend.synchronize()
