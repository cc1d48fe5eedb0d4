"""`grad` and its relatives: from trees of arguments and results to lists of matrices, and back."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from pmat._autodiff.pullback import Pullback
from pmat._compile.fuse import Fused
from pmat._ir.layout import dense
from pmat._runtime import arguments, foreign, gate, transfer, trees
from pmat._runtime.matrix import PMAT, allocate

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]


def _floats(name: str, leaves: Sequence[Any], paths: Callable[[], Any], others: Sequence[Any]) -> list[PMAT]:
    """The leaves as matrices of real floats. Host data joins the first matrix of these or of the others."""
    like = next((x for x in (*leaves, *others) if isinstance(x, PMAT)), None)
    matrices = []
    for place, leaf in enumerate(leaves):
        try:
            matrices.append(x := gate.as_matrix(name, leaf, like))
        except TypeError:
            found = str(getattr(leaf, "dtype", f"a {type(leaf).__name__}"))
        else:
            if x.dtype.kind == "f":
                continue
            found = str(x.dtype)
        raise TypeError(f"{name}: {[*paths()][place]} is {found}, but a derivative needs float32 or float64")
    return matrices


class _Call:
    """One differentiated call of a user's function."""

    def __init__(
        self, name: str, function: Function, argnums: Argnums, has_aux: bool, given: Any, keywords: Any
    ) -> None:
        places = [_position(name, each, len(given)) for each in arguments.integers(name, "argnums", argnums)]
        if len(set(places)) < len(places):
            raise ValueError(f"{name}: argnums {argnums} names an argument twice")
        leaves, structure = trees.flatten(tuple(given[place] for place in places))
        assert structure
        self._structure = structure if isinstance(argnums, Sequence) else structure.children[0]

        def paths() -> list[str]:
            pairs = zip(places, structure.children, strict=True)
            return [path for place, tree in pairs for path in trees.paths(tree, f"argument {place}")]

        def run(copies: list[PMAT]) -> tuple[list[PMAT], Any]:
            passed = [*given]
            for place, tree in zip(places, trees.unflatten(structure, copies), strict=True):
                passed[place] = tree
            result, aux = function(*passed, **keywords), None
            if has_aux:
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise TypeError(
                        f"{name}: with has_aux the function must return a pair, got {_kind(result)}"
                    )
                result, aux = result
            results, form = trees.flatten(result, by_name=name in ("jacobian", "hessian"))
            return _floats(name, results, lambda: trees.paths(form, "the result"), copies), (form, aux)

        self.inputs = _floats(name, leaves, paths, given)
        self.pullback = Pullback(name, run, self.inputs)
        self.results, (self.form, self.aux) = self.pullback.results, self.pullback.extra

    def like_inputs(self, cotangents: Sequence[PMAT]) -> Any:
        return trees.unflatten(self._structure, cotangents)


def _kind(result: object) -> str:
    return f"a matrix of shape {result.shape}" if isinstance(result, PMAT) else f"a {type(result).__name__}"


def _empty(name: str, like: PMAT, *shape: int) -> PMAT:
    return allocate(name, dense(like._layout.backend, like.dtype, shape))


def _position(name: str, place: int, count: int) -> int:
    if not -count <= place < count:
        raise TypeError(f"{name}: argnums names argument {place}, but the call has {count} by position")
    return place % count


class _Derivative:
    """`run` takes a name, the options, a function, and the arguments and keywords of a call."""

    def __init__(self, name: str, run: Function, function: Function, argnums: Argnums, has_aux: bool) -> None:
        functools.update_wrapper(self, function, ("__module__", "__name__"), ())
        self._name, self._run, self._function, self._options = name, run, function, (argnums, has_aux)

    def __call__(self, /, *given: Any, **keywords: Any) -> Any:
        return self._run(self._name, *self._options, self._function, given, keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr(sys.modules["pmat"], self._name), (self._function, *self._options)


def _transformed(name: str, run: Function, function: Function, argnums: Argnums, has_aux: bool) -> Function:
    arguments.check_callable(name, function)
    places = arguments.integers(name, "argnums", argnums)
    derivative = _Derivative(name, run, function, places if np.ndim(argnums) else places[0], has_aux)
    return function._around(derivative) if isinstance(function, Fused) else derivative


def _value_and_gradient(name: str, argnums: Argnums, has_aux: bool, function: Function, *passed: Any) -> Any:
    call = _Call(name, function, argnums, has_aux, *passed)
    if call.form is not None or call.results[0].shape:
        raise TypeError(
            f"{name}: the result must be a scalar, got {_kind(trees.unflatten(call.form, call.results))}; "
            "sum it, pass has_aux=True, or use jacobian()"
        )
    (value,) = call.results
    gradient = call.like_inputs(call.pullback([_empty(name, value).fill(1)], is_last=True))
    if name == "value_and_grad":
        return (value, call.aux) if has_aux else value, gradient
    return (gradient, call.aux) if has_aux else gradient


def grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a scalar.

    Args:
        function: It gets copies of the differentiated arguments, and may write them.
        argnums: The position of the argument to differentiate, or a tuple of several. Each is floats: a
            matrix, host data, `FlatParameters`, or tuples, lists and dicts of those.
        has_aux: Whether `function` returns a pair, whose second part is passed on.

    Returns:
        A function of the same arguments that returns the gradient, in the structure of the argument, or
        `(gradient, aux)`. It is fused if `function` is.

    Raises:
        TypeError: On a call: an argument is not floats, the result is not a scalar, an op has no
            derivative, or a differentiated value is taken to the host.

    Example:
        >>> pmat.grad(lambda x: (x * x).sum())(PMAT([1.0, 2.0])).tolist()
        [2.0, 4.0]
    """
    return _transformed("grad", _value_and_gradient, function, argnums, has_aux)


def value_and_grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function's value and its gradient, from one run of it.

    Args:
        function: As for `grad`.
        argnums: As for `grad`.
        has_aux: As for `grad`.

    Returns:
        A function that returns `(value, gradient)`, or `((value, aux), gradient)`.

    Raises:
        TypeError: As for `grad`.

    Example:
        >>> value, gradient = pmat.value_and_grad(lambda p: p["a"] * p["b"])({"a": 2.0, "b": 3.0})
        >>> value.item(), gradient["a"].item()
        (6.0, 3.0)
    """
    return _transformed("value_and_grad", _value_and_gradient, function, argnums, has_aux)


def vjp(function: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Run a function, and get the product of any vector with its Jacobian there.

    Args:
        function: As for `grad`, but it may return any tree of floats.
        *primals: Its arguments, which are all differentiated.
        has_aux: As for `grad`.

    Returns:
        `(result, pullback)`, or `(result, pullback, aux)`. The pullback takes a cotangent like the result,
        and returns a tuple with one like each argument. It reads the function's constants again, so they
        must not have changed.

    Raises:
        TypeError: As for `grad`. From the pullback: the cotangent has another structure.
        ValueError: From the pullback: the cotangent has another shape.

    Example:
        >>> y, pullback = pmat.vjp(lambda x: x * x, PMAT([1.0, 2.0]))
        >>> pullback(PMAT([1.0, 10.0]))[0].tolist()
        [2.0, 40.0]
    """
    arguments.check_callable("vjp", function)
    call = _Call("vjp", function, range(len(primals)), has_aux, primals, {})

    def pullback(cotangent: Any) -> Any:
        seeds = shaped_like("vjp", "the cotangent", cotangent, call.form, [y._layout for y in call.results])
        return call.like_inputs(call.pullback(seeds))

    # The caller may write these, and rules may need the values.
    leaves, structure = trees.flatten((trees.unflatten(call.form, call.results), call.aux))
    result, aux = trees.unflatten(structure, (x.copy() if isinstance(x, PMAT) else x for x in leaves))
    return (result, pullback, aux) if has_aux else (result, pullback)


def shaped_like(name: str, role: str, tree: Any, form: trees.Structure, layouts: Sequence[Any]) -> list[Any]:
    """The leaves of a cotangent, with None for each that is missing, or has no layout to follow."""
    leaves = trees.leaves_at(form, tree)
    if leaves is None:
        raise TypeError(f"{name}: {role} does not have the structure of what it is the cotangent of")
    for place, (leaf, model) in enumerate(zip(leaves, layouts, strict=True)):
        x = leaves[place] = None if leaf is None or model is None else foreign.wrapped(name, leaf)
        if x is not None and x.shape != model.shape:
            path = [*trees.paths(form, role)][place]
            raise ValueError(f"{name}: {path} has shape {x.shape}, but needs {model.shape}")
    return leaves


def _unit_vectors(name: str, models: Sequence[PMAT]) -> Any:
    """For each element of each model in turn: its place, and seeds that are 1 there alone."""
    for place, model in enumerate(models):
        for index in range(model.size):
            unit = _empty(name, model, model.size).fill(0)
            unit[index] = 1
            seeds = [unit.reshape(model.shape) if at == place else None for at in range(len(models))]
            yield place, index, seeds


def _blocks(name: str, call: _Call) -> list[list[PMAT]]:
    """For each result and input, a matrix with a row for each element of the result."""
    results, inputs, pullback = call.results, call.inputs, call.pullback
    blocks = [[_empty(name, x, y.size, *x.shape) for x in inputs] for y in results]
    if pullback.is_opaque or sum(y.size for y in results) <= 2 * sum(x.size for x in inputs):
        for place, index, seeds in _unit_vectors(name, results):
            for block, row in zip(blocks[place], pullback(seeds), strict=True):
                block[index] = row
        return blocks
    # A pullback is linear, so its own pullback gives a column at a time.
    zeros = [_empty(name, y, *y.shape).fill(0) for y in results]
    pushforward = Pullback(name, lambda seeds: (pullback(seeds, is_last=True), None), zeros)
    for place, index, seeds in _unit_vectors(name, inputs):
        for of_result, column in zip(blocks, pushforward(seeds), strict=True):
            column = transfer.copied(name, column, backend=of_result[place]._layout.backend, order="C")
            of_result[place].reshape(column.size, inputs[place].size)[:, index] = column.reshape(-1)
    return blocks


def _jacobian(name: str, argnums: Argnums, has_aux: bool, function: Function, *passed: Any) -> Any:
    call = _Call(name, function, argnums, has_aux, *passed)
    rows = [
        call.like_inputs([block.reshape((*y.shape, *block.shape[1:])) for block in row])
        for y, row in zip(call.results, _blocks(name, call), strict=True)
    ]
    result = trees.unflatten(call.form, rows)
    return (result, call.aux) if has_aux else result


def jacobian(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The derivative of each element of a function's result by each element of an argument.

    It takes one pass for each element of the result, or of the argument if that has far fewer.

    Args:
        function: As for `grad`, but it may return any tree of floats.
        argnums: As for `grad`.
        has_aux: As for `grad`.

    Returns:
        A function that returns the Jacobian, or `(jacobian, aux)`. That has the structure of the result,
        with that of the argument in place of each matrix, and the result's axes before the argument's.

    Raises:
        TypeError: As for `grad`.

    Example:
        >>> pmat.jacobian(lambda x: x * x[0])(PMAT([2.0, 3.0])).tolist()
        [[4.0, 0.0], [3.0, 2.0]]
    """
    return _transformed("jacobian", _jacobian, function, argnums, has_aux)


def _hessian(name: str, argnums: Argnums, has_aux: bool, function: Function, *passed: Any) -> Any:
    first = _Derivative(name, _jacobian, function, argnums, has_aux)
    return _jacobian(name, argnums, has_aux, first, *passed)


def hessian(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The second derivatives of a function: the Jacobian of its Jacobian.

    Args:
        function: As for `jacobian`.
        argnums: As for `grad`.
        has_aux: As for `grad`.

    Returns:
        A function that returns the Hessian, or `(hessian, aux)`. For a scalar function of a vector, that is
        a square matrix.

    Raises:
        TypeError: As for `grad`.

    Example:
        >>> pmat.hessian(lambda x: x[0] * x[1] ** 2)(PMAT([2.0, 3.0])).tolist()
        [[0.0, 6.0], [6.0, 4.0]]
    """
    return _transformed("hessian", _hessian, function, argnums, has_aux)
