"""Random matrices, drawn where they will live, with the same bits on every backend."""

from __future__ import annotations

import functools
import inspect
import os
import re
import reprlib
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np
import numpy.random  # Now, while forks are held off, and not when NumPy would load it.
from numpy.typing import DTypeLike

from pmat._facade import PMAT
from pmat._ir import dtypes
from pmat._ir.dtypes import DType
from pmat._ir.layout import dense
from pmat._ops import creation
from pmat._ops.creation import ShapeLike
from pmat._ops.random import draws
from pmat._process.interrupts import bracketed
from pmat._runtime import arguments, gate
from pmat._runtime.matrix import allocate
from pmat.backends import _selection

__all__ = ["Generator"]

_T = TypeVar("_T")
_VERSION, _ALGORITHM = 1, "philox4x64-10"
_LAST_POSITION = 2**64 - 1
_Arguments = ParamSpec("_Arguments")

_generators: weakref.WeakSet[Generator] = weakref.WeakSet()


def _renew_locks() -> None:
    """A thread that held a lock at a fork does not exist in the child, and would never release it."""
    for generator in _generators:
        generator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _with_usage_in_errors(method: Callable[_Arguments, PMAT]) -> Callable[_Arguments, PMAT]:
    """NumPy's methods take the shape last, as `size`. A call that is typed for them can fail in many ways."""
    name = method.__name__
    order = ", ".join(inspect.getfullargspec(method).args[1:])

    @functools.wraps(method)
    def call(*given: _Arguments.args, **keywords: _Arguments.kwargs) -> PMAT:
        try:
            return method(*given, **keywords)
        except (TypeError, ValueError) as error:
            if keywords.get("target") is None:  # NumPy has none.
                cause = str(error).removeprefix(f"{name}: ").removeprefix(f"{method.__qualname__}() ")
                error.args = (f"{name}: {cause}. The order of arguments is {name}({order})",)
            raise

    return call


class Generator:
    """A stream of random numbers. Element i of a result, counted in C order, gets the i-th next draw.

    Unlike NumPy's, its methods take the shape first. A call that fails does not advance it, and threads may
    share it.

    Args:
        seed: An integer that is not negative, a sequence of them, or `None` for fresh entropy.
        typ: The backend to draw on. With `None`, it is the target's, or else the default one.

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
        self._start(typ, _key_from(seed), 0)

    def _start(self, typ: str | None, key: tuple[np.uint64, ...], position: int) -> None:
        self._typ, self._key, self._position = typ, key, position
        self._lock = threading.RLock()
        _generators.add(self)

    @_with_usage_in_errors
    def uniform(
        self,
        shape: ShapeLike | None = None,
        low: float = 0,
        high: float = 1,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from `low` up to, and without, `high`.

        Args:
            shape: The result's shape, by default the target's.
            low: The least value.
            high: The bound above.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, a parameter is no number, or the dtype is no float.
            ValueError: The bounds are not finite and rising in the dtype, or the target does not fit.

        Example:
            >>> x = pmat.random.Generator(0).uniform((2, 3), -1, 1)
            >>> x.shape, ((-1 <= x) & (x < 1)).all().item()
            ((2, 3), True)
        """
        drawn, stored = _dtypes("uniform", dtype, target, "f")
        parameters = draws.uniform_parameters(drawn, stored, low, high)
        return self._draw(draws.UNIFORM, parameters, shape, drawn, target)

    @_with_usage_in_errors
    def normal(
        self,
        shape: ShapeLike | None = None,
        mean: float = 0,
        std: float = 1,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw floats from a normal distribution.

        Args:
            shape: The result's shape, by default the target's.
            mean: The distribution's centre.
            std: Its standard deviation.
            dtype: float32 or float64, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, a parameter is no number, or the dtype is no float.
            ValueError: A parameter is not finite, `std` is negative, or the target does not fit.

        Example:
            >>> x = pmat.random.Generator(0).normal(1000, mean=5, std=0.1)
            >>> round(x.mean().item(), 1)
            5.0
        """
        drawn, stored = _dtypes("normal", dtype, target, "f")
        parameters = draws.normal_parameters(drawn, stored, mean, std)
        return self._draw(draws.NORMAL, parameters, shape, drawn, target)

    @_with_usage_in_errors
    def integers(
        self,
        shape: ShapeLike | None = None,
        low: int | None = None,
        high: int | None = None,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw integers from `low` up to, and without, `high`.

        Each value's probability is right to a relative error of 2**-64.

        Args:
            shape: The result's shape, by default the target's.
            low: The least value. If it is the only bound, it is taken as `high`, and the least is 0.
            high: The bound above.
            dtype: An integer type or bool, by default the target's or else int64.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape or the bound is missing, a bound is no integer, or the dtype is a float.
            ValueError: The range is empty or does not fit the dtype, or the target does not fit.

        Example:
            >>> dice = pmat.random.Generator(0).integers(100, 1, 7)
            >>> dice.min().item(), dice.max().item()
            (1, 6)
        """
        if low is None and high is None:
            raise TypeError("integers: give a bound, as in integers(shape, high)")
        drawn, stored = _dtypes("integers", dtype, target, "biu", dtypes.INT64)
        parameters = draws.integers_parameters(drawn, stored, 0 if low is None else low, high)
        return self._draw(draws.INTEGERS, parameters, shape, drawn, target)

    @_with_usage_in_errors
    def bernoulli(
        self,
        shape: ShapeLike | None = None,
        p: float = 0.5,
        *,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
    ) -> PMAT:
        """Draw 1 with probability `p`, and otherwise 0.

        Args:
            shape: The result's shape, by default the target's.
            p: The probability of a 1.
            dtype: Any, by default the target's or else `floatX`.
            target: A matrix to fill in place of a new one.

        Returns:
            The new matrix, or the target.

        Raises:
            TypeError: The shape is missing, or `p` is no number.
            ValueError: `p` is not from 0 to 1, or the target does not fit.

        Example:
            >>> pmat.random.Generator(0).bernoulli(2, p=1, dtype="bool").tolist()
            [True, True]
        """
        drawn, _ = _dtypes("bernoulli", dtype, target, "biuf")
        return self._draw(draws.BERNOULLI, draws.bernoulli_parameters(p), shape, drawn, target)

    def _draw(
        self,
        distribution: draws.Distribution,
        parameters: draws.Parameters,
        shape: ShapeLike | None,
        dtype: DType,
        target: PMAT | None,
    ) -> PMAT:
        name = distribution.name
        if shape is not None:
            extents = arguments.shape(name, shape)
        elif target is not None:
            extents = target.shape
        else:
            raise TypeError(f"{name}: give a shape or a target; the shape of a single number is ()")
        if target is None:
            # No operand is a matrix, so the gate would not know this generator's backend.
            target = allocate(name, dense(_selection.resolve(name, self._typ), dtype, extents))
        elif (
            self._typ is not None
            and (home := _selection.named(name, self._typ)) is not target._layout.backend
        ):
            raise ValueError(
                f"{name}: the generator and the target are on different backends, {home.name} and "
                f"{target._layout.backend.name}; a Generator with typ=None draws on any"
            )

        def draw(position: int) -> PMAT:
            operands = (*self._key, np.uint64(position), *parameters)
            return gate.apply(distribution, operands, target, False, (extents, dtype))

        return self._advance(name, target.size, draw)

    def _advance(self, name: str, count: int, use: Callable[[int], _T]) -> _T:
        """Give `use` the first of `count` positions, which are spent unless it raises."""

        def locked() -> _T:
            if self._position + count > _LAST_POSITION:
                raise ValueError(
                    f"{name}: the generator has too few of its 2**64 - 1 draws left; seed another"
                )
            result = use(self._position)
            self._position += count
            return result

        return bracketed(self._lock.acquire, locked, self._lock.release)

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
        if (count := arguments.integer("spawn", "n", n)) < 0:
            raise ValueError(f"spawn: n must not be negative, got {count}")

        def child_at(position: int) -> Generator:
            entropy = int(self._key[1]) << 64 | int(self._key[0])
            child = Generator(np.random.SeedSequence(entropy, spawn_key=[position]))
            child._typ = self._typ
            return child

        return self._advance("spawn", count, lambda first: [*map(child_at, range(first, first + count))])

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
        with self._lock:
            (low, high), position = self._key, self._position
        # The key is text because many readers of JSON round large numbers.
        key = f"{high:016x}{low:016x}"
        return {"version": _VERSION, "algorithm": _ALGORITHM, "key": key, "position": position}

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        key, position = _parsed(state)
        with self._lock:
            self._key, self._position = key, position

    def __getstate__(self) -> dict[str, Any]:
        return {"state": self.state, "typ": self._typ}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        # The backend is not started, so that a machine without a GPU can still read the state.
        self._start(saved["typ"], *_parsed(saved["state"]))

    def __repr__(self) -> str:
        return f"<pmat.random.Generator at draw {self._position}, typ={self._typ!r}>"


def _key_from(seed: Any) -> tuple[np.uint64, ...]:
    seed = arguments.as_number("Generator", seed)
    try:
        sequence = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            "Generator: seed must be None, an integer that is not negative, or a sequence of them, "
            f"got {reprlib.repr(seed)}"
        ) from None
    return tuple(sequence.generate_state(2, np.uint64))


def _dtypes(
    name: str, dtype: DTypeLike | None, target: PMAT | None, kinds: str, default: DType | None = None
) -> tuple[DType, DType]:
    """The dtype to draw in, and the one to store in. The target's is drawn in if it is of one of `kinds`."""
    if target is not None and not isinstance(target, PMAT):
        raise TypeError(f"{name}: can write only into a PMAT, not {type(target).__name__}")
    if dtype is None and target is not None and target.dtype.kind in kinds:
        return target.dtype, target.dtype
    drawn = creation.dtype_or_default(name, default if dtype is None else dtype)
    return drawn, drawn if target is None else target.dtype


def _parsed(state: object) -> tuple[tuple[np.uint64, ...], int]:
    """The key and the position."""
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
    if not 0 <= position <= _LAST_POSITION:
        raise ValueError(f"{name}: position must be from 0 to 2**64 - 1, got {position}")
    return (np.uint64(int(key[16:], 16)), np.uint64(int(key[:16], 16))), position
