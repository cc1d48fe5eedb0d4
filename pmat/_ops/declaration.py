"""Ops of one family differ only in their records, so each is declared by a signature and a docstring."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from pmat._runtime.matrix import Matrix
from pmat._runtime.shortcuts import shortcut

Data: TypeAlias = Matrix | ArrayLike
"""A matrix, a scalar, or anything that `np.asarray` takes."""

Declaration = TypeVar("Declaration", bound=Callable[..., Any])

TARGET = "target: A matrix of the result's shape to write into. It may overlap the operands."
INPLACE = "inplace: Whether to write into `x`."
RESULT = "The target, or else a new matrix."
BAD_TARGET = "The target has another shape or backend, or is read-only."
BAD_CAST = "The result cannot be cast to the target's dtype by NumPy's `same_kind` rule."


def declared(
    declaration: Declaration,
    body: Callable[..., Any],
    arguments: list[str],
    value_error: str = "",
    type_error: str = "",
) -> Declaration:
    """`body` under the declaration's name and signature, with its family's sections in the docstring."""
    errors = [f"ValueError: {value_error}{BAD_TARGET}", f"TypeError: {type_error}{BAD_CAST}"]
    sections = {"Args": arguments, "Returns": [RESULT], "Raises": errors}
    summary, _, example = (declaration.__doc__ or "").partition("Example:")
    indent = summary[len(summary.rstrip(" ")) :]  # Some Pythons take it out of docstrings, and some do not.
    shared = "".join(
        f"{indent}{head}:" + f"\n{indent}    ".join(["", *lines]) + "\n\n" for head, lines in sections.items()
    )
    if body is not declaration:
        functools.update_wrapper(body, declaration)
    body.__doc__ = f"{summary.rstrip()}\n\n{shared}{indent}Example:{example}"
    return shortcut(body)  # type: ignore[return-value]
