"""`PMAT`: a matrix's attributes, conversions and views, and the table of its ops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from pmat import shapes
from pmat._facade import printing
from pmat._facade.operators import Operators
from pmat._interop import libraries
from pmat._interop.exchange import Exchange
from pmat._interop.numpy_protocols import NumpyProtocols, calling_module
from pmat._ir import dtypes
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.layout import Shape, dense
from pmat._ops import images, linalg
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary, comparisons, selection, unary
from pmat._ops.elementwise import rows_and_columns as vectors
from pmat._ops.indexing import gathering, getitem, scattering
from pmat._ops.manipulation import repeating
from pmat._ops.statistical import exponentials, extremes, sums, variance
from pmat._runtime import arguments, copying, foreign, tracing, transfer, views
from pmat._runtime.matrix import Matrix, view
from pmat.backends import _selection


class PMAT(Operators, NumpyProtocols, Exchange):
    """A strided N-dimensional matrix on the host or on a GPU.

    `data` is a PMAT, a device array, or anything that `np.asarray` takes. `typ` is `"numpy"`, `"cuda"` or
    `"cuda:N"`; without it, host data goes to the default backend and other data stays where it is.
    `copy=False` shares the memory of `data`, or raises `ValueError`.
    """

    __slots__ = ()
    __module__ = "pmat"

    def __init__(
        self,
        data: Any,
        typ: str | None = None,
        *,
        dtype: DTypeLike | None = None,
        copy: bool = True,
        name: str | None = None,
    ) -> None:
        self.name = name
        source = copying.converted("PMAT", data, typ, dtype, copy)
        self._held, self._layout = source._storage, source._layout

    # Attributes

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        return self._layout.size

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def typ(self) -> str:
        """`"numpy"` or `"cuda"`."""
        return self._layout.backend.typ

    @property
    def device_id(self) -> int | None:
        """The GPU's number, or `None` on the host."""
        return self._layout.backend.device_id

    @property
    def mat(self) -> Any:
        """An `ndarray` or a PyCUDA `GPUArray` over the same memory."""
        tracing.refuse_reading("mat")
        return self._layout.backend.native(self._storage, self._layout)

    @property
    def name(self) -> str | None:
        """A label for the `repr`. Results and views do not inherit it."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"PMAT: name must be a string or None, got {name!r}")
        self._name = name

    # Copies and conversions

    def to(self, typ: str) -> PMAT:
        """This matrix on the backend `typ`: itself if it is there already, else a copy."""
        backend = _selection.named("to", typ)
        return self if backend is self._layout.backend else transfer.copied("to", self, backend=backend)

    def to_numpy(self) -> HostArray:
        """A fresh `ndarray` of the present values."""
        return transfer.snapshot("to_numpy", self)

    def copy(self, order: str | None = None) -> PMAT:
        """A dense copy on the same backend, in `order` or else in this matrix's."""
        return transfer.copied("copy", self, order=None if order is None else arguments.order("copy", order))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> PMAT:
        """A copy in `dtype`. With `copy=False`, the matrix itself if it has that dtype."""
        return copying.converted("astype", self, None, dtypes.checked("astype", dtype), copy or None)

    def fill(self, value: float) -> PMAT:
        """Set every element to `value`, and return the matrix."""
        if type(value) is not float and type(value) is not int and np.shape(value):
            raise ValueError(f"fill: the value must be a scalar, but has shape {np.shape(value)}")
        return copying.assign("fill", self, value)

    def overwrite(self, data: Data) -> PMAT:
        """Copy `data`, of the same shape and from any backend, into this buffer, and return the matrix."""
        return copying.copy_into("overwrite", self, data, broadcast=False)

    def item(self) -> Any:
        """The only element, as a Python number."""
        return self._only_element("item")

    def _only_element(self, name: str) -> Any:
        tracing.refuse_reading(name)
        if self.size != 1:
            raise ValueError(f"{name}: needs exactly one element, but the shape is {self.shape}")
        return dtypes.quietly((self._storage if self.device_id is None else self.to_numpy()).item)

    def __float__(self) -> float:
        return float(self._only_element("float"))

    def __int__(self) -> int:
        return int(self._only_element("int"))

    def __bool__(self) -> bool:
        return bool(self._only_element("bool"))

    def __repr__(self) -> str:
        return printing.describe(self)

    def __str__(self) -> str:
        return str(printing.shown(self))

    def __format__(self, specification: str) -> str:
        return format(self._only_element("format") if specification else printing.shown(self), specification)

    def __round__(self, ndigits: int | None = None) -> Any:
        if self.ndim:
            raise TypeError(f"round: needs a matrix of shape (), not {self.shape}; use np.round")
        if ndigits is None:
            return round(self._only_element("round"))
        return transfer.snapshot("round", cast(PMAT, np.round(self, ndigits)))[()]

    # Views

    @property
    def T(self) -> PMAT:
        return view(self, views.transposed(self._layout))

    def transpose(self, *axes: int | Sequence[int] | None) -> PMAT:
        """A view with the axes in the given order, or reversed."""
        return view(self, views.transposed(self._layout, axes[0] if len(axes) == 1 else axes or None))

    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> PMAT:
        """The same elements, read in `order`, under a new shape: a view if strides allow, else a copy."""
        old, reading = self._layout, arguments.order("reshape", order)
        extents = views.resolve_shape(old, shape[0] if len(shape) == 1 else shape)
        if (layout := views.reshaped(old, extents, reading)) is not None:
            return view(self, layout)
        return view(
            transfer.copied("reshape", self, order=reading), dense(old.backend, old.dtype, extents, reading)
        )

    def flatten(self, axis: int = 0, end_axis: int = -1) -> PMAT:
        """The axes from `axis` to `end_axis` merged into one: a view if strides allow, else a copy."""
        return self.reshape(cast(Shape, shapes.flatten(self.shape or (1,), axis, end_axis)))

    def __getitem__(self, key: Any) -> PMAT:
        return getitem.item(self, key)

    def __setitem__(self, key: Any, value: Data) -> None:
        copying.assign("setitem", view(self, *views.index("setitem", self._layout, key)), value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len: a matrix of shape () has no length")
        return self.shape[0]

    def __contains__(self, value: Any) -> bool:
        return foreign.is_array_like(value) and bool(self.equal(value).any())

    def __iter__(self) -> Iterator[PMAT]:
        # pandas lists an array-like and then hashes its elements, as in `isin`.
        if libraries.computes_on_the_host(calling_module()) and self.ndim:
            return iter(np.asarray(self))
        return (self[index] for index in range(len(self)))

    # Ops

    exp = unary.exp
    log = unary.log
    log1p = unary.log1p
    expm1 = unary.expm1
    sqrt = unary.sqrt
    reciprocal = unary.reciprocal
    abs = unary.abs
    negative = unary.negative
    sign = unary.sign
    tanh = unary.tanh
    sigmoid = unary.sigmoid
    softplus = unary.softplus
    gamma = unary.gamma
    lgamma = unary.lgamma
    relu = unary.relu
    floor = unary.floor
    ceil = unary.ceil
    isnan = unary.isnan
    isinf = unary.isinf
    isfinite = unary.isfinite
    invert = unary.invert

    add = binary.add
    element_add = binary.add
    subtract = binary.subtract
    mult = binary.mult
    element_multiply = binary.mult
    divide = binary.divide
    floor_divide = binary.floor_divide
    remainder = binary.remainder
    pow = binary.pow
    maximum = binary.maximum
    minimum = binary.minimum
    add_mult = binary.add_mult
    bitwise_and = binary.bitwise_and
    bitwise_or = binary.bitwise_or
    bitwise_xor = binary.bitwise_xor

    equal = comparisons.equal
    not_equal = comparisons.not_equal
    less = comparisons.less
    less_equal = comparisons.less_equal
    greater = comparisons.greater
    greater_equal = comparisons.greater_equal

    add_row_vec = vectors.add_row_vec
    add_col_vec = vectors.add_col_vec
    subtract_row_vec = vectors.subtract_row_vec
    subtract_col_vec = vectors.subtract_col_vec
    mult_by_row = vectors.mult_by_row
    multiply_by_row = vectors.mult_by_row
    mult_by_col = vectors.mult_by_col
    multiply_by_col = vectors.mult_by_col
    divide_by_row = vectors.divide_by_row
    divide_by_col = vectors.divide_by_col

    where = selection.where
    clip = selection.clip
    nan_to_num = selection.nan_to_num

    mean = sums.mean
    var = variance.var
    std = variance.std
    norm = sums.norm
    min = extremes.min
    max = extremes.max
    argmin = extremes.argmin
    argmax = extremes.argmax
    any = extremes.any
    all = extremes.all
    logsumexp = exponentials.logsumexp

    softmax = exponentials.softmax
    log_softmax = exponentials.log_softmax
    cumsum = sums.cumsum

    slice_rows = gathering.slice_rows
    slice_columns = gathering.slice_columns
    slice_rows_batch = gathering.slice_rows_batch
    add_rows_slice = scattering.add_rows_slice
    add_columns_slice = scattering.add_columns_slice
    add_rows_batch_slice = scattering.add_rows_batch_slice
    repeat = repeating.repeat

    dot = linalg.dot

    generate_translations = images.generate_translations
    correlate = images.correlate


Matrix._facade = PMAT
