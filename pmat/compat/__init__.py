"""Stand-ins for older matrix libraries, so that code written for them runs unchanged.

They are built on pmat's public API alone.
"""

from pmat.compat import cudamat, urbansim

__all__ = ["cudamat", "urbansim"]
