"""The exception types that pmat adds to Python's."""

__all__ = ["BackendError", "ParityError"]


class BackendError(RuntimeError):
    """A backend is unknown or unusable. The message gives the cause and the cure."""


class ParityError(AssertionError):
    """A backend disagrees with plain NumPy, as `PMAT_CHECK=1` or `pmat.testing.assert_parity` found."""
