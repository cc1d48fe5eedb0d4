"""Pickles from before there was a version, which hold each object's attributes as they were then.

They name these, which must stay importable: each public class in its private module, `_devices.Mirror`,
`_order.RowOrder`, `_sources.Reader` and `_sparse._Log`. `tests/samples/training_v0_*` holds them all.
"""

from typing import Any

import pmat


def upgrade(old: Any) -> None:
    """Give `old` what its `_saved` reads."""
    training = pmat.training
    if isinstance(old, training.Feed) and "_data" not in vars(old):
        old._data = [reader._source for reader in vars(old).pop("_readers")]
        old._left = None
        del vars(old)["_is_staged"]
    elif isinstance(old, training.Connector) and isinstance(old._copies, dict):
        old._copies = list(old._copies.values())
    elif isinstance(old, training.RowSlicingBlock | training.ColSlicingBlock) and "_given" not in vars(old):
        old._given = old._indexes._source.T
