"""The plain NumPy form of each distribution. It follows ops/distributions.h, to the same bits.

Each takes the key, the position of the first draw, how many to make, their dtype, and its parameters.
"""

import threading
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from pmat._ir import headers
from pmat._ir.dtypes import DType, HostArray

Key: TypeAlias = Sequence[np.uint64]

_of_thread = threading.local()


def _words(key: Key, stream: str, position: int, count: int) -> HostArray:
    if not hasattr(_of_thread, "philox"):
        _of_thread.philox = np.random.Philox(0)  # Making one costs ten times as much as moving one.
    in_block = headers.integer("ops/philox.h", "words_in_block")
    block, skipped = divmod(position, in_block)
    _of_thread.philox.state = {
        "bit_generator": "Philox",
        "state": {"counter": (block, headers.integer("ops/philox.h", stream), 0, 0), "key": key},
        "buffer": (0, 0, 0, 0),
        "buffer_pos": in_block,
        "has_uint32": 0,
        "uinteger": 0,
    }
    words: HostArray = _of_thread.philox.random_raw(skipped + count)
    return words[skipped:]


def _leading(words: HostArray, bits: int, dtype: DType) -> HostArray:
    return (words >> (64 - bits)).view(np.int64).astype(dtype)  # Signed integers convert faster.


def uniform(key: Key, position: int, count: int, dtype: DType, low: Any, width: Any, largest: Any) -> Any:
    digits = np.finfo(dtype).nmant + 1
    values = _leading(_words(key, "main_stream", position, count), digits, dtype)
    values *= 2.0**-digits
    values *= width
    values += low
    values[values > largest] = largest
    return values


def _polynomial(name: str, z: HostArray) -> HostArray:
    highest, *middle, lowest = headers.polynomial("ops/normal_coefficients.h", name, z.itemsize)
    p = z * highest
    for coefficient in middle:
        p += coefficient
        p *= z
    p += lowest
    return p


def _radius(words: HostArray, dtype: DType) -> Any:
    leading = np.finfo(dtype).nmant
    more = min(leading, 64 - leading)
    fine = _leading(words << leading, more, dtype) + 0.5
    mantissa, k = np.frexp((_leading(words, leading, dtype) + fine * 2.0**-more) * 2.0**-leading)
    is_low = mantissa < headers.real("math/coefficients.h", "least_mantissa", dtype.itemsize)
    f = mantissa + mantissa * is_low - 1
    x = f / (f + 2)
    z = x * x
    ln2 = headers.real("math/coefficients.h", "ln2_high", dtype.itemsize)
    from_exponent = (k - is_low).astype(dtype) * (-2 * ln2)
    return np.sqrt((_polynomial("atanh_tail", z) * z * x + x) * -4 + from_exponent)


def _direction(words: HostArray, dtype: DType) -> tuple[HostArray, HostArray]:
    leading, bits, sign = np.finfo(dtype).nmant, f"u{dtype.itemsize}", 8 * dtype.itemsize - 1
    x = (_leading(words, leading, dtype) + 0.5) * 2.0**-leading
    z = x * x
    sine = (_polynomial("octant_sine", z) * x).view(bits)
    cosine = (_polynomial("octant_cosine", z) * z + 1).view(bits)
    mirrors = words.astype(bits)
    swap = (sine ^ cosine) * (mirrors >> 2 & 1)
    return (cosine ^ swap ^ (mirrors << sign)).view(dtype), (sine ^ swap ^ (mirrors >> 1 << sign)).view(dtype)


def normal(key: Key, position: int, count: int, dtype: DType, mean: Any, deviation: Any) -> Any:
    skipped = position % 2
    words = _words(key, "normal_stream", position - skipped, (skipped + count + 1) // 2 * 2)
    radius, values = _radius(words[::2], dtype), np.empty(len(words), dtype)
    for half, coordinate in enumerate(_direction(words[1::2], dtype)):
        np.multiply(radius, coordinate, values[half::2])
    return values[skipped : skipped + count] * deviation + mean


def _high_product(words: HostArray, factor: np.uint64) -> Any:
    mask = 2**32 - 1
    high, low, (factor_high, factor_low) = words >> 32, words & mask, divmod(int(factor), 2**32)
    middle = high * factor_low + (low * factor_low >> 32)
    if not factor_high:
        return middle >> 32
    return high * factor_high + (middle >> 32) + ((low * factor_high + (middle & mask)) >> 32)


def integers(key: Key, position: int, count: int, dtype: DType, low: np.uint64, span: np.uint64) -> Any:
    offsets = _words(key, "main_stream", position, count)
    if span:
        room, offsets = ~(offsets * span), _high_product(offsets, span)
        if room.min() < span:
            offsets += _high_product(_words(key, "low_bits_stream", position, count), span) > room
    return (offsets + low).astype(dtype, copy=False)


def bernoulli(key: Key, position: int, count: int, dtype: DType, threshold: np.int64) -> Any:
    return (_words(key, "main_stream", position, count) >> 11).view(np.int64) < threshold
