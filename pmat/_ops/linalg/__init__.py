"""Products, norms and factorisations."""

# Old pickles name these functions here.
from pmat._ops.linalg.product import at_operator, dot

__all__ = ["at_operator", "dot"]
