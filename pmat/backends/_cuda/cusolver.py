"""cuSOLVER's dense routines. They take one matrix, by columns, and overwrite it, so each gets a copy."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pmat._ir.kernels import Factorisation
from pmat._ir.memory import host_address
from pmat.backends._cuda import kernel
from pmat.backends._cuda.device import Device
from pmat.backends._cuda.kernel import Entry, Parameter
from pmat.backends._cuda.libraries import CUSOLVER
from pmat.backends._cuda.pool import Block, Pointer
from pmat.backends._cuda.streams import Stream
from pmat.backends._geometry import ceil_div
from pmat.backends._render import type_name

_REAL, _COMPLEX = 1, 5  # CUDA_R_64F and CUDA_C_64F.
_LOWER = _AS_IS = 0
_THREADS = 256


class _Matrix(NamedTuple):
    data: Pointer
    rows: int
    columns: int
    down: int
    across: int


@cache
def _session(stream: Stream) -> tuple[int, int]:
    """A handle and its parameters. Streams that shared one would share its own workspace."""
    handle = CUSOLVER.call("create")
    CUSOLVER.call("set_stream", handle, stream.handle)
    return handle, CUSOLVER.call("create_params")


class Plan:
    """It has a method for each of `Factorisation`'s, which takes one matrix of each operand."""

    def __init__(self, device: Device, work: Factorisation) -> None:
        self._device, self._work, dtype = device, work, work.inputs[0].dtype
        self._type, self._itemsize = _COMPLEX if dtype.kind == "c" else _REAL, dtype.itemsize
        device.call(CUSOLVER.version)
        blocks = ceil_div(max(each.size for each in work.operands) // work.failures.size, _THREADS)
        element = f"{type_name(dtype)}*"

        def entry(name: str, pointers: list[str], numbers: int, *, is_serial: bool = False) -> Entry:
            parameters = [Parameter(each, "Q", is_written=not each.startswith("const")) for each in pointers]
            parameters += [Parameter("pm::i64", "q")] * numbers
            return Entry(f"pm::{name}", parameters, *((1, 1) if is_serial else (_THREADS, blocks)))

        entries = [
            entry("copy_band", [element, f"const {element}", "pm::u8*"], 8),
            entry("clear", ["pm::u8*"], 1),
            entry("number_rows", ["pm::i64*"], 1),
            entry("judge", ["pm::u8*", "int*", element], 2, is_serial=True),
            entry("multiply_pivots", [element, "pm::f64*", element, "pm::i64*"], 1, is_serial=True),
            entry("unpack_pairs", ["pm::c128*", "pm::f64*", "pm::c128*"], 1),
        ]
        launches = kernel.launchers(device, "gpu/lapack.cuh", entries)
        self._copy_band, self._clear, self._number_rows = launches[:3]
        self._judge, self._multiply_pivots, self._unpack_pairs = launches[3:]

    def launch(self, *stacks: Pointer) -> None:
        work, view = self._work, self._work.failures.backend.view
        self._clear(stacks[0], work.failures.size)
        for index in range(work.failures.size):
            failure, *matrices = (
                view(data, layout, index * layout.strides[0] * layout.dtype.itemsize)
                for data, layout in zip(stacks, work.operands, strict=True)
            )
            forms = ((*layout.shape[1:], *layout.strides[1:]) for layout in work.operands[1:])
            getattr(self, work.method)(
                failure, *(_Matrix(m, *f) for m, f in zip(matrices, forms, strict=True))
            )

    def solve(self, failure: Pointer, a: _Matrix, b: _Matrix, x: _Matrix | None = None) -> None:
        lu, pivots, info = self._lu(a)
        self._judge(failure, info, lu.data, a.rows, False)
        sides = (
            self._staged(b) if x else self._staged(b._replace(data=Pointer(0, Block())), lowest=0, highest=0)
        )
        self._solve_by(lu, pivots, sides, x or b)

    def substitute(self, failure: Pointer, a: _Matrix, b: _Matrix, x: _Matrix) -> None:
        """An upper triangle is its own LU factorisation."""
        lu, pivots = self._staged(a, lowest=0), self._scratch(8 * a.rows)
        self._number_rows(pivots, a.rows)
        self._judge(failure, 0, lu.data, a.rows, False)
        self._solve_by(lu, pivots, self._staged(b), x)

    def det(self, failure: Pointer, a: _Matrix, first: _Matrix, logarithm: _Matrix | None = None) -> None:
        lu, pivots, _ = self._lu(a)
        self._multiply_pivots(first.data, logarithm.data if logarithm else 0, lu.data, pivots, a.rows)

    def cholesky(self, failure: Pointer, a: _Matrix, lower: _Matrix) -> None:
        factor = self._staged(a, highest=0)
        info = self._generic("xpotrf", _LOWER, a.rows, *self._typed(factor))
        self._judge(failure, info, factor.data, a.rows, True)
        self._copy(lower, factor, highest=0)

    def qr(self, failure: Pointer, a: _Matrix, r: _Matrix, q: _Matrix | None = None) -> None:
        """It cannot fail, and `info` could only name a bad argument, as the status does."""
        m, k = a.rows, min(a.rows, a.columns)
        packed = self._new(m, max(a.columns, q.columns if q else 0))
        self._copy(packed._replace(columns=a.columns), a)
        taus = self._scratch(k * self._itemsize)
        info = self._generic("xgeqrf", m, a.columns, *self._typed(packed), self._type, taus)
        self._copy(r, packed, lowest=0)
        if q:
            name = "zungqr" if self._type == _COMPLEX else "dorgqr"
            given = m, q.columns, k, packed.data, m, taus
            length = max(self._call(f"{name}_buffer_size", *given), 1)
            self._call(name, *given, self._scratch(length * self._itemsize), length, info)
            self._copy(q, packed)

    def eigh(self, failure: Pointer, a: _Matrix, values: _Matrix, vectors: _Matrix | None = None) -> None:
        v = self._staged(a, failure=failure, highest=0)
        info = self._generic(
            "xsyevd", int(bool(vectors)), _LOWER, a.rows, *self._typed(v), _REAL, values.data
        )
        self._judge(failure, info, 0, 0, False)
        if vectors:
            self._copy(vectors, v)

    def svd(self, failure: Pointer, a: _Matrix, values: _Matrix, *bases: _Matrix) -> None:
        staged = self._staged(a, failure=failure)
        found = [self._new(each.rows, each.columns) for each in bases]
        job = ord("N" if not bases else "A" if bases[0].columns == a.rows else "S")
        u, vh = map(self._typed, found) if bases else ((self._type, 0, a.rows), (self._type, 0, a.columns))
        given = job, job, a.rows, a.columns, *self._typed(staged), _REAL, values.data, *u, *vh
        self._judge(failure, self._generic("xgesvd", *given), 0, 0, False)
        for basis, each in zip(bases, found, strict=True):
            self._copy(basis, each)

    def eig(self, failure: Pointer, a: _Matrix, values: _Matrix, vectors: _Matrix | None = None) -> None:
        n, unwanted = a.rows, (self._type, 0, a.rows)
        found = self._new(n, n) if vectors else None
        staged = self._staged(a, failure=failure)
        given = 0, int(bool(found)), n, *self._typed(staged), _COMPLEX, values.data, *unwanted
        info = self._generic("xgeev", *given, *(self._typed(found) if found else unwanted))
        self._judge(failure, info, 0, 0, False)
        if vectors and found and self._type == _REAL:
            self._unpack_pairs(vectors.data, found.data, values.data, n)
        elif vectors and found:
            self._copy(vectors, found)

    def _lu(self, a: _Matrix) -> tuple[_Matrix, Pointer, Pointer]:
        lu, pivots = self._staged(a), self._scratch(8 * a.rows)
        return lu, pivots, self._generic("xgetrf", a.rows, a.rows, *self._typed(lu), unqueried=(pivots,))

    def _solve_by(self, lu: _Matrix, pivots: Pointer, sides: _Matrix, x: _Matrix) -> None:
        given = _AS_IS, x.rows, x.columns, *self._typed(lu), pivots, *self._typed(sides)
        self._call("xgetrs", *given, self._scratch(4))
        self._copy(x, sides)

    def _scratch(self, nbytes: int) -> Pointer:
        return self._device.pool.allocator(nbytes)()

    def _new(self, rows: int, columns: int) -> _Matrix:
        return _Matrix(self._scratch(rows * columns * self._itemsize), rows, columns, 1, rows)

    def _staged(self, source: _Matrix, **options: Any) -> _Matrix:
        self._copy(staged := self._new(source.rows, source.columns), source, **options)
        return staged

    def _copy(
        self,
        to: _Matrix,
        source: _Matrix,
        failure: Pointer | int = 0,
        lowest: int = -(2**62),
        highest: int = 2**62,
    ) -> None:
        self._copy_band(to.data, source.data, failure, *to[1:], source.down, source.across, lowest, highest)

    def _typed(self, matrix: _Matrix) -> tuple[int, Pointer, int]:
        return self._type, matrix.data, matrix.across

    def _generic(self, name: str, *given: Any, unqueried: tuple[Pointer, ...] = ()) -> Pointer:
        """Call a routine of the 64-bit interface with the workspaces that it asks for. Returns its `info`."""
        on_device, on_host = self._call(f"{name}_buffer_size", *given, self._type)
        host, info = np.empty(on_host, np.uint8), self._scratch(4)
        workspaces = self._scratch(on_device), on_device, host_address(host) if on_host else 0, on_host
        try:
            self._call(name, *given, *unqueried, self._type, *workspaces, info)
        finally:
            if on_host:  # Queued work may still use it.
                self._device.synchronize()
        return info

    def _call(self, name: str, *given: Any) -> Any:
        addresses, results = [each.address if type(each) is Pointer else each for each in given], []

        def call(stream: Stream) -> None:
            results.append(CUSOLVER.call(name, *_session(stream)[: 1 + name.startswith("x")], *addresses))

        self._device.submit(call, *given, written=range(len(given)))
        return results[0]
