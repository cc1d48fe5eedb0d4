"""`PMAT`: a matrix's attributes, conversions and views, and the table of its ops."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from operator import methodcaller
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from pmat import shapes
from pmat._facade import printing
from pmat._facade.deferred import catalogue
from pmat._facade.flags import Flags
from pmat._facade.flat import Flat
from pmat._facade.operators import Operators
from pmat._facade.properties import layout_property, view_property
from pmat._interop import export, numpy_protocols, pickling, workarounds
from pmat._ir import dtypes
from pmat._ir.dtypes import DType, HostArray
from pmat._ir.layout import Shape, dense
from pmat._native import extension
from pmat._ops import creation, images, linalg
from pmat._ops.composing import check_cast
from pmat._ops.declaration import Data
from pmat._ops.elementwise import binary, comparisons, selection, unary
from pmat._ops.elementwise import rows_and_columns as vectors
from pmat._ops.indexing import gathering, repeating, scattering, searching, subscripts
from pmat._ops.statistical import exponentials, extremes, sums, variance
from pmat._ops.statistical.records import Axes
from pmat._runtime import arguments, copying, dlpack, foreign, tracing, transfer, views, watching
from pmat._runtime.matrix import Matrix, is_aligned, overlap, view
from pmat._runtime.shortcuts import Manner, blind, reading, shortcut
from pmat.backends import _selection

_item = extension.item if extension else partial(dtypes.quietly, np.ndarray.item)
_converted = shortcut(blind(copying.converted))


@shortcut
@blind
def _copy_of(data: Any) -> PMAT:
    return copying.converted("PMAT", data, None, None, True)


class PMAT(Operators):
    """A strided N-dimensional matrix on the host or on a GPU.

    Args:
        data: A PMAT, another library's array, or anything that `np.asarray` takes.
        typ: `"numpy"`, `"cuda"` or `"cuda:N"`. Without it, host data goes to the default backend and other
            data stays where it is.
        dtype: bool, an integer type, float32, float64, complex64 or complex128. `None` keeps the data's.
        copy: `False` shares the memory of `data`.
        name: A label for the `repr`.

    Raises:
        ValueError: The data is ragged or masked, or `copy=False` cannot be honoured.
        TypeError: The dtype is not supported.
        BackendError: The backend is unknown or unusable.

    Example:
        >>> x = PMAT([[1, 2], [3, 4]], dtype="float32")
        >>> (x @ x + 1).tolist()
        [[8.0, 11.0], [16.0, 23.0]]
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
        self._name = name if name is None else arguments.label("PMAT", name)
        source = _converted("PMAT", data, typ, dtype, copy)
        self._held, self._layout = source._storage, source._layout

    # Attributes

    @layout_property
    def shape(self) -> Shape:
        """The number of elements along each axis.

        Example:
            >>> pmat.ones((2, 3)).shape
            (2, 3)
        """
        return self._layout.shape

    @layout_property
    def ndim(self) -> int:
        """The number of axes.

        Example:
            >>> pmat.ones((2, 3)).ndim
            2
        """
        return len(self._layout.shape)

    @layout_property
    def size(self) -> int:
        """The number of elements.

        Example:
            >>> pmat.ones((2, 3)).size
            6
        """
        return self._layout.size

    @property
    def nbytes(self) -> int:
        """`size` times the bytes of one element.

        Example:
            >>> pmat.ones(3, "float32").nbytes
            12
        """
        return self._layout.nbytes

    @property
    def itemsize(self) -> int:
        """The bytes of one element.

        Example:
            >>> pmat.ones(3, "float32").itemsize
            4
        """
        return self._layout.dtype.itemsize

    @layout_property
    def dtype(self) -> DType:
        """The elements' NumPy dtype.

        Example:
            >>> PMAT([1.5]).dtype
            dtype('float64')
        """
        return self._layout.dtype

    @property
    def strides(self) -> Shape:
        """The bytes from one element to the next along each axis.

        Raises:
            AttributeError: The matrix is on a GPU, and its elements do not fill one block. NumPy's
                `as_strided` would apply these to a dense download, and read beyond its end.

        Example:
            >>> pmat.ones((2, 3), "float32").T.strides
            (4, 12)
        """
        if self.device_id is not None and not self._layout.is_dense():
            raise AttributeError("strides: a download of this view would have others; take its copy() first")
        return self._layout.byte_strides()

    @property
    def flags(self) -> Flags:
        """`c_contiguous`, `f_contiguous` and `writeable`, to read as attributes or by NumPy's keys.

        Example:
            >>> x = pmat.ones((2, 3)).T
            >>> x.flags.f_contiguous, x.flags["C_CONTIGUOUS"]
            (True, False)
        """
        return Flags(self._layout.is_dense("C"), self._layout.is_dense("F"), self._layout.writeable)

    @property
    def typ(self) -> str:
        """`"numpy"` or `"cuda"`.

        Example:
            >>> PMAT([1], "numpy").typ
            'numpy'
        """
        return self._layout.backend.typ

    @property
    def device_id(self) -> int | None:
        """The GPU's number, or `None` on the host.

        Example:
            >>> PMAT([1], "numpy").device_id is None
            True
        """
        return self._layout.backend.device_id

    @property
    def device(self) -> str:
        """The backend's name, as `to` and `typ=` take it: `"numpy"`, `"cuda"` or `"cuda:N"`.

        Example:
            >>> PMAT([1], "numpy").device
            'numpy'
        """
        return self._layout.backend.name

    @property
    def mat(self) -> Any:
        """An `ndarray` or a PyCUDA `GPUArray` over the same memory.

        Raises:
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> x = pmat.zeros(2)
            >>> x.mat[0] = 7
            >>> x.tolist()
            [7.0, 0.0]
        """
        tracing.refuse_reading("mat", self)
        return self._layout.backend.native(self._storage, self._layout)

    @property
    def base(self) -> object:
        """`None` if the matrix is a whole block of its own, else an opaque object that holds its memory.

        Raises:
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> x = pmat.zeros(2)
            >>> x.base is None, x[1:].base is None
            (True, False)
        """
        tracing.refuse_reading("base", self)
        return self._storage.base

    @property
    def name(self) -> str | None:
        """A label for the `repr`. Results and views do not inherit it.

        Example:
            >>> PMAT([1], name="bias").name
            'bias'
        """
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = arguments.label("PMAT", name)

    # Copies and conversions

    def to(self, typ: str) -> PMAT:
        """This matrix on another backend.

        Args:
            typ: `"numpy"`, `"cuda"` or `"cuda:N"`.

        Returns:
            The matrix itself if it is there already, else a copy.

        Raises:
            BackendError: The backend is unknown or unusable.

        Example:
            >>> x = PMAT([1], "numpy")
            >>> x.to("numpy") is x
            True
        """
        backend = _selection.named("to", typ)
        return self if backend is self._layout.backend else transfer.copied("to", self, backend=backend)

    def to_device(self, device: str, /, *, stream: None = None) -> PMAT:
        """`to`, as the array API standard spells it.

        Args:
            device: Another matrix's `device`.
            stream: Only `None`: the copy is queued as any op is.

        Returns:
            The matrix itself if it is there already, else a copy.

        Raises:
            ValueError: A stream is given.
            BackendError: The backend is unknown or unusable.

        Example:
            >>> PMAT([1]).to_device("numpy").device
            'numpy'
        """
        if stream is not None:
            raise ValueError("to_device: stream must be None; choose a stream with pmat.Context")
        return self.to(device)

    @reading()
    def to_numpy(self) -> HostArray:
        """The present values, on the host.

        Returns:
            A fresh `ndarray`, which shares nothing with the matrix.

        Raises:
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> PMAT([1, 2]).to_numpy()
            array([1, 2])
        """
        return transfer.to_numpy(self)

    @reading()
    def tolist(self) -> Any:
        """The present values, as Python's.

        Returns:
            Nested lists of numbers, or one number for rank 0.

        Raises:
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> PMAT([[1, 2]]).tolist()
            [[1, 2]]
        """
        return transfer.read("tolist", self, np.ndarray.tolist)

    @reading()
    def tobytes(self, order: str = "C") -> bytes:
        """The present values, as raw bytes on the host.

        Args:
            order: `"C"` or `"F"`: the order in which they are read.

        Returns:
            `nbytes` bytes.

        Raises:
            ValueError: The order is unknown.
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> PMAT([1, 2], dtype="uint8").tobytes().hex()
            '0102'
        """
        chosen = views.order_for("tobytes", order, self._layout)
        return transfer.read("tobytes", self, methodcaller("tobytes", chosen))  # type: ignore[no-any-return]

    @shortcut
    def copy(self, order: str | None = None) -> PMAT:
        """A dense copy on the same backend.

        Args:
            order: `"C"` or `"F"`. `None` keeps the matrix's, and `"K"` and `"A"` are as in NumPy.

        Returns:
            A new, writable matrix.

        Raises:
            ValueError: The order is unknown.

        Example:
            >>> x = pmat.zeros(2)
            >>> x.copy().fill(1).tolist(), x.tolist()
            ([1.0, 1.0], [0.0, 0.0])
        """
        return copying.copied("copy", self, self._layout.dtype, views.order_for("copy", order, self._layout))

    @shortcut
    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", *, copy: bool = True
    ) -> PMAT:
        """The values in another dtype. Floats saturate on their way to integers, and NaN becomes 0.

        Args:
            dtype: bool, an integer type, float32, float64, complex64 or complex128. A real one takes the
                real parts of complex numbers, with NumPy's `ComplexWarning`.
            order: As for `copy`.
            casting: NumPy's name for the casts that are allowed.
            copy: `False` gives the matrix itself if it has that dtype and order.

        Returns:
            A matrix on the same backend.

        Raises:
            TypeError: The dtype is not supported, or `casting` forbids it.

        Example:
            >>> PMAT([1.9, 1e10]).astype("int8").tolist()
            [1, 127]
        """
        wanted = dtypes.checked("astype", dtype)
        if casting != "unsafe":
            check_cast("astype", self.dtype, wanted, casting)
        result = copying.converted("astype", self, None, wanted, copy or None)
        if order in ("K", "k") or result._layout.is_dense(views.order_for("astype", order, self._layout)):
            return result
        return result.copy(order)

    @shortcut
    @blind
    def fill(self, value: complex) -> PMAT:
        """Set every element.

        Args:
            value: A number, or a matrix of rank 0.

        Returns:
            The matrix.

        Raises:
            ValueError: The value is no scalar or does not fit, or the matrix is read-only.

        Example:
            >>> pmat.empty(2).fill(3).tolist()
            [3.0, 3.0]
        """
        if type(value) is not float and type(value) is not int and np.shape(value):
            raise ValueError(f"fill: the value must be a scalar, but has shape {np.shape(value)}")
        return copying.assign("fill", self, value)

    @shortcut
    def overwrite(self, data: Data) -> PMAT:
        """Copy data into this buffer.

        Args:
            data: An array of the same shape, on any backend.

        Returns:
            The matrix.

        Raises:
            ValueError: The shapes differ, or the matrix is read-only.
            TypeError: The data cannot be cast by NumPy's `same_kind` rule.

        Example:
            >>> pmat.empty(2).overwrite([4, 5]).tolist()
            [4.0, 5.0]
        """
        return copying.copy_into("overwrite", self, data, broadcast=False)

    @reading(manner=Manner.ELEMENT)
    def item(self, *index: int | Sequence[int]) -> Any:
        """One element. On a GPU this waits for it.

        Args:
            *index: Its position in C order, or one for each axis. Without any it is the only element.

        Returns:
            A Python number.

        Raises:
            ValueError: That does not leave exactly one element.
            IndexError: A position is out of range.
            TypeError: The call is inside a fused function, where there are no values yet.

        Example:
            >>> PMAT([1, 2]).sum().item()
            3
        """
        if not index:
            return self._only_element("item")
        key = arguments.integers("item", "an index", index[0] if len(index) == 1 else index)
        source = self.reshape(-1) if len(key) == 1 != self.ndim else self
        return view(source, *views.index("item", source._layout, key))._only_element("item")

    def _only_element(self, name: str) -> Any:
        tracing.refuse_reading(name, self)
        if self.size != 1:
            raise ValueError(f"{name}: needs exactly one element, but the shape is {self.shape}")
        return transfer.read(name, self, _item)

    @reading(float)
    def __float__(self) -> float:
        dtypes.refuse_complex("float", self.dtype)
        return float(self._only_element("float"))

    @reading(complex)
    def __complex__(self) -> complex:
        return complex(self._only_element("complex"))

    @reading(int)
    def __int__(self) -> int:
        dtypes.refuse_complex("int", self.dtype)
        return int(self._only_element("int"))

    @reading(bool)
    def __bool__(self) -> bool:
        if watching.live:  # It is a comparison with 0, so no gradient is lost.
            return bool(watching.unwatched(self._only_element, "bool"))
        return bool(self._only_element("bool"))

    @reading(int)
    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(
                f"index: needs an integer matrix of shape (), not {self.dtype} of shape {self.shape}"
            )
        return int(self._only_element("index"))

    def __trunc__(self) -> int:
        return int(self)

    def __hash__(self) -> int:
        # What NumPy gives as a scalar is used as a key, and in sets.
        if self.ndim:
            raise TypeError(f"hash: a PMAT of shape {self.shape} is unhashable; only one of shape () is not")
        return hash(self._only_element("hash"))

    def __round__(self, ndigits: int | None = None) -> Any:
        if self.ndim:
            raise TypeError(f"round: needs a matrix of shape (), not {self.shape}; use its method round()")
        if ndigits is None:
            return round(self._only_element("round"))
        return transfer.snapshot("round", self.round(ndigits))[()]

    # Other libraries' protocols, and Python's

    def __copy__(self) -> PMAT:
        return PMAT(self, name=self._name)

    def __deepcopy__(self, memo: object) -> PMAT:
        return self.__copy__()

    def __sizeof__(self) -> int:
        # Dask weighs a chunk by this, so the elements count on any backend.
        return object.__sizeof__(self) + self.nbytes

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.device_of(self._layout)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        namespace = sys.modules["pmat"].array_api
        if api_version is not None and api_version not in namespace._VERSIONS:
            raise ValueError(f"array_api: version {api_version!r} is none of {namespace._VERSIONS}")
        return namespace

    __dlpack__ = export.as_capsule
    __cuda_array_interface__ = property(export.as_cuda_array)
    __array__ = numpy_protocols.array
    __array_ufunc__ = numpy_protocols.array_ufunc
    __array_function__ = numpy_protocols.array_function
    __array_priority__ = 1.0  # Above an ndarray's. Dask compares these to choose whose `tensordot` to call.
    __dask_tokenize__ = numpy_protocols.dask_token
    __reduce_ex__ = pickling.reduce
    __setstate__ = pickling.restore
    __repr__ = printing.describe
    __str__ = printing.text
    __format__ = printing.formatted

    # Views

    @view_property
    def T(self) -> PMAT:
        """A view with the axes reversed.

        Example:
            >>> pmat.ones((2, 3)).T.shape
            (3, 2)
        """
        return view(self, views.transposed(self._layout))

    @view_property
    def mT(self) -> PMAT:
        """A view with the last two axes exchanged: the transpose of each matrix of a stack.

        Raises:
            ValueError: There are fewer than two axes.

        Example:
            >>> pmat.ones((5, 2, 3)).mT.shape
            (5, 3, 2)
        """
        return view(self, views.matrix_transposed(self._layout))

    @view_property
    def real(self) -> PMAT:
        """A view of the real parts. Assigning to it writes them.

        Example:
            >>> z = PMAT([1 + 2j])
            >>> z.real = 5
            >>> z.tolist()
            [(5+2j)]
        """
        return view(self, views.parts(self._layout)) if self.dtype.kind == "c" else self

    @real.setter
    def real(self, value: Data) -> None:
        copying.assign("real", self.real, value)

    @view_property
    def imag(self) -> PMAT:
        """A view of the imaginary parts, or new zeros for a real matrix. Assigning to it writes them.

        Raises:
            TypeError: It is assigned to, and the matrix is real.

        Example:
            >>> z = PMAT([1 + 2j])
            >>> z.imag *= 3
            >>> z.tolist()
            [(1+6j)]
        """
        if self.dtype.kind != "c":
            return creation.zeros_like(self)
        return view(self, views.parts(self._layout), min(self.size, 1))

    @imag.setter
    def imag(self, value: Data) -> None:
        if self.dtype.kind != "c":
            raise TypeError(f"imag: a {self.dtype} matrix has no imaginary parts to set")
        copying.assign("imag", self.imag, value)

    @shortcut
    def transpose(self, *axes: int | Sequence[int] | None) -> PMAT:
        """The same elements with the axes in another order.

        Args:
            *axes: The new order, as one sequence or as several arguments. Without any, they are reversed.

        Returns:
            A view.

        Raises:
            ValueError: The axes do not name each one once.

        Example:
            >>> pmat.ones((2, 3, 4)).transpose(0, 2, 1).shape
            (2, 4, 3)
        """
        return view(self, views.transposed(self._layout, axes[0] if len(axes) == 1 else axes or None))

    @shortcut
    def reshape(self, *shape: int | Sequence[int], order: str = "C") -> PMAT:
        """The same elements under a new shape.

        Args:
            *shape: One sequence, or several arguments. One extent may be -1, and is then inferred.
            order: `"C"` or `"F"`: the order in which elements are read and placed.

        Returns:
            A view if the strides allow, else a copy.

        Raises:
            ValueError: The number of elements differs.

        Example:
            >>> PMAT([1, 2, 3, 4]).reshape(2, -1).tolist()
            [[1, 2], [3, 4]]
        """
        old, reading = self._layout, arguments.order("reshape", order)
        extents = views.resolve_shape(old, shape[0] if len(shape) == 1 else shape)
        if (layout := views.reshaped(old, extents, reading)) is not None:
            return view(self, layout)
        return view(
            transfer.copied("reshape", self, order=reading), dense(old.backend, old.dtype, extents, reading)
        )

    @shortcut
    def flatten(self, axis: int | str = 0, end_axis: int = -1, *, order: str | None = None) -> PMAT:
        """Merge some neighbouring axes into one.

        Args:
            axis: The first of them. A string is taken for `order`.
            end_axis: The last of them.
            order: As for `ravel`. With it all axes are merged into a copy, as in NumPy.

        Returns:
            A view if the strides allow, else a copy.

        Raises:
            ValueError: An axis is out of range, or they are in the wrong order.

        Example:
            >>> pmat.ones((2, 3, 4)).flatten(1).shape
            (2, 12)
        """
        if isinstance(axis, str):
            return self.flatten(0, end_axis, order=axis)
        if order is not None:
            if (axis, end_axis) != (0, -1):
                raise ValueError("flatten: give axes or an order, not both")
            flat = self.ravel(order)
            return flat.copy() if overlap(flat._storage, flat._layout, self._storage, self._layout) else flat
        return self.reshape(cast(Shape, shapes.flatten(self.shape or (1,), axis, end_axis)))

    @shortcut
    def ravel(self, order: str = "C") -> PMAT:
        """The elements as a vector.

        Args:
            order: `"C"` or `"F"`: the order in which they are read. `"K"` and `"A"` are as in NumPy.

        Returns:
            A view if the strides allow, else a copy.

        Raises:
            ValueError: The order is unknown.

        Example:
            >>> PMAT([[1, 2], [3, 4]]).ravel("F").tolist()
            [1, 3, 2, 4]
        """
        if order in ("K", "k"):
            steps = [abs(stride) for stride in self._layout.strides]
            return self.transpose(sorted(range(self.ndim), key=lambda axis: -steps[axis])).reshape(-1)
        return self.reshape(-1, order=views.order_for("ravel", order or "C", self._layout))

    @shortcut
    def view(self, dtype: DTypeLike | None = None) -> PMAT:
        """The same bytes as another dtype. One of another size changes the length of the last axis.

        Args:
            dtype: `None` keeps the matrix's.

        Returns:
            A view.

        Raises:
            ValueError: The size differs, and the last axis is strided, or does not hold whole, aligned
                elements of that dtype.
            TypeError: The dtype is not supported, or is bool, which not every byte is a value of.

        Example:
            >>> PMAT([1 + 2j]).view("float64").tolist()
            [1.0, 2.0]
        """
        layout = views.reinterpreted(self._layout, self.dtype if dtype is None else dtype)
        if layout.dtype.itemsize > self.itemsize and not is_aligned(self, layout.dtype.itemsize):
            raise ValueError(
                f"view: the first element is not aligned for {layout.dtype}; take a copy() first"
            )
        return view(self, layout)

    @shortcut
    def squeeze(self, axis: Axes = None) -> PMAT:
        """Drop axes that have one element.

        Args:
            axis: The axis or axes to drop. `None` means all such.

        Returns:
            A view.

        Raises:
            ValueError: An axis is out of range, or does not have exactly one element.

        Example:
            >>> pmat.ones((1, 3, 1)).squeeze(0).shape
            (3, 1)
        """
        return view(self, views.squeezed(self._layout, axis))

    swapaxes = catalogue.swapaxes
    diagonal = catalogue.diagonal

    @property
    def flat(self) -> Flat:
        """The elements in C order, to index, assign through or iterate over.

        Example:
            >>> x = pmat.zeros((2, 2))
            >>> x.flat[::3] += 1
            >>> x.tolist()
            [[1.0, 0.0], [0.0, 1.0]]
        """
        return Flat(self)

    __getitem__ = shortcut(blind(subscripts.getitem), Manner.SUBSCRIPT)
    __setitem__ = shortcut(blind(subscripts.setitem), Manner.SUBSCRIPT)

    def __len__(self) -> int:
        if not self._layout.shape:
            raise TypeError("len: a matrix of shape () has no length")
        return self._layout.shape[0]

    def __contains__(self, value: Any) -> bool:
        return foreign.is_array_like(value) and bool(self.equal(value).any())

    def __iter__(self) -> Iterator[PMAT]:
        # pandas lists an array-like and then hashes its elements, as in `isin`.
        if workarounds.is_iterated_on_the_host() and self.ndim:
            return iter(np.asarray(self))
        return map(self.__getitem__, range(len(self)))

    # Ops

    @shortcut
    def sum(
        self,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        dtype: DTypeLike | None = None,
        target: PMAT | None = None,
        **others: Any,
    ) -> PMAT:
        """The sum. float32 accumulates in float64, and integers and bool in 64 bits.

        Args:
            axis: The axis or axes to reduce. `None` means all.
            keepdims: Whether the reduced axes stay, with one element each.
            dtype: That of the terms and of the result, if not the usual one.
            target: A matrix of the result's shape to write into. It may overlap the operands.
            **others: NumPy's `out`, `where` and `initial`.

        Returns:
            The target, or else a new matrix.

        Raises:
            ValueError: An axis is out of range. The target has another shape or backend, or is read-only.
            TypeError: The result cannot be cast to the target's dtype.

        Example:
            >>> PMAT([[1, 2], [3, 4]]).sum(0).tolist()
            [4, 6]
        """
        if others or dtype is not None:
            return sums.sum(self, axis, keepdims=keepdims, dtype=dtype, target=target, **others)
        return sums.sum(self, axis, keepdims=keepdims, target=target)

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
    round = catalogue.round
    isnan = unary.isnan
    isinf = unary.isinf
    isfinite = unary.isfinite
    invert = unary.invert
    conj = unary.conj
    conjugate = unary.conj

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

    where = searching.where
    clip = selection.clip
    nan_to_num = selection.nan_to_num

    prod = catalogue.prod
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
    cumprod = catalogue.cumprod

    sort = catalogue._sort_in_place
    partition = catalogue._partition_in_place
    argsort = catalogue.argsort
    argpartition = catalogue.argpartition
    searchsorted = catalogue.searchsorted

    slice_rows = gathering.slice_rows
    slice_columns = gathering.slice_columns
    slice_rows_batch = gathering.slice_rows_batch
    add_rows_slice = scattering.add_rows_slice
    add_columns_slice = scattering.add_columns_slice
    add_rows_batch_slice = scattering.add_rows_batch_slice
    take = catalogue.take
    put = catalogue._put
    compress = catalogue._compress
    repeat = repeating.repeat
    nonzero = catalogue.nonzero

    dot = linalg.dot
    trace = catalogue.trace

    generate_translations = images.generate_translations
    correlate = images.correlate


Matrix._facade = PMAT
if extension:
    extension.connect_facade(PMAT, PMAT.__getitem__, PMAT.__setitem__, _copy_of)
