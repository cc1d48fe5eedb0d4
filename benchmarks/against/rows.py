"""The calls that are timed, and the groups in which they are reported."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from benchmarks.report import dimensions

_DTYPES = ("float32", "float64")
_FAMILIES = {
    "`sum`, `mean`, `norm`": ("sum", "mean", "norm"),
    "`var`, `std`": ("var", "std"),
    "`min`, `max`, their positions, `any`, `all`": ("min", "max", "argmin", "argmax", "any", "all"),
    "`cumsum`": ("cumsum",),
    "`softmax` and its kin": ("softmax", "log_softmax", "logsumexp", "logit_gradient"),
    "`prod`, `cumprod`": ("prod", "cumprod"),
}
_GROUPS = {op: group for group, ops in _FAMILIES.items() for op in ops}
_ALONG_ONE_AXIS = ("cumsum", "cumprod", "softmax", "log_softmax")


class Row(NamedTuple):
    op: str
    axis: int | None
    dtype: str
    shape: tuple[int, int]
    order: str = "C"

    @property
    def label(self) -> str:
        return f"{self.op}({self.axis}), {self.dtype}, {dimensions(self.shape)}, {self.order}"

    @property
    def group(self) -> str:
        return _GROUPS[self.op]


def _each_way(shapes: list[tuple[int, int]], orders: str) -> Iterator[Row]:
    for shape, order, dtype, axis, op in product(shapes, orders, _DTYPES, (None, 0, 1), _GROUPS):
        if op != "logit_gradient" and not (axis is None and op in _ALONG_ONE_AXIS):
            yield Row(op, axis, dtype, shape, order)


def _usual() -> Iterator[Row]:
    """The shapes of the other benchmarks."""
    yield from _each_way([(100, 100), (250, 400), (1000, 1000)], "C")
    for dtype, axis, op in product(_DTYPES, (0, 1), ("sum", "max", "argmax", "var", "cumsum", "softmax")):
        yield Row(op, axis, dtype, (4096, 4096))
    for side, order in product((4, 16, 64, 256, 1024, 4096), "CF"):
        yield from (
            Row(op, axis, "float32", (side, side), order) for op, axis in (("sum", 0), ("softmax", 1))
        )
    yield from (Row("sum", axis, "float32", (4001, 4003)) for axis in (0, 1))
    yield from (Row("softmax", 0, "float64", shape) for shape in ((51, 199_999), (50, 200_000)))
    yield from (Row("softmax", 1, "float32", shape) for shape in ((9001, 1003), (9000, 1024)))
    yield from (Row("logit_gradient", 0, "float64", (10, 20 * count)) for count in (100_003, 100_000))


SETS = {
    "usual": list(_usual()),
    "shapes": list(_each_way([(16, 16), (600, 600), (1000, 100), (10_000, 10), (10, 10_000)], "CF")),
}
