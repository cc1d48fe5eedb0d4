"""Products and norms."""

from pmat._ops.linalg.product import dot

__all__ = ["dot"]
