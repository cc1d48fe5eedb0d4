"""Matrix products on the GPU: cuBLAS for floats, and a kernel of our own for integers and bool."""

from __future__ import annotations

from pmat._ir.kernels import Launch
from pmat._ir.layout import Layout
from pmat._ir.program import Scalar
from pmat.backends import _render
from pmat.backends._cuda import bindings, kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.pool import Pointer
from pmat.backends._cuda.streams import Stream
from pmat.backends._geometry import pieces
from pmat.errors import BackendError

_TILE_SIDE = 16


class Cublas:
    """cuBLAS on one device."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._binding = device.call(bindings.chosen)

    @property
    def version(self) -> int:
        return self._device.call(self._binding.version)

    def matmul(self, left: Layout, right: Layout, out: Layout) -> Launch:
        (left_order, left_lead), (right_order, right_lead), (order, lead) = map(
            _blas_form, (left, right, out)
        )
        (rows, columns), inner = out.shape, left.shape[1]
        # cuBLAS writes in Fortran order. A product in C order is the transposed product of the transposes.
        swapped = order == "C"
        turns = int(left_order != order), int(right_order != order)
        sizes = (*turns[::-1], columns, rows, inner) if swapped else (*turns, rows, columns, inner)
        if (largest := max(*sizes, left_lead, right_lead, lead)) > self._binding.largest_size:
            raise BackendError(
                f"{self._binding.name} takes sizes and strides up to {self._binding.largest_size:,}, but "
                f"this product has one of {largest:,}; unset PMAT_BLAS"
            )
        gemm = self._binding.gemm(out.dtype)

        def launch(target: Pointer, a: Pointer, b: Pointer, alpha: float, beta: float) -> None:
            first, second = (a.address, left_lead), (b.address, right_lead)
            factors = second + first if swapped else first + second

            def multiply(stream: Stream) -> None:
                gemm(self._binding.handle(stream.handle), sizes, alpha, factors, beta, (target.address, lead))

            self._device.submit(multiply, target, a, b)

        return launch


def _blas_form(layout: Layout) -> tuple[str, int]:
    form = layout.blas_form()
    assert form is not None
    return form


def integer_matmul(device: Device, left: Layout, right: Layout, out: Layout) -> Launch:
    element, (rows, columns) = _render.type_name(out.dtype), out.shape
    array = Parameter(f"pm::Stored<{element}>*", "Q")
    coefficient = Parameter(f"pm::Word<{element}>", _render.word_format(Scalar(out.dtype)))
    product = Parameter(
        "pm::Product", fixed=[rows, columns, left.shape[1], *out.strides, *left.strides, *right.strides]
    )
    entry = Entry(
        _render.template("pm::matmul", element, _TILE_SIDE),
        [product, array, array, array, coefficient, coefficient],
        _TILE_SIDE**2,
        pieces(rows, _TILE_SIDE) * pieces(columns, _TILE_SIDE),
    )
    return kernel.launchers(device, "gpu/matmul.cuh", [entry])[0]
