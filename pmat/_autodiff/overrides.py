"""The ways in which a user changes a derivative."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from types import MethodType, ModuleType
from typing import Any

from pmat._autodiff import custom
from pmat._autodiff.transforms import Function, shaped_like
from pmat._runtime import arguments, gate, trees, watching
from pmat._runtime.matrix import PMAT


def stop_gradient(x: Any) -> Any:
    """The same values as constants, through which no gradient flows, and which may be taken to the host.

    Args:
        x: A matrix, or a tree of them. Anything else is passed on, with a warning if it holds a matrix that
            is being differentiated.

    Returns:
        A copy.

    Example:
        >>> pmat.grad(lambda x: x * pmat.stop_gradient(x))(3.0).item()
        3.0
    """
    (leaves, structure), tapes = trees.flatten(x), watching.current()
    for leaf in leaves if tapes else ():
        if not isinstance(leaf, PMAT) and custom.following([*_held_by(leaf)]):
            message = (
                f"stop_gradient: a {type(leaf).__name__} cannot be copied as a tree, so its gradient "
                "still flows; pass its matrices, alone or in tuples, lists and dicts"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return trees.unflatten(
        structure, [custom.detached("stop_gradient", x, tapes) if isinstance(x, PMAT) else x for x in leaves]
    )


def _held_by(holder: object) -> Iterator[PMAT]:
    """The matrices that its items and attributes lead to."""
    pending: list[Any] = [holder]
    seen = set()
    while pending:
        if isinstance(each := pending.pop(), PMAT):
            yield each
        elif id(each) not in seen and not isinstance(each, type | ModuleType):
            seen.add(id(each))
            items = each if isinstance(each, tuple | list | deque) else ()
            pending += *items, *(each if isinstance(each, dict) else getattr(each, "__dict__", {})).values()


class custom_vjp:
    """A function whose derivative is given by `defvjp`, and not by its ops.

    Args:
        function: The function. It runs wherever nothing is differentiated.
        nondiff_argnums: The positions of arguments that are options, and have no cotangent.

    Raises:
        TypeError: `function` is not callable.

    Example:
        >>> clip_gradient = pmat.custom_vjp(lambda x: x)
        >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (g.clip(-1, 1),))
        >>> pmat.grad(lambda x: 5 * clip_gradient(x))(2.0).item()
        1.0
    """

    __module__ = "pmat"

    def __init__(self, function: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        arguments.check_callable("custom_vjp", function)
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, getattr(function, "__name__", type(function).__name__)
        self._options = sorted(arguments.integers("custom_vjp", "nondiff_argnums", nondiff_argnums))
        self._rule: tuple[Function, Function] | None = None

    def defvjp(self, forward: Function, backward: Function) -> None:
        """Give the derivative. Either part may take values to the host, unless it is itself differentiated.

        Args:
            forward: From the function's arguments to `(result, residuals)`.
            backward: From the options, the residuals and the result's cotangent to a tuple with a
                cotangent for each other argument. `None` stands for zeros.

        Raises:
            TypeError: Either is not callable.

        Example:
            >>> log1pexp = pmat.custom_vjp(lambda x: (1 + x.exp()).log())
            >>> log1pexp.defvjp(lambda x: (log1pexp(x), x), lambda x, g: (g * x.sigmoid(),))
            >>> pmat.grad(log1pexp)(1000.0).item()
            1.0
        """
        if not (callable(forward) and callable(backward)):
            raise TypeError(f"{self._name}: defvjp takes two functions")
        self._rule = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """By name if it is a module's decorated function, which has lost that name to this object."""
        name = getattr(self, "__qualname__", "")
        is_named = getattr(inspect.getmodule(self._function), name, None) is self
        return name if is_named and self.__module__ != "__main__" else super().__reduce_ex__(protocol)

    def __call__(self, /, *given: Any, **keywords: Any) -> Any:
        name = self._name
        if not watching.current() or not (tape := custom.following(trees.flatten((given, keywords))[0])):
            return self._function(*given, **keywords)
        if self._rule is None:
            raise TypeError(f"{name}: this custom_vjp has no derivative yet; give one with defvjp()")
        if keywords or hasattr(self._function, "__defaults__"):
            (bound := inspect.signature(self._function).bind(*given, **keywords)).apply_defaults()
            given, keywords = bound.args, bound.kwargs
        options = [given[place] for place in self._options]
        if custom.following(trees.flatten((options, keywords))[0]):
            raise TypeError(f"{name}: an option or a keyword-only argument is being differentiated")
        places = [place for place in range(len(given)) if place not in self._options]
        leaves, structure = trees.flatten(tuple(given[place] for place in places))
        models = [x._layout if isinstance(x, PMAT) and x.dtype.kind == "f" else None for x in leaves]
        (forward, backward), forms, tape.is_opaque = self._rule, [], True

        def run_forward(inputs: list[Any]) -> tuple[list[Any], Any]:
            passed = dict(enumerate(given))
            passed.update(zip(places, trees.unflatten(structure, inputs), strict=True))
            pair = forward(*passed.values(), **keywords)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError(f"{name}: the forward function must return a pair (result, residuals)")
            results, form = trees.flatten(pair[0])
            forms.append(form)
            like = next(x for x in inputs if isinstance(x, PMAT))
            return [gate.as_matrix(name, x, like) for x in results], pair[1]

        def run_backward(residuals: Any, cotangents: list[Any]) -> list[PMAT | None]:
            # Copies both ways, since the user's function may write what it gets and keep what it gives.
            tree = trees.unflatten(forms[0], [x if x is None else x.copy() for x in cotangents])
            returned = backward(*options, residuals, tree)
            pulled = shaped_like(name, "what backward returns", returned, structure, models)
            return [x if x is None else x.copy() for x in pulled]

        results = custom.with_rule(name, tape, leaves, run_forward, run_backward)
        return trees.unflatten(forms[0], results)
