"""How the threads of a reduction or scan share out its lines. gpu/lines.cuh explains the terms.

Nothing here asks the device anything, so a shape is summed in the same order on every GPU.
"""

from dataclasses import dataclass, replace
from typing import Literal

from pmat.backends._cuda import kernel
from pmat.backends._cuda.kernel import Entry, Parameter, next_power_of_two
from pmat.backends._geometry import Lines, ceil_div
from pmat.backends._render import template

Kind = Literal["reduce", "softmax", "running", "fused"]

THREADS, SMALL_BLOCK_THREADS = 256, 128
VALUES_ALONG = 16
"""The elements that a thread holds at a time."""
PACKS_ACROSS = 8
RUNNING_VALUES_ALONG = 4
LONG_LINE_THREADS, LONG_LINE_VALUES = 512, 32
"""A larger block, for softmax lines that then still fit in registers."""
TILES_EACH, FEWEST_TILES_EACH = 16, 4
"""The tiles that a member should get, to pay for the merging of its team."""
MOST_HELD_BYTES = 256
"""Past this much data in one thread, the compiler spills registers."""
FULL_GRID = 2048
FEWEST_UNCUT_REDUCE, FEWEST_UNCUT_SCAN = 1024, 256
"""Lines that give fewer blocks are cut. That costs a scan a second read, so it holds out longer."""


@dataclass(frozen=True)
class Teams:
    lines: Lines
    threads: int
    width: int
    depth: int
    members: int
    segment_length: int

    @property
    def run(self) -> int:
        return self.width if self.lines.run_along_memory else 1

    @property
    def is_resident(self) -> bool:
        """Whether a whole line fits in its team's registers."""
        return self.lines.length <= self.members * self.depth * self.run

    @property
    def blocks_of_lines(self) -> int:
        return ceil_div(self.lines.count * self.run // self.width, self.threads // self.members)

    @property
    def segments(self) -> int:
        return ceil_div(self.lines.length, self.segment_length)

    @property
    def jobs(self) -> int:
        return self.blocks_of_lines * self.segments

    @property
    def mergers(self) -> int:
        """The size of the team that merges one line's segments."""
        return min(next_power_of_two(ceil_div(self.segments, 2)), self.threads)

    def over_lines(self, call: str, *parameters: Parameter) -> Entry:
        return Entry(call, [self._parameter(), *parameters], self.threads, self.jobs)

    def over_segments(self, call: str, *parameters: Parameter) -> Entry:
        blocks = ceil_div(self.lines.count, self.threads // self.mergers)
        return Entry(call, [self._parameter(), *parameters], self.threads, blocks)

    def _parameter(self) -> Parameter:
        lines = self.lines
        index = kernel.index_type(lines.count * lines.length, [*lines.kept, *lines.reduced])
        words = [lines.count, lines.length, _log2(self.members), _log2(self.threads // self.members)]
        words += [self.segments, self.segment_length, self.jobs, _log2(self.mergers)]
        words += kernel.extents([self.blocks_of_lines, self.segments], index)
        for axes in (lines.kept, lines.reduced):
            words += kernel.extents((axis.extent for axis in axes), index)
            words += [axis.strides[side] for side in (0, 1) for axis in axes]
        ranks, shape = (len(lines.kept), len(lines.reduced)), (self.threads, self.width, self.depth)
        return Parameter(template("pm::Lines", index, *ranks, lines.run_along_memory, *shape), fixed=words)


def _log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def form(lines: Lines, kind: Kind, width: int, *, may_cut: bool = True, held_bytes: int = 0) -> Teams:
    """`held_bytes` is what one element takes in registers, if several arrays are walked together."""
    teams = (_along if lines.run_along_memory else _across)(lines, kind, width, held_bytes)
    fewest_uncut = FEWEST_UNCUT_REDUCE if kind == "reduce" else FEWEST_UNCUT_SCAN
    if not may_cut or teams.blocks_of_lines >= fewest_uncut:
        return teams
    tile_length = teams.members * teams.depth * teams.run
    segments = ceil_div(FULL_GRID, teams.blocks_of_lines)
    tiles = max(ceil_div(ceil_div(lines.length, tile_length), segments), FEWEST_TILES_EACH)
    return replace(teams, segment_length=min(tiles * tile_length, lines.length))


def _depth_without_spills(depth: int, width: int, held_bytes: int) -> int:
    while depth > 1 and depth * width * held_bytes > MOST_HELD_BYTES:
        depth //= 2
    return depth


def _along(lines: Lines, kind: Kind, width: int, held_bytes: int) -> Teams:
    fits_registers = kind in ("softmax", "fused") and LONG_LINE_VALUES * held_bytes <= MOST_HELD_BYTES // 2
    threads, values = THREADS, RUNNING_VALUES_ALONG if kind == "running" else VALUES_ALONG
    if fits_registers and threads * values < lines.length <= LONG_LINE_THREADS * LONG_LINE_VALUES:
        threads, values = LONG_LINE_THREADS, LONG_LINE_VALUES
    depth = _depth_without_spills(max(values // width, 1 if kind == "running" else 2), width, held_bytes)
    members = next_power_of_two(ceil_div(lines.length // width, depth))
    if kind == "reduce":
        # Fewer members merge less, but they must still fill the GPU and read whole cache lines.
        spare = min(next_power_of_two(ceil_div(lines.count * members, THREADS * FULL_GRID)), TILES_EACH)
        members = max(members // spare, min(members, 8 if width > 1 else 32))
    elif kind == "running" or members <= SMALL_BLOCK_THREADS:
        threads = SMALL_BLOCK_THREADS  # A barrier then stalls fewer warps.
    return Teams(lines, threads, width, depth, min(members, threads), lines.length)


def _across(lines: Lines, kind: Kind, width: int, held_bytes: int) -> Teams:
    depth = _depth_without_spills(PACKS_ACROSS if width > 1 else 2 * PACKS_ACROSS, width, held_bytes)
    packs_of_lines = lines.count // width
    members = next_power_of_two(ceil_div(lines.length, depth))
    # The more neighbouring lines a block takes, the better it reads. A scan takes fewer sooner than be cut,
    # or lose its place in registers. Without packs, rows start anywhere in a cache line, so more are needed.
    neighbours = 8 if width > 1 else 32
    if kind == "reduce":
        neighbours = 32
    elif kind == "softmax" and members * neighbours > THREADS:
        neighbours *= 4
    if kind == "reduce" and packs_of_lines >= THREADS * FULL_GRID // 8:
        members = max(members // TILES_EACH, 1)
    most = THREADS // min(neighbours, next_power_of_two(packs_of_lines))
    return Teams(lines, THREADS, width, depth, min(members, most), lines.length)
