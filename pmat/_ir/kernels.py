"""What a backend is asked to run: one record for each kind of kernel.

A new kind is a record here, and an entry in each backend's `kernels`. Unless `PMAT_CHECK` is given a bound
for it, it must match plain NumPy bit for bit.

The records generate only `__init__`: every other generated method would add to the time of `import pmat`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from pmat._ir.dtypes import FLOAT64, DType
from pmat._ir.layout import Layout, Shape
from pmat._ir.program import Function, LineFunction, Operand, Program, Scalar, Step
from pmat._process import reproducibility

Launch: TypeAlias = Callable[..., object]
"""Takes the target's data, then each operand's data or scalar value."""


class Work(ABC):
    """Describes a kernel by layouts and dtypes, without data."""

    reads_target: ClassVar[bool] = False

    @property
    @abstractmethod
    def operands(self) -> Sequence[Operand]:
        """One for each argument of the launch. The first is the target."""

    @property
    def written_slots(self) -> list[int]:
        return [0]

    @property
    def functions(self) -> list[Function]:
        """Those whose C++ the kernel calls."""
        return []


@dataclass(eq=False, repr=False)
class Map(Work):
    program: Program
    arguments: Sequence[Operand]
    """The program's inputs, then the arrays for its extra outputs."""
    out: Layout

    @staticmethod
    def copying(source: Operand, out: Layout) -> "Map":
        """Broadcasts and casts."""
        return Map(Program((source.dtype,), (), out.dtype), [source], out)

    @property
    def operands(self) -> list[Operand]:
        return [self.out, *self.arguments]

    @property
    def written_slots(self) -> list[int]:
        return [0, *range(len(self.program.inputs) + 1, len(self.operands))]

    @property
    def functions(self) -> list[Function]:
        return [step.function for step in self.program.steps]


@dataclass(eq=False, repr=False)
class LineWork(Work):
    function: LineFunction
    source: Layout
    axes: Shape
    dtype: DType
    """The result's dtype. Values are rounded to it before they are cast to the target's."""
    out: Layout
    """Of the same rank as the source: a reduced axis has extent 1."""
    steps: tuple[Step, ...] = ()
    """The same work on the op's operands, in the form that fuses, if it has one."""

    @property
    def functions(self) -> list[Function]:
        return [self.function]


class Reduce(LineWork):
    """One value for each line. The scalar is `ddof`."""

    @property
    def operands(self) -> list[Operand]:
        return [self.out, self.source, Scalar(FLOAT64)]


@dataclass(eq=False, repr=False, kw_only=True)
class Segments(LineWork):
    """As `ufunc.reduceat`: along the one axis, `out` has an element for each start."""

    starts: Layout
    """A dense int64 vector, in range and not negative."""

    @property
    def operands(self) -> list[Operand]:
        return [self.out, self.source, self.starts]


class Scan(LineWork):
    """One value for each element, from the line that it lies in. The target may be the source."""

    @property
    def operands(self) -> list[Operand]:
        return [self.out, self.source]


@dataclass(eq=False, repr=False)
class Fusion(Work):
    """Steps with several outputs, of which some may be one-pass reductions along `axes`.

    All layouts have one shape. An input or output with one value for each line is broadcast along the axes.
    """

    inputs: tuple[Operand, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[int, Layout], ...]
    """A value, which has its layout's dtype, and where it goes."""
    axes: Shape
    is_cut: bool
    """Whether lines may be cut. There is then one reduction, on which only the outputs for lines depend."""

    @property
    def reductions(self) -> list[tuple[LineFunction, DType]]:
        """With any of these, it has to be walked by lines."""
        return [(step.function, step.dtype) for step in self.steps if isinstance(step.function, LineFunction)]

    @property
    def operands(self) -> list[Operand]:
        """In the order of the launch's arguments: the first output, the inputs, and the other outputs."""
        first, *others = (layout for _, layout in self.outputs)
        return [first, *self.inputs, *others]

    @property
    def written_slots(self) -> list[int]:
        return [0, *range(len(self.inputs) + 1, len(self.operands))]

    @property
    def functions(self) -> list[Function]:
        return [step.function for step in self.steps]

    def is_same_along_lines(self, operand: Operand) -> bool:
        return not isinstance(operand, Layout) or not any(operand.strides[axis] for axis in self.axes)

    def as_map(self) -> Map:
        """The form that a backend takes if nothing is reduced."""
        (result, out), *others = self.outputs
        extras = tuple((value, layout.dtype) for value, layout in others)
        program = Program(tuple(each.dtype for each in self.inputs), self.steps, out.dtype, result, extras)
        return Map(program, self.operands[1:], out)


@dataclass(eq=False, repr=False)
class Sort(Work):
    """A stable sort of each line along `axis`, with NaN last. The target may be the source."""

    source: Layout
    axis: int
    out: Layout
    """Of the source's dtype, or else int64 for indices."""
    gives_indices: bool = False
    descending: bool = False
    kth: int | None = None
    """If given, values tie unless they compare differently with the one that belongs at this place."""
    first: int = 0
    """A target with shorter lines than the source's takes their sorted values from this place on."""

    @property
    def is_whole(self) -> bool:
        return self.out.shape == self.source.shape

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.source]


@dataclass(eq=False, repr=False)
class Search(Work):
    """For each value, a function of its place in a sorted vector."""

    function: Function
    """Its C++ is a type of ops/search.h. Its NumPy form takes the values, the table and the levels."""
    values: Layout
    table: Layout
    levels: Layout
    """A second vector, which only the function reads."""
    dtype: DType
    """All three are read as this."""
    out: Layout

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.values, self.table, self.levels]


class Crop(NamedTuple):
    """A batch of square images with interleaved channels, one in each column, and the size to cut."""

    source_width: int
    target_width: int
    channels: int

    @property
    def pad(self) -> int:
        return (self.source_width - self.target_width) // 2


@dataclass(eq=False, repr=False)
class Translation(Work):
    """Shifted crops. The offsets have rank 1, and the scalar fills what lies outside the source."""

    crop: Crop
    source: Layout
    offsets: tuple[Layout, Layout]
    out: Layout

    @property
    def operands(self) -> list[Operand]:
        return [self.out, self.source, *self.offsets, Scalar(self.source.dtype)]


@dataclass(eq=False, repr=False)
class Correlation(Work):
    """Rank-2 layouts. The weights have odd extents, and `out` has the source's shape."""

    source: Layout
    weights: Layout
    dtype: DType
    """Each product and each partial sum is rounded to this. They are added in the C order of the weights."""
    out: Layout

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.source, self.weights]

    @property
    def products(self) -> int:
        return self.out.size * self.weights.size

    @property
    def fast_axis(self) -> int:
        """The axis along which the source's neighbours lie closest."""
        return int(self.source.order == "C" and self.source.shape[1] > 1)


@dataclass(eq=False, repr=False)
class Lookup(Work):
    """An array of indices for each of a table's axes from `axis` on. They are in range, from either end."""

    table: Layout
    axis: int
    indices: Sequence[Layout]
    """They broadcast together."""
    picked: Layout
    """Shaped as the table, with the indices' axes in place of those that they index."""

    @property
    def indexed_axes(self) -> slice:
        """Of the table."""
        return slice(self.axis, self.axis + len(self.indices))

    @property
    def index_axes(self) -> slice:
        """Of `picked`."""
        return slice(self.axis, self.axis + max(len(each.shape) for each in self.indices))


class Gather(Lookup):
    @property
    def operands(self) -> list[Operand]:
        return [self.picked, self.table, *self.indices]


@dataclass(frozen=True, eq=False, repr=False)
class Update(Function):
    """From an element and a value to the new element. The NumPy form is called as `ufunc.at` is."""

    outcome: Literal["last", "sum", "extreme"] | None = None
    """What several updates of one element come to, if a kernel may use that to take them in any order."""


@dataclass(eq=False, repr=False)
class Scatter(Lookup):
    """Updates the table with `picked`, which may be broadcast, in the C order of the indices."""

    update: Update
    dtype: DType
    """That in which an update is computed. Each result is cast to the table's."""
    scaling: Step | None = None
    """From a scalar (argument 2) and a value (argument 1) to what takes the value's place."""
    is_distinct: bool = False
    """Whether it is known that no slice is picked twice."""
    reads_target = True

    @property
    def scalars(self) -> list[Scalar]:
        return [Scalar(self.scaling.dtype)] if self.scaling else []

    @property
    def operands(self) -> list[Operand]:
        return [self.table, self.picked, *self.indices, *self.scalars]

    @property
    def program(self) -> Program:
        """From an element, a value and the scalars to the new element."""
        inputs = self.table.dtype, self.picked.dtype, *(each.dtype for each in self.scalars)
        last = Step(self.update, (0, 3 if self.scaling else 1), (self.dtype,) * 2, self.dtype)
        return Program(inputs, (self.scaling, last) if self.scaling else (last,), self.table.dtype)

    @property
    def functions(self) -> list[Function]:
        return [step.function for step in self.program.steps]


@dataclass(eq=False, repr=False)
class Compact(Work):
    """Moves a vector's elements where a dense mask is true, in order, to the front of a dense vector."""

    mask: Layout
    whole: Layout | None
    """None stands for the elements' positions."""
    packed: Layout
    unpacks: bool = False
    """Whether they move the other way."""
    reads_target = True

    @property
    def operands(self) -> list[Layout]:
        if self.whole is None:
            return [self.packed, self.mask]
        return [self.whole, self.mask, self.packed] if self.unpacks else [self.packed, self.mask, self.whole]

    @property
    def stride(self) -> int:
        return self.whole.strides[0] if self.whole else 1


@dataclass(eq=False, repr=False)
class Expand(Work):
    """Element i of a vector fills the target from `ends[i - 1]` up to `ends[i]`, a dense int64 vector."""

    out: Layout
    ends: Layout
    source: Layout

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.ends, self.source]

    @property
    def words(self) -> list[int]:
        """`struct Expansion`."""
        return [self.source.size, self.out.size, *self.source.strides, *self.out.strides]


@dataclass(eq=False, repr=False)
class Matmul(Work):
    """`out = alpha * left @ right + beta * out`, for layouts of one dtype and one shape of stack.

    Each has a `blas_form`, unless the product `is_small`. The scalars are `alpha` and `beta`. What `out`
    holds is ignored if `beta` is 0, as it is for any stack.
    """

    left: Layout
    right: Layout
    out: Layout
    in_order: bool = False
    """Whether to round each term and add them one by one, as plain NumPy can too. Any strides will do."""
    is_reproducible: bool = field(default_factory=reproducibility.is_on, kw_only=True)
    is_scaled: bool = field(default=True, kw_only=True)
    """False promises that `alpha` is 1 and `beta` is 0."""
    in_lanes: bool = field(default=False, kw_only=True)
    """`by_runs`, for dense float64 rows and a vector on the host, but with any fixed order within a run."""
    reads_target = True

    @property
    def by_runs(self) -> bool:
        """Whether it takes the order of cuda_src/ops/products.h. Any strides will do."""
        return self.is_reproducible and self.out.dtype.kind in "fc" and not self.in_order

    @property
    def operands(self) -> list[Operand]:
        return [self.out, self.left, self.right, Scalar(self.out.dtype), Scalar(self.out.dtype)]

    @property
    def layouts(self) -> tuple[Layout, Layout, Layout]:
        return self.out, self.left, self.right

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The rows and columns of each result, and the terms in each of its elements."""
        return self.out.shape[-2], self.out.shape[-1], self.left.shape[-1]

    @property
    def is_small(self) -> bool:
        """Whether this is a stack of matrices for which a call of BLAS costs more than the arithmetic."""
        rows, columns, inner = self.sizes
        return len(self.out.shape) > 2 and max(self.sizes) <= 16 and rows * columns * inner <= 128


@dataclass(eq=False, repr=False)
class Factorisation(Work):
    """One of LAPACK's jobs, on each matrix of a stack, in double precision.

    The layouts of matrices have one axis for the stack. Results are dense, and a vector is a matrix of one
    row. What is in brackets may be left out. The shape of a basis says whether it is full.

    - solve: from A [and B] to X, which without B is the inverse.
    - substitute: from the upper triangle of A, and B, to X.
    - cholesky: from a lower triangle to L.
    - root: to an R with R.mT @ R = A, and the remainder, which must be within `rcond` of A's largest element.
      It is real, and has the same bits everywhere.
    - det: to the determinant, or else to its sign [and logarithm].
    - qr: to R [and Q].
    - eigh, from a lower triangle, and eig: to the values [and vectors].
    - svd: to the values [and U and Vh].
    - lstsq, on the host alone: from A and B to X, the residuals, the rank and the singular values.
    """

    method: str
    failures: Layout
    """A byte for each matrix: 1 if it is singular or indefinite or did not converge, 2 if it `needs_finite`
    and is not, and else 0. The results of a failure are undefined."""
    inputs: Sequence[Layout]
    results: Sequence[Layout]
    rcond: float = 0
    is_reproducible: bool = field(default_factory=reproducibility.is_on, kw_only=True)

    @property
    def needs_finite(self) -> bool:
        """What LAPACK's iterations make of a NaN or an infinity ranges from an error to finite nonsense."""
        return self.method in ("eigh", "eig", "svd", "lstsq")

    @property
    def operands(self) -> list[Layout]:
        return [self.failures, *self.inputs, *self.results]

    @property
    def written_slots(self) -> list[int]:
        return [0, *range(len(self.inputs) + 1, len(self.operands))]


@dataclass(eq=False, repr=False)
class Convolution(Work):
    """`out[i]` is the sum of `weights[j] * source[start + i - j]`, over the places that exist.

    All are vectors of one dtype. `out` and `source` are dense, and `source` is no shorter than `weights`.
    """

    source: Layout
    weights: Layout
    start: int
    out: Layout
    is_reproducible: bool = field(default_factory=reproducibility.is_on, kw_only=True)

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.source, self.weights]

    @property
    def products(self) -> int:
        return self.out.size * self.weights.size

    @property
    def words(self) -> list[int]:
        """The fields of `pm::Convolution`."""
        return [self.out.size, self.start, self.source.size, self.weights.size, self.weights.strides[0]]


@dataclass(eq=False, repr=False)
class Draw(Work):
    """Random draws of `dtype`, in C order whatever the layout of `out`."""

    distribution: Function
    dtype: DType
    arguments: Sequence[Operand]
    """The key's two words, the first draw's position, and the distribution's parameters.

    Matrices broadcast to `out`. One with an axis more gives each draw a whole line, which is contiguous.
    """
    matrix_dtype: DType
    """What the elements of those matrices are cast to."""
    out: Layout
    is_long: bool
    """Whether plain NumPy takes so many steps that a kernel pays at any size."""
    cpu_header: str
    """cpu/draw.h, or one that adds to it for this distribution."""

    @property
    def parameters(self) -> Sequence[Operand]:
        return self.arguments[3:]

    @property
    def functions(self) -> list[Function]:
        return [self.distribution]

    @property
    def operands(self) -> list[Operand]:
        return [self.out, *self.arguments]


class Transform(NamedTuple):
    """A discrete Fourier transform along each of some axes in turn."""

    axes: Shape
    lengths: Shape
    is_inverse: bool
    is_real: bool
    """Whether the signal is real. Along the first of the axes, only half of its spectrum is then kept."""
    norm: Literal["backward", "ortho", "forward"]

    @property
    def gives_real(self) -> bool:
        return self.is_real and self.is_inverse

    @property
    def scale(self) -> float:
        """The factor of the plain sum."""
        if self.norm == "ortho":
            return 1 / math.sqrt(math.prod(self.lengths))
        return 1 / math.prod(self.lengths) if self.is_inverse == (self.norm == "backward") else 1.0

    def shapes(self, shape: Shape) -> tuple[Shape, Shape]:
        """What `shape` is cut or padded to, and the shape of the result."""
        signal = list(shape)
        for axis, length in zip(self.axes, self.lengths, strict=True):
            signal[axis] = length
        spectrum = signal.copy()
        if self.is_real:
            spectrum[self.axes[0]] = self.lengths[0] // 2 + 1
        return (tuple(spectrum), tuple(signal)) if self.is_inverse else (tuple(signal), tuple(spectrum))


@dataclass(eq=False, repr=False)
class Fourier(Work):
    """A transform along one to three distinct axes, or only one if it gives real numbers. No length is 1.

    It has the precision of `out`, which may be the source. A source that is too short is padded with zeros.
    """

    transform: Transform
    source: Layout
    out: Layout

    @property
    def operands(self) -> list[Layout]:
        return [self.out, self.source]
