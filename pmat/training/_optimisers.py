"""Optimisers. All that changes from step to step is in matrices, so a replayed step stays right."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

import pmat
from pmat import PMAT
from pmat.training import _checks
from pmat.training._devices import backend_of
from pmat.training._parameters import FlatParameters, Parameter
from pmat.training._sparse import SparseGradient
from pmat.training._stored import Stored
from pmat.training._touched import TouchedLines


class _Momentum(NamedTuple):
    momentum: float

    def advance(self, rate: PMAT, shares: Sequence[PMAT]) -> list[PMAT]:
        return [rate]

    def update(self, factors: Sequence[PMAT], weights: PMAT, gradient: PMAT, *state: PMAT) -> None:
        for velocity in state:
            gradient = gradient.add_mult(velocity, self.momentum, target=velocity)
        weights -= factors[0] * gradient


class _Moments(NamedTuple):
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float

    def advance(self, rate: PMAT, shares: Sequence[PMAT]) -> list[PMAT]:
        """Each share is `1 - beta**steps`: how much of its running mean comes from gradients."""
        for share, beta in zip(shares, (self.beta1, self.beta2), strict=True):
            (share * beta).add(1 - beta, target=share)
        return [rate / shares[0], 1 / shares[1].sqrt(), 1 - rate * self.weight_decay]

    def update(self, factors: Sequence[PMAT], weights: PMAT, gradient: PMAT, *state: PMAT) -> None:
        (rate, scale, kept), (mean, square) = factors, state
        (mean * self.beta1).add_mult(gradient, 1 - self.beta1, target=mean)
        (square * self.beta2).add_mult(gradient * gradient, 1 - self.beta2, target=square)
        if self.weight_decay:
            weights *= kept
        weights -= rate * mean / (square.sqrt() * scale + self.epsilon)


_Rule: TypeAlias = _Momentum | _Moments


def _update(rule: _Rule, rate: PMAT, shares: Sequence[PMAT], jobs: Sequence[Sequence[PMAT]]) -> None:
    """Each job is weights, their gradient, and their state."""
    factors = rule.advance(rate, shares)
    cast = {dtype: [x.astype(dtype, copy=False) for x in factors] for dtype in {job[0].dtype for job in jobs}}
    # A square might overflow in a narrower dtype. And a gradient may be an earlier job's weights: where it
    # is not, fusion drops the copy.
    gradients = [
        gradient.astype(np.promote_types(weights.dtype, gradient.dtype), copy=place > 0)
        for place, (weights, gradient, *_) in enumerate(jobs)
    ]
    for (weights, _, *state), gradient in zip(jobs, gradients, strict=True):
        rule.update(cast[weights.dtype], weights, gradient, *state)


# The number of lines that a sparse gradient touches changes too often for a replay.
_REPLAYED, _FUSED = pmat.fuse(_update, replay=True), pmat.fuse(_update)
_OWN = object()
_INERT = frozenset({*_Momentum._fields, *_Moments._fields, "betas", "parameters", "lr", "eps"})


def _pairs(name: str, path: str, parameters: Any, gradients: Any) -> Iterator[tuple[str, PMAT, Any]]:
    """Each matrix of weights, with how it is reached and its gradient. `_OWN` means those that it holds."""
    if isinstance(parameters, FlatParameters):
        gradients = parameters.grads if gradients is _OWN else gradients
        if isinstance(gradients, FlatParameters) and gradients._shapes != parameters._shapes:
            raise ValueError(f"{name}: the gradient of {path} has other blocks")
        yield path, parameters.flat, gradients.flat if isinstance(gradients, FlatParameters) else gradients
    elif isinstance(parameters, Parameter):
        yield path, parameters.array, parameters.grad_array if gradients is _OWN else gradients
    elif isinstance(parameters, PMAT):
        if gradients is _OWN:
            raise TypeError(f"{name}: {path} is a plain matrix, so step() needs the gradients")
        yield path, parameters, gradients
    elif isinstance(parameters, Mapping | list | tuple):
        keys = _keys(parameters)
        if gradients is not _OWN and gradients is not None and set(_keys(gradients)) != set(keys):
            raise ValueError(f"{name}: the gradients do not have the structure of {path}")
        for key in keys:
            part = gradients if gradients is _OWN or gradients is None else gradients[key]
            yield from _pairs(name, f"{path}[{key!r}]", parameters[key], part)
    elif parameters is not None:
        raise TypeError(
            f"{name}: {path} is updated in place, so it must be a PMAT, not {type(parameters).__name__}"
        )


def _keys(tree: Any) -> list[Any]:
    if isinstance(tree, list | tuple):
        return [*range(len(tree))]
    return [*tree] if isinstance(tree, Mapping) else []


def _in_range(name: str, role: str, value: object, limit: float = math.inf) -> float:
    if not 0 <= (number := _checks.number(name, role, value)) < limit:
        wanted = "finite" if limit == math.inf else f"below {limit:g}"
        raise ValueError(f"{name}: {role} must be at least 0 and {wanted}, got {number}")
    return number


class _Optimiser(Stored):
    _private = "_parameters _paths _rule _rate _shares _state _touched"
    _kind: ClassVar[Any]

    def _start(
        self, parameters: Any, learning_rate: float, rule: _Rule, names: Sequence[str], shares: int
    ) -> None:
        name = type(self).__name__
        matrices = [weights for _, weights, _ in _pairs(name, "parameters", parameters, None)]
        for matrix in matrices:
            _checks.check_float(name, matrix.dtype)
        if len({id(matrix) for matrix in matrices}) < len(matrices):
            raise ValueError(f"{name}: a matrix is among the parameters twice")
        if len(backends := {backend_of(matrix) for matrix in matrices}) != 1:
            raise ValueError(f"{name}: needs parameters on one backend, but they are on {sorted(backends)}")
        self._parameters, self._rule, (backend,) = parameters, rule, backends
        self._paths  # noqa: B018 (found now, before the parameters can change)
        self._rate = pmat.zeros((), max(x.dtype for x in matrices), backend)
        self._shares = [pmat.zeros((), "float64", backend) for _ in range(shares)]
        self._state = {key: [pmat.zeros_like(matrix) for matrix in matrices] for key in names}
        self.learning_rate = learning_rate

    def __setattr__(self, name: str, value: Any) -> None:
        # A subclass may have its own use for such a name.
        if name in _INERT and type(self) in (SGD, Adam):
            cause = f"assigning {name} has no effect; only learning_rate can change once it is made"
            warnings.warn(f"{type(self).__name__}: {cause}", RuntimeWarning, stacklevel=2)
        super().__setattr__(name, value)

    @property
    def learning_rate(self) -> PMAT:
        """A matrix of rank 0. Assigning to it copies, so a replayed step sees the change with no new trace.

        Raises:
            ValueError: A number that is assigned is negative, or not finite.

        Example:
            >>> optimiser = pmat.training.SGD(pmat.ones(2), 0.5)
            >>> optimiser.learning_rate /= 2
            >>> optimiser.learning_rate.item()
            0.25
        """
        return self._rate

    @learning_rate.setter
    def learning_rate(self, value: float | PMAT) -> None:
        if value is not self._rate:
            name = type(self).__name__
            with _checks.named_errors(name):
                self._rate.overwrite(
                    value if isinstance(value, PMAT) else _in_range(name, "learning_rate", value)
                )

    @property
    def state(self) -> dict[str, list[PMAT]]:
        """What it remembers, by name, with a matrix for each matrix of the parameters.

        Example:
            >>> optimiser = pmat.training.SGD(pmat.ones(1), 0.5, momentum=0.9)
            >>> optimiser.step([3.0])
            >>> optimiser.state["velocity"][0].tolist()
            [3.0]
        """
        return {key: [*matrices] for key, matrices in self._state.items()}

    @cached_property
    def _paths(self) -> tuple[str, ...]:
        """Not found while it is unpickled, since the parameters may come after it."""
        return tuple(path for path, _, _ in _pairs(type(self).__name__, "parameters", self._parameters, None))

    @cached_property
    def _touched(self) -> dict[tuple[int, int], TouchedLines]:
        return {}

    def step(self, gradients: Any = None) -> None:
        """Update the parameters in place.

        Args:
            gradients: In the structure of the parameters, as `pmat.grad` gives them. Each is a matrix, host
                data, a `SparseGradient`, or `None` to leave that parameter alone. By default they are the
                parameters' own `grads` or `grad_array`.

        Raises:
            ValueError: A gradient has another structure, shape or backend, or the parameters have another
                structure than at first. Nothing is written.
            TypeError: There are no gradients, or they are not real numbers.

        Example:
            >>> weights = PMAT([1.0, 2.0])
            >>> pmat.training.SGD(weights, 0.25).step(pmat.grad(lambda w: w @ w)(weights))
            >>> weights.tolist()
            [0.5, 1.0]
        """
        name, jobs, lazy = type(self).__name__, [], []
        pairs = [*_pairs(name, "parameters", self._parameters, _OWN if gradients is None else gradients)]
        if tuple(path for path, _, _ in pairs) != self._paths:  # Each would get another's state.
            raise ValueError(
                f"{name}: parameters have been added, removed or reordered; make a new optimiser, "
                "or pass None as the gradient of one that should stay"
            )
        for place, (path, weights, gradient) in enumerate(pairs):
            if gradient is None:
                continue
            gradient = _checked(name, path, weights, gradient)
            state = [each[place] for each in self._state.values()]
            if not isinstance(gradient, SparseGradient):
                jobs.append([weights, gradient, *state])
            elif len(axes := [axis for axis, log in enumerate(gradient._logs) if log.length]) == 1:
                lines = self._touched.setdefault((place, axes[0]), TouchedLines(axes[0]))
                lazy.append((lines, [weights, *state]))
                jobs.append(lines.gather(gradient, [weights, *state]))
            elif axes:  # Its rows and columns cross.
                jobs.append([weights, gradient.to_dense(), *state])
        with _checks.named_errors(name):
            (_FUSED if lazy else _REPLAYED)(self._rule, self._rate, self._shares, jobs)
        for lines, matrices in lazy:
            lines.put_back(matrices)

    def _saved(self) -> dict[str, Any]:
        held = {"parameters": self._parameters, "rate": self._rate, "shares": self._shares}
        return {**held, "state": self._state, "options": self._rule._asdict()}

    def _restore(self, saved: dict[str, Any]) -> None:
        self._parameters, self._rate, self._shares = saved["parameters"], saved["rate"], saved["shares"]
        self._state, self._rule = saved["state"], self._kind(**saved["options"])


def _checked(name: str, path: str, weights: PMAT, gradient: Any) -> Any:
    if not isinstance(gradient, PMAT | SparseGradient):
        with _checks.named_errors(name):
            gradient = pmat.asarray(gradient, typ=backend_of(weights))
    if gradient.dtype.kind == "c":
        raise TypeError(f"{name}: the gradient of {path} is complex")
    backend = backend_of(gradient) if isinstance(gradient, PMAT) else gradient._backend
    if (gradient.shape, backend) != (weights.shape, backend_of(weights)):
        raise ValueError(
            f"{name}: {path} has shape {weights.shape} on {backend_of(weights)}, "
            f"but its gradient has {gradient.shape} on {backend}"
        )
    return gradient


class SGD(_Optimiser):
    """Gradient descent: `velocity = momentum * velocity + gradient`, then `weights -= rate * velocity`.

    Args:
        parameters: A matrix, a `Parameter` or `FlatParameters`, or tuples, lists and dicts of those.
        learning_rate: Its first value.
        momentum: From 0 to below 1. With 0 there is no state.

    Raises:
        TypeError: A parameter is not a PMAT of floats.
        ValueError: A number is out of range, or the parameters are not on one backend.

    Example:
        >>> weights = pmat.zeros(1)
        >>> optimiser = pmat.training.SGD(weights, 1.0, momentum=0.5)
        >>> optimiser.step([1.0]), optimiser.step([1.0])
        (None, None)
        >>> weights.tolist()
        [-2.5]
    """

    _kind = _Momentum

    def __init__(self, parameters: Any, learning_rate: float, momentum: float = 0.0) -> None:
        rule = _Momentum(_in_range("SGD", "momentum", momentum, 1))
        self._start(parameters, learning_rate, rule, ["velocity"] * bool(rule.momentum), shares=0)


class Adam(_Optimiser):
    """Kingma and Ba's method, with Loshchilov and Hutter's decoupled weight decay (AdamW).

    Args:
        parameters: A matrix, a `Parameter` or `FlatParameters`, or tuples, lists and dicts of those.
        learning_rate: Its first value.
        betas: How much each step keeps of the running means of the gradient and of its square.
        epsilon: What is added to the root of the latter.
        weight_decay: Each step first multiplies the weights by `1 - learning_rate * weight_decay`.

    Raises:
        TypeError: A parameter is not a PMAT of floats.
        ValueError: A number is out of range, or the parameters are not on one backend.

    Example:
        >>> weights = pmat.zeros(2)
        >>> pmat.training.Adam(weights, 0.5).step([100.0, -2.0])
        >>> weights.round(4).tolist()
        [-0.5, 0.5]
    """

    _kind = _Moments

    def __init__(
        self,
        parameters: Any,
        learning_rate: float = 1e-3,
        betas: Sequence[float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        if not hasattr(betas, "__len__") or len(betas) != 2:
            raise TypeError(f"Adam: betas must be two numbers, got {betas!r}")
        beta1, beta2 = (_in_range("Adam", "each beta", each, 1) for each in betas)
        numbers = _in_range("Adam", "epsilon", epsilon), _in_range("Adam", "weight_decay", weight_decay)
        self._start(parameters, learning_rate, _Moments(beta1, beta2, *numbers), ["mean", "square"], shares=2)
