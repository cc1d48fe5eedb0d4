"""How a matrix is copied, pickled and lent to other libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from pmat._core.matrix import Matrix

if TYPE_CHECKING:
    from pmat._facade import PMAT


class Exchange(Matrix):
    __slots__ = ()

    def __copy__(self) -> PMAT:
        return self._facade(self, name=self._name)

    def __deepcopy__(self, memo: object) -> PMAT:
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError("pickle: a PMAT cannot be pickled; pickle its to_numpy()")
