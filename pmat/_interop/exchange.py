"""How a matrix is copied, pickled, and exchanged with other libraries."""

from __future__ import annotations

import copyreg
import operator
from typing import Any, SupportsIndex, cast

from pmat._interop import export, pickling
from pmat._runtime import copying, dlpack, foreign
from pmat._runtime.matrix import PMAT, Matrix


class Exchange(Matrix):
    __slots__ = ()

    def __copy__(self) -> PMAT:
        return self._facade(self, name=self._name)

    def __deepcopy__(self, memo: object) -> PMAT:
        return self.__copy__()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        state = pickling.state_of(self, operator.index(protocol))
        if attributes := getattr(self, "__dict__", None):  # A subclass's own.
            state["attributes"] = attributes
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = pickling.values_of(state)
        self._facade.__init__(cast("PMAT", self), values, copy=False, name=state["name"])
        if "attributes" in state:
            vars(self).update(state["attributes"])

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule over this matrix's memory, as the array API standard describes."""
        return export.as_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._layout)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """Version 3 of the CUDA array interface. A matrix on the host has no such attribute."""
        return export.as_cuda_array(self)


def from_dlpack(x: Any, typ: str | None = None, *, copy: bool | None = None) -> PMAT:
    """A matrix over the memory of `x`, which has `__dlpack__` or is a capsule.

    It stays where it is unless `typ` says otherwise. `copy` is True for always, False for never, and None for
    only if need be.
    """
    if not isinstance(x, Matrix):
        with foreign.refusals("from_dlpack", x, BufferError):
            x = foreign.from_dlpack("from_dlpack", x, must_share=copy is not None and not copy)
    return copying.converted("from_dlpack", x, typ, None, copy)
