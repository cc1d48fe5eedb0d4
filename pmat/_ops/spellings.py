"""Which of NumPy's functions lead to which op. `pmat._interop.numpy.mapper` translates the arguments."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, TypeAlias

from pmat._ops.declaration import Declaration
from pmat._runtime.matrix import PMAT

Op: TypeAlias = Callable[..., Any]
Target: TypeAlias = PMAT | None
Numbers: TypeAlias = Annotated[Any, "a number, or a sequence of them, that the host needs: counts, shifts"]
Indices: TypeAlias = Annotated[Any, "a matrix of integers, or host data"]

FUNCTIONS: dict[Op, Op] = {}


class Unsupported(Exception):
    """Its text is what cannot be done, as in "with mode='wrap'". The mapper adds the name and the cure."""


def implements(*functions: Op, **fixed: Any) -> Callable[[Declaration], Declaration]:
    """NumPy's `functions`, or ufunc methods such as `np.add.reduce`, call this op with `fixed` keywords."""

    def register(op: Declaration) -> Declaration:
        FUNCTIONS.update(dict.fromkeys(functions, partial(op, **fixed) if fixed else op))
        return op

    return register
