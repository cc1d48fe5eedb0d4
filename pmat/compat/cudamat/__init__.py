"""cudamat's API, on pmat's default backend. `install()` makes `import cudamat` give it."""

import sys as _sys
from collections.abc import Sequence

import pmat
from pmat import PMAT
from pmat.compat.cudamat import _calls, _fused, _matrix, learn
from pmat.compat.cudamat._calls import CUDAMatException
from pmat.compat.cudamat._matrix import CUDAMatrix, reformat

__all__ = [
    "CUDAMatException",
    "CUDAMatrix",
    "abs",
    "correlate",
    "cublas_init",
    "cublas_shutdown",
    "cuda_set_device",
    "cuda_sync_threads",
    "dot",
    "empty",
    "exp",
    "gamma",
    "init",
    "install",
    "learn",
    "lgamma",
    "log",
    "log_1_plus_exp",
    "mean",
    "pow",
    "reformat",
    "shutdown",
    "sigmoid",
    "soft_threshold",
    "sqrt",
    "sum",
    "tanh",
    "vdot",
    "where",
]


def empty(shape: Sequence[int]) -> CUDAMatrix:
    """Make a matrix whose values are undefined.

    Args:
        shape: The rows and the columns.

    Returns:
        A new matrix, which has no `numpy_array` yet.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.empty((1, 2)).assign(3).asarray().tolist()
        [[3.0, 3.0]]
    """
    return _matrix.wrap(pmat.empty(shape, "float32", order="F"))


def sum(mat: CUDAMatrix, axis: int, target: CUDAMatrix | None = None, mult: float = 1.0) -> CUDAMatrix:
    """The sums along an axis.

    Args:
        mat: A `CUDAMatrix`.
        axis: 0 to sum each column, which gives a row, or 1 to sum each row, which gives a column.
        target: A `CUDAMatrix` of the result's shape to write into.
        mult: A factor for the sums.

    Returns:
        The target, or else a new matrix.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.sum(cm.CUDAMatrix([[1, 2], [3, 4]]), 0).asarray().tolist()
        [[4.0, 6.0]]
    """
    return _matrix.checked("mat", mat).sum(axis, target, mult)


def mean(mat: CUDAMatrix, axis: int, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The means along an axis.

    Returns:
        The target, or else a new matrix.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.mean(cm.CUDAMatrix([[1, 2], [3, 4]]), 0).asarray().tolist()
        [[2.0, 3.0]]
    """
    return _matrix.checked("mat", mat).mean(axis, target)


def dot(
    m1: CUDAMatrix, m2: CUDAMatrix, target: CUDAMatrix | None = None, beta: float = 0.0, alpha: float = 1.0
) -> CUDAMatrix:
    """`alpha * m1 @ m2 + beta * target`.

    Args:
        m1: The left factor, a `CUDAMatrix`.
        m2: The right factor.
        target: A `CUDAMatrix` of the result's shape to write into.
        beta: A factor for the target's present values, if there is a target. With 0 they are not read.
        alpha: A factor for the product.

    Returns:
        The target, or else a new matrix.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> x = cm.CUDAMatrix([[1, 2]])
        >>> cm.dot(x, x.T, alpha=2).asarray().tolist()
        [[10.0]]
    """
    return _matrix.product(m1, m2, target, alpha, beta)


def vdot(m1: CUDAMatrix, m2: CUDAMatrix) -> float:
    """The sum of the elementwise product.

    Args:
        m1: A `CUDAMatrix`.
        m2: Another of the same shape.

    Returns:
        A Python float.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.vdot(cm.CUDAMatrix([[1, 2]]), cm.CUDAMatrix([[3, 4]]))
        11.0
    """
    first = _matrix.values_of("m1", m1)
    return float(_fused.vdot(first, _matrix.values_of("m2", m2, first.shape)))


def sigmoid(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """`1 / (1 + exp(-mat))`.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.sigmoid(cm.CUDAMatrix([[0, 100]])).asarray().tolist()
        [[0.5, 1.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.sigmoid, target)


def tanh(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The hyperbolic tangent.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.tanh(cm.CUDAMatrix([[0, -100]])).asarray().tolist()
        [[0.0, -1.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.tanh, target)


def abs(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The absolute value.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.abs(cm.CUDAMatrix([[-1, 2]])).asarray().tolist()
        [[1.0, 2.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.abs, target)


def log(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The natural logarithm.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.log(cm.CUDAMatrix([[1, 0]])).asarray().tolist()
        [[0.0, -inf]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.log, target)


def exp(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """e to the power of each element.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.exp(cm.CUDAMatrix([[0, -np.inf]])).asarray().tolist()
        [[1.0, 0.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.exp, target)


def sqrt(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The square root.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.sqrt(cm.CUDAMatrix([[4, 9]])).asarray().tolist()
        [[2.0, 3.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.sqrt, target)


def gamma(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The gamma function.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.gamma(cm.CUDAMatrix([[4, 5]])).asarray().tolist()
        [[6.0, 24.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.gamma, target)


def lgamma(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The logarithm of the absolute value of the gamma function.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> round(cm.lgamma(cm.CUDAMatrix([[3]])).asarray().item(), 3)
        0.693
    """
    return _matrix.checked("mat", mat)._map(PMAT.lgamma, target)


def log_1_plus_exp(mat: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """`log(1 + exp(mat))`, without overflow.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.log_1_plus_exp(cm.CUDAMatrix([[-1000, 1000]])).asarray().tolist()
        [[0.0, 1000.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.softplus, target)


def soft_threshold(mat: CUDAMatrix, alpha: float, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """`sign(mat) * max(0, abs(mat) - alpha)`.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.soft_threshold(cm.CUDAMatrix([[-3, 1]]), 2).asarray().tolist()
        [[-1.0, 0.0]]
    """
    return _matrix.checked("mat", mat).apply_soft_threshold(alpha, target)


def pow(mat: CUDAMatrix, p: CUDAMatrix | float, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """`mat ** p`.

    Args:
        mat: A `CUDAMatrix`.
        p: A `CUDAMatrix` of the same shape, or a number.
        target: A `CUDAMatrix` of the result's shape to write into.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.pow(cm.CUDAMatrix([[2, 3]]), 2).asarray().tolist()
        [[4.0, 9.0]]
    """
    return _matrix.checked("mat", mat)._map(PMAT.pow, target, mat._operand(p))


def where(
    condition_mat: CUDAMatrix, if_mat: CUDAMatrix, else_mat: CUDAMatrix, target: CUDAMatrix | None = None
) -> CUDAMatrix:
    """Choose between two matrices, element by element.

    Args:
        condition_mat: A `CUDAMatrix`.
        if_mat: The values for where it is not 0, of the same shape.
        else_mat: The values for where it is 0.
        target: A `CUDAMatrix` of the result's shape to write into.

    Returns:
        The target, or without one `condition_mat`, overwritten.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> condition = cm.CUDAMatrix([[1, 0]])
        >>> cm.where(condition, cm.CUDAMatrix([[5, 6]]), cm.CUDAMatrix([[7, 8]])).asarray().tolist()
        [[5.0, 8.0]]
    """
    shape = _matrix.checked("condition_mat", condition_mat).shape
    choices = _matrix.values_of("if_mat", if_mat, shape), _matrix.values_of("else_mat", else_mat, shape)
    return condition_mat._map(PMAT.where, target, *choices)


def correlate(mat: CUDAMatrix, kernel: CUDAMatrix, target: CUDAMatrix | None = None) -> CUDAMatrix:
    """The cross-correlation with a centred kernel, taking 0 beyond the edges.

    Args:
        mat: A `CUDAMatrix`.
        kernel: A `CUDAMatrix` with odd numbers of rows and columns.
        target: A `CUDAMatrix` of the result's shape to write into.

    Returns:
        The target, or else a new matrix.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.correlate(cm.CUDAMatrix([[1, 2, 3]]), cm.CUDAMatrix([[1, 0, 10]])).asarray().tolist()
        [[20.0, 31.0, 2.0]]
    """
    values = _matrix.values_of("mat", mat)
    target = _matrix.destination(target, values.shape, values)
    values.correlate(_matrix.values_of("kernel", kernel), target=target._values)
    return target


# pmat starts by itself, so a program needs none of the next four.


def cublas_init(max_ones: int = 1024 * 256) -> None:
    """Start the default backend now. `init` is the same function.

    Args:
        max_ones: It has no effect, since sums have no limit here.

    Raises:
        CUDAMatException: The backend cannot start.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.cublas_init()
        >>> cm.CUDAMatrix([[1, 2]]).sum(1).asarray().tolist()
        [[3.0]]
    """
    pmat.get_backend()


def cublas_shutdown() -> None:
    """Wait for queued work. Matrices stay usable. `shutdown` is the same function.

    Raises:
        CUDAMatException: The backend fails.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> x = cm.CUDAMatrix([[1, 2]])
        >>> cm.cublas_shutdown()
        >>> x.add(1).asarray().tolist()
        [[2.0, 3.0]]
    """
    pmat.synchronize()


def cuda_set_device(dev_id: int) -> None:
    """Put new matrices on a GPU. On the NumPy backend it does nothing.

    Args:
        dev_id: The GPU's number.

    Raises:
        CUDAMatException: There is no such GPU.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> with pmat.use_backend("numpy"):
        ...     cm.cuda_set_device(1)
        ...     pmat.get_backend()
        'numpy'
    """
    if pmat.get_backend() != "numpy":
        pmat.set_backend(f"cuda:{dev_id}")


def cuda_sync_threads() -> None:
    """Wait for queued work, as is needed before reading a clock.

    Raises:
        CUDAMatException: The backend fails.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> x = cm.CUDAMatrix([[1, 2]]).add(1)
        >>> cm.cuda_sync_threads()
        >>> x.asarray().tolist()
        [[2.0, 3.0]]
    """
    pmat.synchronize()


_layer = _sys.modules[__name__]
_sys.modules[f"{__name__}._functions"] = _sys.modules[f"{__name__}._runtime"] = _layer  # For old pickles.

_calls.wrap_public_functions(_layer)
init, shutdown = cublas_init, cublas_shutdown


def install() -> None:
    """Make later imports of `cudamat`, `cudamat.cudamat` and `cudamat.learn` give this layer.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> cm.install()
        >>> import cudamat
        >>> cudamat is cm
        True
    """
    vars(_layer)["cudamat"] = _layer
    _sys.modules.update({"cudamat": _layer, "cudamat.cudamat": _layer, "cudamat.learn": learn})
