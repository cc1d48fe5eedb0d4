"""Starting, choosing and waiting for the device. pmat starts by itself, so none of these is needed."""

import pmat
from pmat.compat.cudamat._errors import reported


@reported
def cublas_init(max_ones: int = 1024 * 256) -> None:
    """Start the default backend now. Sums have no limit here, so `max_ones` has no effect."""
    pmat.get_backend()


@reported
def cublas_shutdown() -> None:
    """Wait for queued work. Matrices stay usable."""
    pmat.synchronize()


@reported
def cuda_set_device(dev_id: int) -> None:
    """Put new matrices on this GPU. On the NumPy backend it does nothing."""
    if pmat.get_backend() != "numpy":
        pmat.set_backend(f"cuda:{dev_id}")


@reported
def cuda_sync_threads() -> None:
    """Wait for queued work."""
    pmat.synchronize()


init, shutdown = cublas_init, cublas_shutdown
