"""Where a matrix lives."""

from pmat import PMAT


def backend_of(matrix: PMAT) -> str:
    """The `typ` that puts another matrix on the same device."""
    return matrix.typ if matrix.device_id is None else f"{matrix.typ}:{matrix.device_id}"
