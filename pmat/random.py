"""Random matrices, drawn where they will live, with the same bits on every backend."""

from __future__ import annotations

import functools
import inspect
import re
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
import numpy.random  # Now, while forks are held off, and not when NumPy would load it.
from numpy.typing import DTypeLike

from pmat._facade import PMAT
from pmat._ir.dtypes import HostArray
from pmat._ops.creation import ShapeLike
from pmat._ops.declaration import Data
from pmat._ops.random import draws, halton, multivariate, parameters, picking, stream
from pmat._ops.random.source import Source
from pmat._process import journal
from pmat._runtime import arguments, foreign, gate, tracing
from pmat._runtime.shortcuts import Manner, blind, shortcut
from pmat.backends import _selection
from pmat.backends._interface import Backend

__all__ = ["Generator"]

_VERSION, _ALGORITHM = 1, "philox4x64-10"
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _drawing(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A call that recurs skips its Python, whatever its generator and whatever floats its parameters are."""
    return shortcut(blind(method), Manner.DRAW)


def _with_usage_in_errors(method: Callable[_Arguments, PMAT]) -> Callable[_Arguments, PMAT]:
    """NumPy's methods take the shape last, as `size`. A call that is typed for them can fail in many ways."""
    name, signature = method.__name__, inspect.getfullargspec(method)
    named = [each for each in signature.kwonlyargs if each not in ("dtype", "target")]
    order = ", ".join([*signature.args[1:], *["*"] * bool(named), *named])
    # Where parameters must be named, such a call gets no further than Python's own check.
    misread = TypeError if named else (TypeError, ValueError)

    @functools.wraps(method)
    def call(*given: _Arguments.args, **keywords: _Arguments.kwargs) -> PMAT:
        try:
            if not named and len(given) > 2 and type(given[-1]) is tuple:
                raise TypeError(f"{given[-1]} looks like a size; give a parameter as a list or a matrix")
            return method(*given, **keywords)
        except misread as error:
            if keywords.get("target") is None:  # NumPy has none.
                cause = str(error).removeprefix(f"{name}: ").removeprefix(f"{method.__qualname__}() ")
                error.args = (f"{name}: {cause}. The order of arguments is {name}({order})",)
            raise

    return _drawing(call)


class Generator:
    """A stream of random numbers. Element i of a result, counted in C order, gets the i-th next draw.

    Unlike NumPy's, its methods take the shape first. A parameter is a number, or a matrix or host data that
    broadcasts to the shape. A call that fails does not advance it, and threads may share it.

    Args:
        seed: An integer that is not negative, a sequence of them, or `None` for fresh entropy.
        typ: The backend to draw on. With `None`, it is the target's, a parameter's, or the default one.

    Raises:
        TypeError: The seed is not made of integers.
        ValueError: The seed is negative.
        BackendError: `typ` is unknown or unusable.

    Example:
        >>> first, second = pmat.random.Generator(7), pmat.random.Generator(7)
        >>> first.normal(3).tolist() == second.normal(3).tolist()
        True
    """

    def __init__(
        self, seed: int | Sequence[int] | np.random.SeedSequence | None = None, typ: str | None = None
    ) -> None:
        if typ is not None:
            _selection.named("Generator", typ)
        self._start(typ, _seeded(seed))
        if seed is None:
            _refuse_replay("it makes a Generator without a seed")

    def _start(self, typ: str | None, state: HostArray) -> None:
        self._typ, self._state = typ, state  # pmat/_native/manners.h reads both.
        if recording := tracing.recording():
            recording.note_generator(self)

    @_with_usage_in_errors
    def uniform(
        self,
        shape: ShapeLike | None = None,
        low: Data = 0,
        high: Data = 1,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from `low` up to, and without, `high`.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            low: The least value.
            high: The bound above.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, a parameter is not real, or the dtype is no float.
            ValueError: The bounds are not finite and rising in the dtype, or a shape or the target does not
                fit.

        Example:
            >>> x = pmat.random.Generator(0).uniform((2, 3), -1, 1)
            >>> x.shape, ((-1 <= x) & (x < 1)).all().item()
            ((2, 3), True)
        """
        return self._draw("uniform", draws.uniform, shape, target, [dtype], low, high, needs_shape=True)

    @_with_usage_in_errors
    def normal(
        self,
        shape: ShapeLike | None = None,
        mean: Data = 0,
        std: Data = 1,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from a normal distribution.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            mean: The distribution's centre.
            std: Its standard deviation.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, a parameter is not real, or the dtype is no float.
            ValueError: A parameter is not finite, `std` is negative, or a shape or the target does not fit.

        Example:
            >>> x = pmat.random.Generator(0).normal(1000, mean=5, std=0.1)
            >>> round(x.mean().item(), 1)
            5.0
        """
        return self._draw("normal", draws.normal, shape, target, [dtype], mean, std, needs_shape=True)

    @_with_usage_in_errors
    def integers(
        self,
        shape: ShapeLike | None = None,
        low: Data | None = None,
        high: Data | None = None,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw integers from `low` up to, and without, `high`.

        Each value's probability is right to a relative error of 2**-64.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            low: The least value. If it is the only bound, it is taken as `high`, and the least is 0.
            high: The bound above.
            dtype: An integer type or bool, by default the target's or else int64.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape or the bound is missing, a bound is no integer, or the dtype is a float.
            ValueError: The range is empty or does not fit the dtype, or a shape or the target does not fit.

        Example:
            >>> dice = pmat.random.Generator(0).integers(100, 1, 7)
            >>> dice.min().item(), dice.max().item()
            (1, 6)
        """
        if low is None and high is None:
            raise TypeError("integers: give a bound, as in integers(shape, high)")
        low = 0 if low is None else low
        return self._draw("integers", draws.integers, shape, target, [dtype], low, high, needs_shape=True)

    @_with_usage_in_errors
    def bernoulli(
        self,
        shape: ShapeLike | None = None,
        p: Data = 0.5,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw 1 with probability `p`, and otherwise 0.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            p: The probability of a 1.
            dtype: Any, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, or `p` is not real.
            ValueError: `p` is not from 0 to 1, or a shape or the target does not fit.

        Example:
            >>> pmat.random.Generator(0).bernoulli(2, p=1, dtype="bool").tolist()
            [True, True]
        """
        return self._draw("bernoulli", draws.bernoulli, shape, target, [dtype], p, needs_shape=True)

    @_with_usage_in_errors
    def exponential(
        self,
        shape: ShapeLike | None = None,
        *,
        scale: Data,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from an exponential distribution.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            scale: The mean, which is 1 over the rate.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: A parameter is missing or not real, or the dtype is no float.
            ValueError: `scale` is negative or not finite, or a shape or the target does not fit.

        Example:
            >>> waits = pmat.random.Generator(0).exponential((10_000, 2), scale=[1, 5])
            >>> [round(mean) for mean in waits.mean(0).tolist()]
            [1, 5]
        """
        return self._draw("exponential", draws.exponential, shape, target, [dtype], scale)

    @_with_usage_in_errors
    def gumbel(
        self,
        shape: ShapeLike | None = None,
        *,
        loc: Data,
        scale: Data = 1,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from Gumbel's distribution of maxima.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            loc: The mode.
            scale: The spread. The mean is `loc + 0.577 * scale`.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: A parameter is missing or not real, or the dtype is no float.
            ValueError: A parameter is not finite, `scale` is negative, or a shape or the target does not fit.

        Example:
            >>> round(pmat.random.Generator(0).gumbel(100_000, loc=0).mean().item(), 1)
            0.6
        """
        return self._draw("gumbel", draws.gumbel, shape, target, [dtype], loc, scale)

    @_with_usage_in_errors
    def gamma(
        self,
        shape: ShapeLike | None = None,
        *,
        alpha: Data,
        scale: Data = 1,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from a gamma distribution, whose mean is `alpha * scale`.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            alpha: What NumPy calls the distribution's `shape`.
            scale: 1 over the rate.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: A parameter is missing or not real, or the dtype is no float.
            ValueError: A parameter is negative or not finite, or a shape or the target does not fit.

        Example:
            >>> round(pmat.random.Generator(0).gamma(10_000, alpha=3, scale=2).mean().item())
            6
        """
        return self._draw("gamma", draws.gamma, shape, target, [dtype], alpha, scale)

    @_with_usage_in_errors
    def poisson(
        self,
        shape: ShapeLike | None = None,
        *,
        lam: Data,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw counts from Poisson's distribution.

        Args:
            shape: The result's shape, by default the target's, or else that of the parameters together.
            lam: The mean.
            dtype: An integer or float type, by default the target's or else int64.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: `lam` is missing or not real, or the dtype is bool or complex.
            ValueError: `lam` is negative or too large for the dtype, or a shape or the target does not fit.

        Example:
            >>> counts = pmat.random.Generator(0).poisson((10_000, 3), lam=[0, 2, 30])
            >>> [round(mean) for mean in counts.mean(0).tolist()]
            [0, 2, 30]
        """
        return self._draw("poisson", draws.poisson, shape, target, [dtype], lam)

    @_with_usage_in_errors
    def categorical(
        self,
        shape: ShapeLike | None = None,
        *,
        p: Data | None = None,
        logits: Data | None = None,
        axis: int = -1,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw the indices of categories, by their weights or by the logarithms of those.

        Args:
            shape: The result's shape, by default the target's, or else the parameter's without `axis`.
            p: Weights that are not negative. They need not add up to 1.
            logits: In place of `p`, what `softmax` would make it from. `-inf` is never drawn.
            axis: The axis of categories. The others broadcast to `shape`.
            dtype: An integer type or bool, by default the target's or else int64.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: Both or neither of `p` and `logits` are given, or the dtype is a float.
            ValueError: A line is no distribution, or the axis, a shape, the dtype or the target does not fit.

        Example:
            >>> pmat.random.Generator(0).categorical(p=[[0, 0, 3], [1, 0, 0]]).tolist()
            [2, 0]
        """
        return self._draw("categorical", picking.categorical, shape, target, [dtype, axis], p, logits)

    @_with_usage_in_errors
    def choice(
        self,
        shape: ShapeLike | None = None,
        *,
        a: Data,
        p: Data | None = None,
        replace: bool = True,
        axis: int = 0,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw slices of a matrix, or integers from a range.

        Args:
            shape: The axes that replace `axis` in the result. By default they are the target's, or else none.
            a: A matrix, or an integer n for 0 to n - 1.
            p: A weight for each slice. They need not add up to 1. By default all are equal.
            replace: Whether a slice may be drawn again. If not, each draw is from those that are left.
            axis: The axis of `a` to draw along.
            target: A matrix to fill in place of a new one.

        Returns:
            The target, or else a new matrix of `a`'s dtype, or of int64 for a range.

        Raises:
            TypeError: `a` is missing, or is a number but no integer.
            ValueError: There are too few to draw from, `p` is no distribution over them, or the axis or the
                target does not fit.

        Example:
            >>> pair = pmat.random.Generator(0).choice(2, a=[10, 20, 30], p=[1, 0, 1], replace=False)
            >>> sorted(pair.tolist())
            [10, 30]
        """
        return self._draw("choice", picking.choice, shape, target, [axis, bool(replace)], a, p)

    @_drawing
    def permutation(self, x: Data, *, axis: int = 0, target: PMAT | None = None) -> PMAT:
        """Draw an order of a matrix's slices, or of a range. Each slice takes one position of the stream.

        Args:
            x: A matrix, or an integer n for 0 to n - 1.
            axis: The axis of `x` to reorder.
            target: A matrix to fill in place of a new one. It may overlap `x`.

        Returns:
            The target, or else a new matrix of `x`'s dtype, or of int64 for a range.

        Raises:
            TypeError: `x` is a number but no integer.
            ValueError: `x` is negative, or the axis or the target does not fit.

        Example:
            >>> sorted(pmat.random.Generator(0).permutation(4).tolist())
            [0, 1, 2, 3]
        """
        return self._draw("permutation", picking.permutation, None, target, [axis], x)

    @_drawing
    def shuffle(self, x: PMAT, *, axis: int = 0) -> None:
        """Reorder a matrix's slices in place, as `permutation` would.

        Args:
            x: A matrix of rank 1 or more.
            axis: The axis to reorder.

        Raises:
            TypeError: `x` is no PMAT.
            ValueError: The axis is out of range, or `x` is read-only.

        Example:
            >>> x = PMAT([[1, 2], [3, 4]])
            >>> pmat.random.Generator(0).shuffle(x)
            >>> sorted(x.tolist())
            [[1, 2], [3, 4]]
        """
        if not isinstance(x, PMAT):
            raise gate.not_a_target("shuffle", x)
        self._draw("shuffle", picking.permutation, None, x, [arguments.axis("shuffle", axis, x.shape)], x)

    @_with_usage_in_errors
    def multivariate_normal(
        self,
        shape: ShapeLike | None = None,
        *,
        mean: Data,
        cov: Data,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw vectors from a normal distribution in d dimensions.

        Args:
            shape: The result's shape without its last axis, by default the target's, or else the stacks'.
            mean: A vector of d, or a stack of them that broadcasts to `shape`.
            cov: A covariance matrix, or such a stack. It may be singular.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The target, or else a new matrix of shape `(*shape, d)`.

        Raises:
            TypeError: A parameter is missing or not real, or the dtype is no float.
            ValueError: A parameter is not finite, or a shape or the target does not fit.
            LinAlgError: `cov` is not symmetric and positive semidefinite, beyond rounding.

        Example:
            >>> x = pmat.random.Generator(0).multivariate_normal(5, mean=[0, 0], cov=[[1, -1], [-1, 1]])
            >>> x.shape, (x[:, 0] == -x[:, 1]).all().item()
            ((5, 2), True)
        """
        return self._draw(
            "multivariate_normal", multivariate.multivariate_normal, shape, target, [dtype], mean, cov
        )

    @_with_usage_in_errors
    def halton(
        self,
        shape: ShapeLike | None = None,
        *,
        d: int,
        scramble: bool = True,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw Halton's points, which fill the unit cube more evenly than independent ones.

        A point's number in the sequence is its position in the stream over `d`, so a second call goes on.

        Args:
            shape: The result's shape without its last axis, by default the target's, or else `()`.
            d: How many coordinates a point has. Their bases are the first primes.
            scramble: Whether the seed scrambles digits and shifts coordinates, so that each point is uniform.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The target, or else a new matrix of shape `(*shape, d)`, with values from 0 up to, and without, 1.

        Raises:
            TypeError: `d` is missing or no integer, or the dtype is no float.
            ValueError: `d` is below 1, or the target does not fit.

        Example:
            >>> pmat.random.Generator(0).halton(4, d=2, scramble=False)[:, 0].tolist()
            [0.0, 0.5, 0.25, 0.75]
        """
        return self._draw("halton", halton.halton, shape, target, [dtype, d, scramble])

    def _draw(
        self,
        name: str,
        op: Callable[..., PMAT],
        shape: ShapeLike | None,
        target: PMAT | None,
        options: list[Any],
        *given: Any,
        needs_shape: bool = False,
    ) -> PMAT:
        """Call `op` with a source, the options and the parameters. Positions are spent unless it raises."""
        if needs_shape and shape is None and target is None and not any(map(parameters.has_axes, given)):
            raise TypeError(f"{name}: give a shape or a target; the shape of a single number is ()")
        extents = None if shape is None else arguments.shape(name, shape)
        if isinstance(shape, np.ndarray):  # It may be a parameter too, whose values a shortcut ignores.
            journal.spoil()
        backend, recording = self._backend(name, target, given), tracing.recording()
        source = Source(name, backend, self._state, extents, target, recording and [])
        try:
            result = op(source, *options, *given)
        except BaseException:
            stream.refund(source.state, source.first, source.count)
            raise
        if recording:
            recording.note_draws(name, self, source.first, source.count, source.fills)
        return result

    def _reserve(self, name: str, count: int) -> tuple[tuple[np.uint64, ...], int]:
        """Spend so many positions on a replayed draw. Returns the key and the first."""
        low, high, first = stream.reserve(name, self._state, count)
        return (low, high), int(first)

    def _refund(self, first: int, count: int) -> None:
        stream.refund(self._state, first, count)

    def _backend(self, name: str, target: PMAT | None, given: Sequence[Any]) -> Backend:
        if target is None:
            for each in filter(parameters.has_a_backend, given) if self._typ is None else ():
                return foreign.wrapped(name, each)._layout.backend
            return _selection.resolve(name, self._typ)
        if not isinstance(target, PMAT):
            raise gate.not_a_target(name, target)
        backend = target._layout.backend
        if self._typ is not None and (home := _selection.named(name, self._typ)) is not backend:
            raise ValueError(
                f"{name}: the generator and the target are on different backends, {home.name} and "
                f"{backend.name}; a Generator with typ=None draws on any"
            )
        return backend

    def spawn(self, n: int) -> list[Generator]:
        """Make generators whose streams are independent of this one, of each other, and of later ones.

        Each takes one position of this stream, so the same `state` spawns the same generators.

        Args:
            n: How many to make.

        Returns:
            A list of `n` generators, with this one's `typ`.

        Raises:
            TypeError: `n` is no integer.
            ValueError: `n` is negative.

        Example:
            >>> first, second = pmat.random.Generator(0).spawn(2)
            >>> first.uniform(3).tolist() == second.uniform(3).tolist()
            False
        """
        count = arguments.count("spawn", "n", n)
        _refuse_replay("it spawns generators", self)
        low, high, first = map(int, stream.reserve("spawn", self._state, count))

        def child_at(position: int) -> Generator:
            child = Generator(np.random.SeedSequence(high << 64 | low, spawn_key=[position]))
            child._typ = self._typ
            return child

        try:
            return [*map(child_at, range(first, first + count))]
        except BaseException:
            self._refund(first, count)
            raise

    @property
    def state(self) -> dict[str, Any]:
        """A snapshot that JSON can hold. Assign it to a generator on any backend to go on from there.

        Raises:
            TypeError: What is assigned is no dict.
            ValueError: What is assigned is invalid, or of a later version. Nothing changes.

        Example:
            >>> rng, restored = pmat.random.Generator(0), pmat.random.Generator()
            >>> restored.state = rng.state
            >>> restored.uniform(2).tolist() == rng.uniform(2).tolist()
            True
        """
        _refuse_replay("it reads a generator's state", self)
        low, high, position = self._state.tolist()
        # The key is text because many readers of JSON round large numbers.
        key = f"{high:016x}{low:016x}"
        return {"version": _VERSION, "algorithm": _ALGORITHM, "key": key, "position": position}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        parsed = _parsed(state)
        _refuse_replay("it sets a generator's state", self)
        self._state = parsed

    def __getstate__(self) -> dict[str, Any]:
        return {"state": self.state, "typ": self._typ}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        # The backend is not started, so that a machine without a GPU can still read the state.
        self._start(saved["typ"], _parsed(saved["state"]))

    def __repr__(self) -> str:
        return f"<pmat.random.Generator at draw {self._state[2]}, typ={self._typ!r}>"


def _refuse_replay(cause: str, generator: Generator | None = None) -> None:
    """A call that does this is traced every time, unless the generator is one that it made itself."""
    if recording := tracing.recording():
        recording.cannot_repeat(cause, generator)


def _seeded(seed: Any) -> HostArray:
    seed = arguments.as_number("Generator", seed)
    try:
        sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            "Generator: seed must be None, an integer that is not negative, or a sequence of them, "
            f"got {reprlib.repr(seed)}"
        ) from None
    return np.array([*sequence.generate_state(2, np.uint64).tolist(), 0], np.uint64)


def _parsed(state: object) -> HostArray:
    name = "Generator.state"
    if not isinstance(state, Mapping):
        raise TypeError(f"{name}: must be a dict that a Generator's state gave, not {type(state).__name__}")
    # First, since another version may have other fields.
    version = arguments.integer(name, "version", state.get("version", _VERSION))
    if version != _VERSION:
        cure = "; upgrade pmat" if version > _VERSION else ""
        raise ValueError(f"{name}: this pmat reads format version {_VERSION}, not {version}{cure}")
    fields = ["version", "algorithm", "key", "position"]
    if set(state) != set(fields):
        raise ValueError(f"{name}: the fields must be {fields}, got {list(state)}")
    algorithm, key = state["algorithm"], state["key"]
    if not isinstance(algorithm, str) or algorithm != _ALGORITHM:
        raise ValueError(f"{name}: algorithm must be {_ALGORITHM!r}, got {algorithm!r}")
    if not isinstance(key, str) or not re.fullmatch("[0-9a-fA-F]{32}", key):
        raise ValueError(f"{name}: key must be a string of 32 hexadecimal digits, got {key!r}")
    position = arguments.integer(name, "position", state["position"])
    if not 0 <= position <= stream.LAST_POSITION:
        raise ValueError(f"{name}: position must be from 0 to 2**64 - 1, got {position}")
    return np.array([int(key[16:], 16), int(key[:16], 16), position], np.uint64)
