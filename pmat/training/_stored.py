"""How the training pieces are pickled and copied. Users keep pickles, so every version must stay readable."""

from typing import Any, ClassVar

import pmat
from pmat.training import _checks, _old_pickles

_KEY, _VERSION = "pmat.training", 1


class Stored:
    """Is stored as the fields of `_saved`, beside its public attributes and those of a user's subclass.

    Every matrix that a user can hold is stored as that very object, so that pickle's memo keeps the sharing.
    `_restore` may not keep a view of another's matrix, which its owner may yet `rebind`.
    """

    _private: ClassVar[str] = ""
    """The attributes that `_restore` makes, with spaces between."""

    def _saved(self) -> dict[str, Any]:
        return {}

    def _restore(self, saved: dict[str, Any]) -> None:
        pass

    def __getstate__(self) -> dict[str, Any]:
        attributes, private = _as_dict(super().__getstate__()), self._private.split()
        kept = {key: value for key, value in attributes.items() if key not in private}
        return {_KEY: {"version": _VERSION, **self._saved()}, **kept}

    def __setstate__(self, state: Any) -> None:
        attributes = _as_dict(state)
        if (saved := attributes.pop(_KEY, None)) is not None:
            _checks.version(f"pickle: {type(self).__name__}", saved["version"], _VERSION)
        for key, value in attributes.items():
            object.__setattr__(self, key, value)
        if saved is None:
            _old_pickles.upgrade(self)
            saved = self._saved()
        self._restore(saved)


def _as_dict(state: Any) -> dict[str, Any]:
    """Python's own state is a pair if a subclass has slots."""
    return {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)


def rebind(matrix: pmat.PMAT, view: pmat.PMAT) -> None:
    """Move a restored `matrix` into the memory of `view`, for everyone who holds it."""
    view.overwrite(matrix)
    pmat.PMAT.__init__(matrix, view, copy=False, name=matrix.name)
