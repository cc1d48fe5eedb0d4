"""cudamat's `learn` module."""

from pmat.compat.cudamat import _calls, _fused, _matrix

__all__ = ["mult_by_sigmoid_deriv"]


@_calls.public_call
def mult_by_sigmoid_deriv(target: _matrix.CUDAMatrix, acts: _matrix.CUDAMatrix) -> _matrix.CUDAMatrix:
    """`target *= acts * (1 - acts)`, for backpropagation through logistic units.

    Args:
        target: The gradient, a `CUDAMatrix`.
        acts: The units' outputs, of the same shape.

    Returns:
        The target.

    Example:
        >>> from pmat.compat import cudamat as cm
        >>> grad = cm.CUDAMatrix([[8, 8]])
        >>> cm.learn.mult_by_sigmoid_deriv(grad, cm.CUDAMatrix([[0.5, 1]])).asarray().tolist()
        [[2.0, 0.0]]
    """
    values = _matrix.values_of("target", target)
    _fused.mult_by_sigmoid_deriv(values, _matrix.values_of("acts", acts, values.shape))
    return target
