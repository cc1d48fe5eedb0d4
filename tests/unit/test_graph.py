"""The graph of values and the passes over it, on plain data: nothing here has a backend or runs a kernel."""

import itertools
import sys

import numpy as np
import pytest

from pmat._compile.schedule import schedule
from pmat._compile.simplify import simplified
from pmat._ir import memory
from pmat._ir.dtypes import FLOAT64
from pmat._ir.graph import Call, Graph, Tape, View
from pmat._ir.kernels import Reduce
from pmat._ir.layout import dense, strided
from pmat._ir.program import Function, LineFunction, Program, Step
from pmat._ir.task import Task

SQUARE = dense(None, FLOAT64, (4, 4))
ANY, TOTAL = Function("any", None, ""), LineFunction("total", None, "")


class Recording:
    """Writes a tape by hand."""

    def __init__(self):
        self.calls, self.buffers, self.aliases = [], [], set()

    def buffer(self, layout=SQUARE, *, exists=False):
        self.buffers.append(None if exists else layout)
        return View(len(self.buffers) - 1, 0, layout)

    def argument(self, layout=SQUARE):
        return self.buffer(layout, exists=True)

    def call(self, name, work, inputs, out, **fields):
        task = Task(name, out.layout, [each.layout for each in inputs], None, work, **fields)
        self.calls.append(Call(task, out, inputs))
        return out

    def map(self, name, *inputs, out=None):
        types = (FLOAT64,) * len(inputs)
        steps = (Step(ANY, tuple(range(len(inputs))), types, FLOAT64),) * (name != "copy")
        return self.call(name, Program(types, steps, FLOAT64), inputs, out or self.buffer(inputs[0].layout))

    def total(self, name, x):
        out = self.buffer(dense(None, FLOAT64, (x.layout.shape[0], 1)))
        steps = (Step(TOTAL, (0,), (FLOAT64,), FLOAT64),)
        return self.call(name, Reduce(TOTAL, x.layout, (1,), FLOAT64, out.layout, steps), (x,), out)

    def opaque(self, name, *inputs, out=None, **fields):
        return self.call(name, None, inputs, out or self.buffer(), **fields)

    def again(self, number, *inputs):
        """An earlier call's task once more, into a new buffer."""
        task, out, _ = self.calls[number]
        self.calls.append(
            Call(task, inputs[0] if task.is_check else self.buffer(out.layout), inputs[task.is_check :])
        )
        return self.calls[-1].out

    def tape(self, *results):
        escaping = frozenset(each.buffer for each in results)
        return Tape(tuple(self.calls), tuple(self.buffers), escaping, frozenset(self.aliases))

    def kernels(self, *results, cuts=False):
        return schedule(simplified(self.tape(*results)), lambda work: cuts)

    def names(self, *results, **options):
        return [" ".join(c.task.name for c in kernel.calls) for kernel in self.kernels(*results, **options)]


def part(view, offset, shape, strides):
    return View(view.buffer, view.byte_offset + 8 * offset, strided(None, FLOAT64, shape, strides, True))


def row(view, number):
    return part(view, 4 * number, (4,), (1,))


def transposed(view):
    return part(view, 0, (4, 4), (1, 4))


@pytest.fixture
def r():
    return Recording()


def test_an_in_place_op_makes_a_new_version(r):
    x = r.argument()
    r.map("before", x), r.map("update", x, out=x), r.map("after", x)
    before, update, after = Graph(r.tape()).nodes
    assert (before.producers, update.producers, after.producers) == (set(), set(), {1})
    assert update.follows == {0}


def test_a_view_sees_exactly_the_writes_that_overlap_it(r):
    x = r.buffer()
    for number in range(4):
        r.map("fill", r.argument(row(x, 0).layout), out=row(x, number))
    r.map("two rows", part(x, 4, (2, 4), (4, 1)))
    r.map("a reversed column", part(x, 13, (4,), (-4,)))
    r.map("whole", r.argument(), out=x), r.map("whole again", x)
    assert [node.producers for node in Graph(r.tape()).nodes[4:]] == [{1, 2}, {0, 1, 2, 3}, set(), {6}]


def test_aliased_arguments_are_joined_by_edges(r):
    x, y, z = r.argument(), r.argument(), r.argument()
    r.aliases.add((x, y))
    r.map("write", z, out=x)
    results = r.map("aliased", y), r.map("apart", z)
    assert [node.producers for node in Graph(r.tape(*results)).nodes[1:]] == [{0}, set()]
    assert r.names(*results) == ["write", "aliased apart"]


def test_equal_layouts_stay_one_object_however_many_others_are_made():
    for extent in range(2, 10_000):
        dense(None, FLOAT64, (extent,))
    assert dense(None, FLOAT64, (4, 4)) is SQUARE


def test_a_chain_is_one_kernel_that_stores_only_its_result(r):
    x = r.argument()
    result = r.map("c", r.map("b", r.map("a", x)), x)
    (kernel,) = r.kernels(result)
    assert (kernel.reads, kernel.writes, len(kernel.fusion.steps)) == ([x], [result], 3)


def test_reading_through_another_view_starts_a_kernel(r):
    assert r.names(r.map("b", transposed(r.map("a", r.argument())))) == ["a", "b"]


def test_a_small_side_computation_does_not_split_a_large_group(r):
    large, small = r.map("large", r.argument()), r.map("small", r.argument(row(r.argument(), 0).layout))
    assert r.names(r.map("both", large, small)) == ["small", "large both"]


def test_a_group_never_takes_a_node_that_depends_on_it_through_another(r):
    a = r.map("a", r.argument())
    assert r.names(r.map("c", a, r.opaque("b", a))) == ["a", "b", "c"]


@pytest.mark.parametrize(("cuts", "names"), [(False, ["a sum b"]), (True, ["a sum", "b"])])
def test_a_reduction_ends_its_kernel_only_if_its_lines_are_cut(r, cuts, names):
    a = r.map("a", r.argument())
    assert r.names(r.map("b", a, r.total("sum", a)), cuts=cuts) == names


def test_a_kernel_takes_few_reductions_unless_they_share_their_values(r):
    assert r.names(*(r.total("sum", r.argument()) for _ in range(5))) == ["sum sum sum", "sum sum"]
    r = Recording()
    x = r.argument()
    assert r.names(*(r.total("sum", x) for _ in range(5))) == ["sum sum sum sum sum"]


def test_dead_nodes_go_and_what_they_ordered_stays_ordered(r):
    x, y = r.argument(), r.argument()
    read = r.opaque("read", r.opaque("slow", y), x)
    r.opaque("unused", y), r.map("overwritten", y, out=x), r.map("last", y, out=x)
    assert r.names(read) == ["slow", "read", "last"]


def test_a_result_is_computed_in_its_target_unless_that_is_in_use(r):
    x, target = r.argument(), r.argument()
    r.map("copy", r.opaque("product", x), out=target)
    r.map("copy", r.opaque("in place", x), out=x)
    assert r.names() == ["product", "in place", "copy"]
    assert r.kernels()[0].writes == [target]


def test_a_copy_is_not_made_while_its_source_stays_as_it_is(r):
    x = r.argument()
    copy = r.map("copy", r.map("copy", x))
    result = r.opaque("read", row(copy, 1))
    r.opaque("update", out=x)
    assert r.names(result) == ["read", "update"]
    assert r.kernels(result)[0].reads == [row(x, 1)]


@pytest.mark.parametrize("written", ["source", "alias", "copy"])
def test_a_copy_is_made_if_either_is_written_while_it_is_in_use(r, written):
    x, alias = r.argument(), r.argument()
    r.aliases.add((x, alias))
    copy = r.map("copy", x)
    r.opaque("update", out={"source": x, "alias": alias, "copy": copy}[written])
    assert r.names(r.opaque("read", copy))[0] == "copy"


def test_a_read_in_place_of_a_copy_comes_before_a_write_to_an_alias(r):
    x, alias = r.argument(), r.argument()
    r.aliases.add((x, alias))
    result = r.opaque("read", row(r.map("copy", x), 1), r.opaque("slow", r.argument()))
    r.opaque("update", out=alias)
    assert r.names(result) == ["slow", "read", "update"]


def test_costly_work_is_not_repeated_even_if_cheap_work_leads_to_it(r):
    x = r.argument()
    first = r.opaque("product", r.map("cheap", x))
    second = r.again(1, cheap := r.again(0, x))
    result = r.opaque("read", first, row(second, 1), cheap)
    assert r.names(result) == ["cheap cheap", "product", "read"]
    assert r.kernels(result)[-1].reads[:2] == [first, row(first, 1)]


@pytest.mark.parametrize("written", ["source", "alias", "first", "second"])
def test_work_is_repeated_if_its_operand_or_either_result_is_written(r, written):
    x, alias = r.argument(), r.argument()
    r.aliases.add((x, alias))
    first = r.opaque("product", x)
    if written != "second":
        r.opaque("update", out=row({"source": x, "alias": alias, "first": first}[written], 0))
    second = r.again(0, x)
    if written == "second":
        r.opaque("update", out=row(second, 0))
    assert r.names(r.opaque("read", first, second)).count("product") == 2


def test_equal_results_get_memory_of_their_own(r):
    first = r.opaque("product", x := r.argument())
    assert r.names(first, r.again(0, x)) == ["product", "product"]


def test_a_check_is_repeated_only_on_new_values(r):
    r.opaque("check", out=(x := r.argument()), is_check=True)
    r.again(0, x), r.opaque("update", out=x), r.again(0, x)
    assert r.names() == ["check", "update", "check"]


def test_a_cheap_function_of_a_stored_value_is_computed_where_it_is_used(r):
    y = r.map("y", r.map("x", r.argument()))
    g = r.opaque("product", y)
    result = r.map("times", g, r.map("minus", r.map("square", y, y)))
    assert r.names(result) == ["x y", "product", "square minus times"]


def test_a_constant_does_not_tie_its_readers_to_an_unrelated_kernel(r):
    number = dense(None, FLOAT64, ())
    x = r.map("forward", r.argument())
    loss = r.map("loss", r.opaque("total", x, out=r.buffer(number)))
    seed = r.map("seed", out=r.buffer(number))
    assert r.names(loss, r.map("backward", x, seed)) == ["seed", "forward backward", "total", "loss"]


def test_checks_run_before_unrelated_writes(r):
    x = r.argument()
    r.opaque("write", out=x)
    r.opaque("check", out=r.opaque("indices"), is_check=True)
    assert r.names() == ["indices", "check", "write"]


def test_overlapping_pairs_are_those_that_share_an_element():
    rng, space = np.random.default_rng(0), np.arange(6000)
    for _ in range(100):
        grid, regions, elements = space.reshape(-1, rng.choice([3, 40, 600])), {}, {}
        for key in range(12):
            slices = (slice(*rng.integers(n, size=2), rng.choice([1, 2, -1, -7])) for n in grid.shape)
            view = grid[tuple(slices)] if key % 2 else grid[:, rng.integers(grid.shape[1])]
            strides = tuple(stride // 8 for stride in view.strides)
            regions[key] = (
                view.ctypes.data - space.ctypes.data,
                strided(None, FLOAT64, view.shape, strides, True),
            )
            elements[key] = set(view.flat)
        sharing = {
            pair for pair in itertools.combinations(regions, 2) if elements[pair[0]] & elements[pair[1]]
        }
        assert {tuple(sorted(pair)) for pair in memory.overlapping_pairs(regions)} == sharing


def independent(r, count):
    for _ in range(count):
        r.map("update", x := r.argument(), out=x)


def chained(r, count):
    x = r.argument()
    for number in range(count):
        x = (r.map if number % 3 else r.opaque)("step", x)
    r.map("last", x, out=r.argument())


def columns(r, count):
    x = r.argument(dense(None, FLOAT64, (4, count)))
    for number in range(count):
        r.map("update", column := part(x, number, (4,), (count,)), out=column)
    r.map("whole", x, out=x)


@pytest.mark.parametrize("write", [independent, chained, columns])
def test_the_work_of_scheduling_grows_linearly(write):
    def lines_run(count):
        write(r := Recording(), count)
        lines, previous = itertools.count(), sys.gettrace()

        def watch(frame, event, argument):
            next(lines)
            return watch

        sys.settrace(watch)
        try:
            r.kernels()
        finally:
            sys.settrace(previous)
        return next(lines)

    assert lines_run(800) < 9 * lines_run(100)
