"""How a matrix is copied, pickled and lent to other libraries."""

from __future__ import annotations

import copyreg
import operator
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

from pmat import _pickling
from pmat._core.matrix import Matrix

if TYPE_CHECKING:
    from pmat._facade import PMAT


class Exchange(Matrix):
    __slots__ = ()

    def __copy__(self) -> PMAT:
        return self._facade(self, name=self._name)

    def __deepcopy__(self, memo: object) -> PMAT:
        return self.__copy__()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        state = _pickling.state_of(self, operator.index(protocol))
        if attributes := getattr(self, "__dict__", None):  # A subclass's own.
            state["attributes"] = attributes
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = _pickling.values_of(state)
        self._facade.__init__(cast("PMAT", self), values, copy=False, name=state["name"])
        if "attributes" in state:
            vars(self).update(state["attributes"])
