import itertools

import numpy as np
import pytest

from pmat.shapes import fans, flatten, numel, repeat, reshape

BASIC_CASES = [
    (reshape, (2, 3, 4), {"dims": (6, 4)}, (6, 4)),
    (reshape, (2, 3, 4), {"dims": (0, -1)}, (2, 12)),
    (reshape, (2, 3, 4), {"dims": (-1,)}, (24,)),
    (reshape, None, {"dims": (2, -1)}, (2, None)),
    (reshape, (2, 3, 4), {"dims": (5, -1)}, ValueError),
    (reshape, (2, 3, 4), {"dims": (5, 5)}, ValueError),
    (reshape, (6,), {"dims": (0, 0)}, ValueError),
    (reshape, (2, 3, 4), {"dims": (-2, 4)}, ValueError),
    (reshape, (None, 3, 4), {"dims": (0, -1)}, (None, 12)),
    (reshape, (None,), {"dims": (-1,)}, (None,)),
    (flatten, (2, 3, 4, 5), {"axis": 1, "num_axes": -1}, (2, 60)),
    (flatten, (2, 3, 4, 5), {"axis": 1, "num_axes": 2}, (2, 12, 5)),
    (flatten, (None, 3, 4), {"keep_axes": 2}, (None, 12)),
    (flatten, None, {"keep_axes": 2}, (None, None)),
    (flatten, (2, 3), {"keep_axes": 3}, (2, 3, 1)),
    (flatten, (2, 3, 4), {"axis": -2, "num_axes": -1}, (2, 12)),
    (flatten, (2, 3, 4), {"axis": -2, "num_axes": 2}, (2, 12)),
    (flatten, (2, 3, 4), {"axis": 3, "num_axes": -1}, ValueError),
    (flatten, (2, 3, 4, 5), {"axis": 1, "end_axis": 2}, (2, 12, 5)),
    (flatten, (2, None, 4), {"axis": 1, "end_axis": -1}, (2, None)),
    (flatten, (2, 3, 4), {"axis": -2, "end_axis": -1}, (2, 12)),
    (flatten, (2, 3, 4, 5), {"axis": -3, "end_axis": -2}, (2, 12, 5)),
    (flatten, (2, 3, 4), {"axis": 2, "end_axis": 1}, ValueError),
    (flatten, (2, 3, 4), {"axis": 5, "end_axis": -1}, ValueError),
    (repeat, (2, 3), {"axis": None, "repeats": 2}, (12,)),
    (repeat, (2, 3), {"axis": 1, "repeats": 3}, (2, 9)),
    (repeat, (2, 3), {"axis": -1, "repeats": 2}, (2, 6)),
    (repeat, (None, 3), {"axis": None, "repeats": 2}, (None,)),
    (repeat, (2, 3), {"axis": 2, "repeats": 2}, ValueError),
    (repeat, (2, 3), {"axis": -3, "repeats": 2}, ValueError),
    (numel, (2, 3, 4), {}, 24),
    (numel, (), {}, 1),
    (numel, (0, 3), {}, 0),
    (numel, (None, 3), {}, None),
    (numel, (0, None), {}, 0),
    (fans, (10, 20), {}, (20, 10)),
    (fans, (8, 4, 3), {}, (12, 24)),
    (fans, (5,), {}, ValueError),
]
UNKNOWN_AND_EMPTY_CASES = [
    (reshape, None, {"dims": (0, 3)}, (None, 3)),
    (reshape, None, {"dims": (-1, -1)}, ValueError),
    (reshape, (None, 3), {"dims": (6,)}, (6,)),
    (reshape, (None, 3), {"dims": (5,)}, ValueError),
    (reshape, (None, 4), {"dims": (3, -1)}, (3, None)),
    (reshape, (None, 3, 4), {"dims": (0, 5)}, ValueError),
    (reshape, (None, 3, 4), {"dims": (0, 5, -1)}, ValueError),
    (reshape, (None, 0), {"dims": (-1,)}, (0,)),
    (reshape, (None, 0), {"dims": (4,)}, ValueError),
    (reshape, (0, 3), {"dims": (0, -1)}, (0, 3)),
    (reshape, (0, 3), {"dims": (0, 5)}, (0, 5)),
    (reshape, (2, 6), {"dims": (None, 4)}, (None, 4)),
    (reshape, (2, 6), {"dims": (None, 5)}, ValueError),
    (reshape, (1, 1), {"dims": ()}, ()),
    (reshape, (), {"dims": -1}, (1,)),
    (flatten, None, {}, (None,)),
    (flatten, None, {"axis": 1}, (None, None)),
    (flatten, None, {"axis": -2}, None),
    (flatten, None, {"axis": 1, "num_axes": 2}, None),
    (flatten, None, {"axis": 2, "end_axis": 1}, ValueError),
    (flatten, (), {}, (1,)),
    (flatten, (2, None, 0), {"axis": 1}, (2, 0)),
    (flatten, (2, 3), {"keep_axes": 1}, (6,)),
    (flatten, (2, 3), {"keep_axes": 4}, (2, 3, 1, 1)),
    (repeat, None, {"repeats": 2}, (None,)),
    (repeat, None, {"repeats": 2, "axis": 0}, None),
    (repeat, (None, 3), {"repeats": 0, "axis": 0}, (0, 3)),
    (repeat, (None, 3), {"repeats": (1, 4), "axis": 0}, (5, 3)),
    (numel, None, {}, None),
    (fans, None, {}, (None, None)),
    (fans, (None, 4, 3, 3), {}, (36, None)),
]
CONTRADICTIONS = [
    (flatten, (2, 3), {"keep_axes": 0}, ValueError),
    (flatten, (2, 3), {"keep_axes": 1, "axis": 1}, ValueError),
    (flatten, (2, 3), {"num_axes": 1, "end_axis": 0}, ValueError),
    (flatten, (2, 3), {"num_axes": 0}, ValueError),
    (flatten, (2, 3), {"num_axes": 3}, ValueError),
    (flatten, (2, 3), {"axis": -1, "num_axes": 2}, ValueError),
    (flatten, (2, 3), {"axis": 1.0}, TypeError),
    (repeat, (2, 3), {"repeats": -1}, ValueError),
    (repeat, (2, 3), {"repeats": (1, 2), "axis": 1}, ValueError),
    (repeat, (2, 3), {"repeats": 1.5}, TypeError),
    (reshape, (2, 3), {"dims": None}, TypeError),
    (numel, (2, -1), {}, ValueError),
    (numel, (2, 3.0), {}, TypeError),
    (numel, "23", {}, TypeError),
]
SHAPES = [shape for rank in range(4) for shape in itertools.product((0, 1, 2, 6), repeat=rank)]


@pytest.mark.parametrize(
    ("function", "shape", "options", "expected"), BASIC_CASES + UNKNOWN_AND_EMPTY_CASES + CONTRADICTIONS
)
def test_case(function, shape, options, expected):
    if isinstance(expected, type):
        with pytest.raises(expected, match=rf"^{function.__name__}: "):
            function(shape, **options)
    else:
        assert function(shape, **options) == expected


def test_lists_and_numpy_integers_give_tuples_of_python_integers():
    result = reshape(np.array([2**40, 2**40]), [np.int8(4), -1])
    assert result == (4, 2**78)
    assert {type(extent) for extent in result} == {int}


def _outcome(function, *arguments):
    try:
        result = function(*arguments)
    except ValueError:
        return ValueError
    return getattr(result, "shape", result)


def test_known_shapes_agree_with_numpy():
    for shape in SHAPES:
        array = np.empty(shape)
        assert (numel(shape), flatten(shape)) == (array.size, array.flatten().shape)
        for dims in itertools.product((-1, 1, 2, 3, 12), repeat=2):
            assert _outcome(reshape, shape, dims) == _outcome(array.reshape, dims), (shape, dims)
        for arguments in itertools.product((0, 3, [2], [1, 4]), (None, -1, 0, 2)):
            assert _outcome(repeat, shape, *arguments) == _outcome(array.repeat, *arguments), shape


def test_hiding_a_dimension_never_contradicts_the_full_answer():
    for shape in (shape for shape in SHAPES if shape and 0 not in shape):
        for hidden, dims in itertools.product(range(len(shape)), itertools.product((-1, 0, 2, 6), repeat=2)):
            if (full := _outcome(reshape, shape, dims)) is not ValueError:
                partial = reshape((*shape[:hidden], None, *shape[hidden + 1 :]), dims)
                assert all(a in (None, b) for a, b in zip(partial, full, strict=True)), (shape, dims)
