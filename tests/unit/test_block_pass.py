"""The pass that runs kernels block by block, on plain data."""

import itertools

import numpy as np
import pytest

from pmat._compile.blocks import blocked
from pmat._compile.pieces import Piece, are_apart
from pmat._compile.runs import Sizes
from pmat._compile.schedule import schedule
from pmat._compile.simplify import simplified
from pmat._compile.stages import Stage
from pmat._ir.commands import ROOM
from pmat._ir.dtypes import FLOAT64
from pmat._ir.graph import Call, View
from pmat._ir.kernels import Reduce
from pmat._ir.layout import dense, strided
from pmat._ir.task import Task
from tests.unit.test_graph import TOTAL, Recording, part

TABLE = dense(None, FLOAT64, (40, 6))
TINY = Sizes(least_saved=1, block=3 * 6 * 8 * 3, stretch=8)


def stages(r, *results, sizes=TINY, threads=1):
    """Each op is a kernel of its own."""
    tape = r.tape(*results)
    kernels = schedule(simplified(tape), lambda work: False, fuses=None)
    divisible = lambda task: task.kernel() if task.work else None  # noqa: E731
    return blocked([*map(Stage.of, kernels)], tape, divisible, lambda: threads, sizes)[0]


def names(r, *results, **options):
    return [stage.task.name for stage in stages(r, *results, **options)]


def total(r, name, x, axis):
    out = r.buffer(dense(None, FLOAT64, tuple(1 if at == axis else n for at, n in enumerate(x.layout.shape))))
    work = Reduce(TOTAL, x.layout, (axis,), FLOAT64, out.layout)
    r.calls.append(Call(Task(name, out.layout, work.operands[1:], None, work), out, (x, 0)))
    return out


def down(r, name, x):
    return total(r, name, x, 0)


def test_a_temporary_of_the_run_shrinks_to_a_block_and_the_last_block_is_shorter():
    r = Recording()
    x = r.argument(TABLE)
    result = r.map("b", r.map("a", x))
    (stage,) = stages(r, result)
    plan = stage.task.prepared()
    assert set(stage.arguments) == {x, result}
    assert (plan.number, plan.room_bytes) == (14, 192)
    assert [work.out.shape for work, _ in (*plan.kernels, *plan.last)] == [(1, 3, 6)] * 2 + [(1, 1, 6)] * 2
    steps = [[(place.slot == ROOM, place.step) for place in places] for _, places in plan.kernels]
    assert steps == [[(True, 0), (False, 144)], [(False, 144), (True, 0)]]


def test_temporaries_take_turns_with_the_room():
    r = Recording()
    x = r.argument(TABLE)
    for name in "abcde":
        x = r.map(name, x)
    (stage,) = stages(r, x, sizes=TINY._replace(block=6 * 48 * 4))
    assert stage.task.prepared().room_bytes == 2 * 4 * 48


def test_a_sum_over_the_units_waits_and_its_source_stays_whole():
    r = Recording()
    middle = r.map("a", r.argument(TABLE))
    sums, result = down(r, "sum", middle), r.map("c", r.map("b", middle))
    run, after = stages(r, sums, result, threads=2)
    assert (run.task.name, after.task.name) == ("a, b, c", "sum")
    assert middle in run.arguments


def test_what_needs_such_a_sum_makes_a_later_run():
    r = Recording()
    middle = r.map("b", r.map("a", r.argument(TABLE)))
    result = r.map("d", r.map("c", middle, down(r, "sum", middle)))
    assert names(r, result, threads=2) == ["a, b", "sum", "c, d"]


def test_what_feeds_the_run_joins_it_or_goes_first():
    r = Recording()
    a, b = r.map("a", r.argument(TABLE)), r.map("b", r.argument(TABLE))
    result = r.map("c", a, b, r.opaque("draw", out=r.buffer(TABLE)))
    assert names(r, result) == ["draw", "a, b, c"]


def test_units_are_found_through_a_reshape():
    r = Recording()
    flat = r.map("a", r.argument(dense(None, FLOAT64, (240,))))
    (stage,) = stages(r, total(r, "sum", flat._replace(layout=TABLE), 1))
    a, summed = (work for work, _ in stage.task.prepared().kernels)
    assert a.out.size == summed.source.size
    assert summed.source.shape[2] == 6


def test_units_may_lie_along_the_fast_axis_of_a_reshape():
    r = Recording()
    flat = r.map("a", r.argument(dense(None, FLOAT64, (240,))))
    (stage,) = stages(r, down(r, "sum", flat._replace(layout=dense(None, FLOAT64, (3, 80)))))
    a, summed = (work for work, _ in stage.task.prepared().kernels)
    count = summed.out.size
    assert (a.out.strides, a.arguments[0].strides) == ((count, 1), (80, 1))


@pytest.mark.parametrize(
    "seen", [(6, (39, 6), (6, 1)), (234, (40, 6), (-6, 1)), (1, (39, 6), (6, 1))], ids=str
)
def test_a_kernel_that_reads_other_units_stays_out(seen):
    r = Recording()
    result = r.map(
        "b", part(r.map("a", r.argument(TABLE)), *seen), out=r.buffer(dense(None, FLOAT64, seen[1]))
    )
    assert names(r, result, threads=2) == ["a", "b"]


def test_a_target_that_overlaps_another_argument_stays_out():
    r = Recording()
    x, target = r.argument(TABLE), r.argument(TABLE)
    r.aliases.add((x, target))
    r.map("c", r.map("b", r.map("a", x)), out=target)
    assert names(r) == ["a, b", "c"]


def test_nothing_is_written_ahead_of_a_check_that_came_first():
    r = Recording()
    middle = r.map("b", r.map("a", r.argument(TABLE)))
    r.opaque("check", out=total(r, "flags", middle, 1), is_check=True)
    r.map("c", middle, out=r.argument(TABLE))
    assert names(r) == ["a, b, flags", "check", "c"]


def test_small_work_and_too_few_blocks_for_the_threads_stay_whole():
    r = Recording()
    result = r.map("b", r.map("a", r.argument(TABLE)))
    assert names(r, result, sizes=Sizes()) == names(r, result, threads=16) == ["a", "b"]


def test_pieces_that_are_called_apart_share_no_element_between_units():
    rng, units, verdicts = np.random.default_rng(0), 3, set()

    def elements(piece, unit):
        offsets = np.tensordot(piece.strides, np.indices(piece.shape), 1)
        return set((piece.view.byte_offset + unit * piece.step + 8 * offsets).flat)

    def piece():
        length = int(rng.choice([1, 2, 4]))
        shape = (*rng.integers(1, 3, 2).tolist(), length)
        strides = (*rng.choice([-12, -1, 0, 1, 2, 4, 12, 13], 2).tolist(), 4 // length)
        view = View(0, 8 * int(rng.integers(6)), strided(None, FLOAT64, shape, strides, True))
        return Piece(view, shape, strides, 2, units, True, True)

    for _ in range(3000):
        pair = piece(), piece()
        verdicts.add(is_apart := are_apart(pair))
        for i, j in itertools.permutations(range(units), 2) if is_apart else ():
            assert not elements(pair[0], i) & elements(pair[1], j)
    assert verdicts == {True, False}
