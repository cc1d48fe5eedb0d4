"""cudamat's `learn` module."""

from pmat.compat.cudamat import _errors, _fused, _matrix

__all__ = ["mult_by_sigmoid_deriv"]


@_errors.reported
def mult_by_sigmoid_deriv(target: _matrix.CUDAMatrix, acts: _matrix.CUDAMatrix) -> _matrix.CUDAMatrix:
    """`target *= acts * (1 - acts)`, for backpropagation through logistic units."""
    values = _matrix.values_of("target", target)
    _fused.mult_by_sigmoid_deriv(values, _matrix.values_of("acts", acts, values.shape))
    return target
