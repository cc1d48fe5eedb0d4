"""Plans for the compiled CPU kernels that walk lines: reductions and scans."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from pmat._ir import headers, ordering
from pmat._ir.dtypes import BOOL
from pmat._ir.kernels import Launch, LineWork, Segments
from pmat._ir.layout import Layout
from pmat._ir.memory import CACHE_LINE
from pmat.backends import _geometry, _render
from pmat.backends._geometry import Axis, Lines, Rows, ceil_div, next_power_of_two
from pmat.backends._numpy.kernels import SHORT, SMALLEST_STREAMED, flattened, step_kind
from pmat.backends._numpy.launching import ELEMENTS_FOR_EACH_THREAD, launcher, threads_for
from pmat.backends._render import template

if TYPE_CHECKING:
    from pmat.backends._numpy.toolchain import Toolchain

_PIECE_ALONG, _PIECE_ACROSS = 4096, 64  # Both keep an exact reducer's piece in cache for a second pass.
_FEWEST_ALONG, _MOST_ALONG = 1 << 13, 1 << 15  # Elements in a bundle. More could outgrow `most_folded`.
_IN_CACHE = 16 << 20  # Bytes.
_SHORTEST_FAR = 512  # Bytes. A bundle of a few shorter lines takes longer to find than to read.
_TASKS_EACH = 8  # For each thread, so that all end at about the same time.
_FEWEST_IN_TASK = ELEMENTS_FOR_EACH_THREAD * 3 // 4
_STRIP, _NARROWEST_STRIP = 2 << 20, 512  # Bytes: in all, and of a row.
_FEWEST_STRIPS = 12  # For each thread, so that the scratch is a small part of the matrix.
_NARROWEST_REWRITTEN = 1024  # Bytes of a row that a thread writes twice, beside another.
_SHORTEST_SEGMENT = 128  # Across lines each leaves a row of states, which another core must fetch.
_FEW_LINES, _SMALLEST_CUT = 32, 1 << 17


def limit(name: str) -> int:
    return headers.integer("cpu/summaries.h", name)


def _interleaved_rows() -> int:
    """A bundle of exactly so many lines, along memory, has them far apart."""
    return headers.integer("cpu/vectors.h", "interleaved_rows")


def _longest_first(axes: list[Axis]) -> list[Axis]:
    """Only the first axis is walked by a tight loop, so a short one gives way."""
    return axes if axes[0].extent >= SHORT else sorted(axes, key=lambda axis: -axis.extent)


class _Walk(NamedTuple):
    lines: Lines
    along: bool
    inner: int
    """Which of the reduced axes a tight loop would walk."""
    as_one: int = 1
    """How many rows a bundle of all the lines may take as one."""

    @property
    def vectorised(self) -> Axis:
        return self.lines.reduced[self.inner] if self.along else self.lines.kept[0]

    def bundle_width(self, widest: int) -> int:
        """That of bundles which are all about as wide."""
        extent = self.lines.kept[0].extent
        even_width = ceil_div(extent, ceil_div(extent, widest))
        return min(widest if self.along else ceil_div(even_width, SHORT) * SHORT, widest, extent)

    def bundles(self, width: int) -> tuple[int, int]:
        """In all, and along the first of the kept axes."""
        in_axis = ceil_div(self.lines.kept[0].extent, width)
        return in_axis * (self.lines.count // self.lines.kept[0].extent), in_axis

    def table(self, width: int, piece: int, segments: int = 1, length: int = 0, stride: int = 0) -> list[int]:
        """A `LineTable`, after its threads. The last three arguments describe the segments."""
        kept, reduced = self.lines.kept, self.lines.reduced
        period = math.prod(axis.extent for axis in reduced[: self.inner])
        words = [
            width,
            *self.bundles(width),
            segments,
            length or self.lines.length,
            stride,
            self.lines.length,
        ]
        words += [piece, self.inner, period, self.as_one if width == kept[0].extent else 1]
        return [*words, len(kept), len(reduced), *flattened([*kept, *reduced])]


def walk_of(lines: Lines, shortest_along: int = 2 * SHORT) -> _Walk:
    lines = Lines(_longest_first(lines.kept), lines.reduced)
    runs, period = [], 1
    for axis in lines.reduced:
        runs.append(min(axis.extent, limit("most_staged") // period))
        period *= axis.extent
    # The nearest in memory of the axes that have long runs in a piece.
    inner = max(range(len(runs)), key=lambda at: (min(runs[at], 2 * SHORT), -lines.reduced[at].distance()))
    in_line, between_lines = lines.reduced[inner], lines.kept[0]
    if lines.run_along_memory:
        along = in_line.extent >= min(shortest_along, between_lines.extent)
    else:
        along = between_lines.extent < min(SHORT // 2, in_line.extent)
    return _Walk(lines, along, inner)


def _rows_as_one(walk: _Walk, sides: int, *, is_plain_sum: bool = False) -> _Walk:
    """Across lines, however few, if their short rows lie end to end on so many sides."""
    (row, *_), (down, *others) = walk.lines.kept, walk.lines.reduced
    are_dense = all((row.strides[side], down.strides[side]) == (1, row.extent) for side in range(sides))
    fitting = limit("longest_as_one") // row.extent
    if is_plain_sum and row.extent <= limit("widest_bundle"):
        longest = headers.integer("cpu/reduce.h", "longest_summed_as_one")
        fitting = max(fitting, min(longest // row.extent, ordering.block_length() // SHORT))
    fitting = min(fitting, down.extent // SHORT)
    if others or not are_dense or fitting < 2:
        return walk
    return walk._replace(along=False, as_one=1 << fitting.bit_length() - 1)


def _call(kernel: str, work: LineWork, along: bool, strides: tuple[int, ...]) -> str:
    is_dense = all(stride == 1 for stride in strides) or work.source.size == 1
    return template(kernel, *_render.line_types(work), along, step_kind(1 if is_dense else 2))


def _piece(walk: _Walk, width: int, is_staged: bool, speedup: int = 1) -> int:
    if walk.along:
        return limit("most_staged") if is_staged else _PIECE_ALONG * speedup
    return max(_PIECE_ACROSS * walk.as_one, min(_PIECE_ALONG // width, 256))


def cut_tables(
    toolchain: Toolchain,
    rows: Rows,
    walk: _Walk,
    widest: int,
    *,
    fused: bool = False,
    speedup: int = 1,
    piece: int = 0,
) -> tuple[list[int], int]:
    """The tables of a kernel that may cut its lines, and the bytes of scratch that their states need."""
    lines, whole = walk.lines, rows.whole()
    threads = threads_for(toolchain, lines.count * lines.length // speedup)
    width, tasks = walk.bundle_width(widest), _TASKS_EACH * threads if threads > 1 else 1
    piece = piece or _piece(walk, width, rows.in_order or fused, speedup)
    unit = ordering.block_length() if rows.in_order else piece
    # A single line leaves only one state for each task, so its tasks can be smaller, and end more evenly.
    fewest = max(_FEWEST_IN_TASK * speedup // max(width, 2), _SHORTEST_SEGMENT)
    length = max(ceil_div(lines.length, ceil_div(tasks, walk.bundles(width)[0])), fewest)
    length = ceil_div(length, unit) * unit
    if rows.in_order:
        length = next_power_of_two(length if walk.along else min(length, ordering.stretch_length()))
    segments = ceil_div(lines.length, length)
    # Lines of too few blocks for the threads are shared out in narrower bundles. A short rest hardly counts.
    parts = max((lines.length + length // 2) // length, 1)
    if not walk.along and walk.bundles(width)[0] * parts < threads:
        step = SHORT // 2 if rows.in_order else SHORT
        width = walk.bundle_width(max(ceil_div(width * parts, threads * step) * step, min(width, 128)))
    if not fused and segments == rows.in_line == 1:
        return walk.table(width, piece), 0

    segments = rows.padded(segments)
    kept, states = _longest_first(rows.walked(segments).kept), segments * rows.in_line
    are_neighbours = walk.along and not fused and width > _interleaved_rows()
    if are_neighbours and whole.count == segments == len(kept) == 1:  # Each task merges its own rows.
        kept, states = [Axis(kept[0].extent, (*kept[0].strides[:2], 0))], walk.bundles(width)[0]
    walk = walk._replace(lines=Lines(kept, lines.reduced))
    results = _Walk(Lines(_longest_first(whole.kept), whole.reduced), False, 0)
    table = walk.table(width, piece, segments, length, whole.count)
    table += [*toolchain.services, threads_for(toolchain, whole.count * states)]
    # A fused kernel is compiled for the steps of the one axis that it vectorises.
    is_narrow = fused and (walk.along or rows.in_line > 1)
    table += results.table(1 if is_narrow else limit("narrow_bundle"), 0, states, 0, whole.count)
    return table, whole.count * states * _render.state_bytes()


def _is_transposed(work: LineWork, lines: Lines) -> bool:
    """Whether each line is a matrix in Fortran order, which the kernel can transpose in registers."""
    are_floats = work.source.dtype == work.dtype and work.dtype.kind == "f"
    down = lines.reduced[-1]
    return are_floats and len(lines.reduced) == 2 and down.strides[0] == 1 and down.extent >= SHORT // 2


def _in_place(lines: Lines, widest: int, source: Layout) -> tuple[int, int]:
    """The widest bundle and the piece, along dense lines. Main memory is read in a few places abreast."""
    is_far = source.nbytes > _IN_CACHE
    piece = headers.integer("cpu/halving.h", "far_piece") // (1 if is_far else 2)
    if lines.count < 8:
        return 1, piece
    if is_far and lines.length * source.dtype.itemsize >= _SHORTEST_FAR:
        return _interleaved_rows(), piece
    return widest if lines.length <= limit("most_staged") else 1, piece


def reduce(toolchain: Toolchain, work: LineWork) -> Launch:
    rows = _geometry.rows(work)
    lines = rows.walked()
    is_dense = len(lines.reduced) == lines.reduced[0].strides[0] == 1
    is_plain = work.function.has_run_kernel and work.source.dtype.kind == "f"
    is_run = is_dense and is_plain
    walk = walk_of(lines, SHORT) if is_run else walk_of(lines)
    if rows.in_order and walk.along and _is_transposed(work, lines):
        walk = walk._replace(inner=1)
    walk = _rows_as_one(walk, 1, is_plain_sum=is_plain and rows.in_order and work.dtype.kind == "f")
    # Bytes go by several times as fast as floats, unless they are widened.
    stay_bytes = work.source.dtype.itemsize == work.dtype.itemsize == 1
    speedup = 8 if walk.along and (stay_bytes or (work.source.dtype == BOOL and not rows.in_order)) else 1
    widest = limit("widest_bundle")
    if walk.along:  # Short lines come several to a task.
        share = work.source.size // (speedup * toolchain.threads * 2 * _TASKS_EACH)
        in_task = min(max(share, _FEWEST_ALONG), _MOST_ALONG) * speedup
        widest = min(next_power_of_two(ceil_div(in_task, lines.length)), limit("widest_along"))
    piece = 0
    if walk.along and rows.in_order:
        widest, piece = _in_place(lines, widest, work.source) if is_run else (1, 0)
    table, scratch = cut_tables(toolchain, rows, walk, widest, speedup=speedup, piece=piece)
    call = _call("pm::reduce", work, walk.along, walk.vectorised.strides[:1])
    kernel = toolchain.kernel("cpu/reduce.h", call, "", work.functions)
    return launcher(toolchain, kernel, work.source.size // speedup, table, work.operands, scratch)


def segments(toolchain: Toolchain, work: Segments) -> Launch:
    words, axes = _geometry.segments(work)
    (_, step, numbers), stride = axes[0].strides, words[-1]
    along = bool(numbers) or axes[0].extent < SHORT // 2 or abs(stride) <= abs(step)
    axes = _longest_first(axes) if along else axes
    tile = limit("narrow_bundle")
    if along:  # A piece's worth of the source, if the segments are all alike.
        tile = min(ceil_div(_PIECE_ALONG * work.out.size, work.source.size), tile)
    tasks = ceil_div(axes[0].extent, tile) * (work.out.size // axes[0].extent)
    call = _call("pm::reduce_segments", work, along, (stride if along else step,))
    kernel = toolchain.kernel("cpu/segments.h", call, "", work.functions)
    table = [*words, tile, tasks, len(axes), *flattened(axes)]
    return launcher(toolchain, kernel, work.source.size, table, work.operands)


def widest_for(length: int) -> int:
    """The most lines whose states fit in the workspace, where a row of them is kept for each doubling."""
    rows = ceil_div(length, ordering.block_length()).bit_length() + 1
    fitting = limit("summary_bytes") // (limit("fold_bytes_each") + rows * _render.state_bytes())
    return min(fitting // SHORT * SHORT, limit("widest_bundle"))


def whole_table(toolchain: Toolchain, walk: _Walk, widest: int, narrowest: int = 1) -> list[int]:
    """Bundles are as wide as the threads allow: long rows in sequence gain more than a strip in the cache."""
    count, length = walk.lines.count, walk.lines.length
    share = max(
        ceil_div(count, threads_for(toolchain, count * length)), min(count // 4, limit("narrow_bundle"))
    )
    widest = min(widest, widest_for(length), ceil_div(max(share, narrowest), SHORT) * SHORT)
    width = 1 if walk.along else walk.bundle_width(widest)
    return walk.table(width, _piece(walk, width, True))


def scan(toolchain: Toolchain, work: LineWork) -> Launch:
    walk = walk_of(_geometry.rows(work).walked())
    if not work.function.positional:
        return _softmax(toolchain, work, _rows_as_one(walk, 2))
    call = _call("pm::scan", work, walk.along, walk.vectorised.strides[:2])
    kernel = toolchain.kernel("cpu/scan.h", call, "", work.functions)
    table = whole_table(toolchain, walk, limit("widest_bundle"))
    return launcher(toolchain, kernel, work.source.size, table, work.operands)


def _strip_width(work: LineWork, walk: _Walk, threads: int) -> int:
    """That of the strips in which a softmax takes a large matrix with long lines, or else 0."""
    is_dense = not walk.along and walk.vectorised.strides[:2] == (1, 1)
    is_far = work.out.nbytes >= SMALLEST_STREAMED
    if not (is_dense and is_far and work.source.dtype == work.dtype == work.out.dtype):
        return 0
    fitting = _STRIP // (walk.lines.length * work.dtype.itemsize) // SHORT * SHORT
    width = min(max(fitting, _NARROWEST_STRIP // work.dtype.itemsize), limit("narrow_bundle"))
    # A whole bundle of shorter lines stays in the cache as it lies.
    is_in_range = width <= 2 * fitting < limit("widest_bundle")
    return width if is_in_range and walk.lines.kept[0].extent >= _FEWEST_STRIPS * threads * width else 0


def _softmax_table(toolchain: Toolchain, work: LineWork, walk: _Walk) -> tuple[list[int], int]:
    """With the bytes of scratch."""
    length, threads = walk.lines.length, threads_for(toolchain, work.source.size)
    if width := _strip_width(work, walk, threads):
        table = walk.table(width, _piece(walk, width, True), stride=length * width)
        return table, CACHE_LINE + threads * length * width * work.dtype.itemsize
    # Threads share out the rows of few bundles. Side by side, each would fetch what the other writes.
    width = 1 if walk.along else walk.bundle_width(widest_for(length))
    bundles = walk.bundles(width)[0]
    wanted = ceil_div(length * bundles, _TASKS_EACH * threads)
    in_segment = next_power_of_two(max(wanted, _FEWEST_IN_TASK // width, ordering.block_length()))
    are_few = bundles < threads * (1 if walk.along else _TASKS_EACH // 2)
    if threads == 1 or not are_few or 2 * length < 3 * in_segment:
        narrowest = _NARROWEST_REWRITTEN // work.dtype.itemsize
        return whole_table(toolchain, walk, limit("widest_bundle"), narrowest), 0
    segments, stride = ceil_div(length, in_segment), bundles * width
    table = walk.table(width, _piece(walk, width, True), segments, in_segment, stride)
    return table, segments * stride * _render.state_bytes()


def _softmax(toolchain: Toolchain, work: LineWork, walk: _Walk) -> Launch:
    call = _call("pm::softmax", work, walk.along, walk.vectorised.strides[:2])
    kernel = toolchain.kernel("cpu/softmax.h", call, "", work.functions)
    table, scratch = _softmax_table(toolchain, work, walk)
    return launcher(toolchain, kernel, work.source.size, table, work.operands, scratch)


def cuts_lines(work: LineWork) -> bool:
    lines, along, *_ = walk_of(_geometry.rows(work).walked())
    are_few = work.source.size >= _SMALLEST_CUT and lines.count < (SHORT // 2 if along else _FEW_LINES)
    return are_few or _geometry.has_rows(work)
