"""C++ text for both backends. It is made from op records, dtypes and ranks, and never from a user's text."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from pmat._ir.dtypes import DType
from pmat._ir.kernels import Correlation, Fusion, LineWork, Scatter
from pmat._ir.program import Operand, Program, Scalar, Step

STATE_BYTES = 40
"""The most that a reducer's state takes, as `state_bytes` in ops/reducers.h asserts."""

LARGEST_NARROW_INDEX = 2**31 - 2**20
"""Up to here an index has 32 bits, which is faster. The margin is for threads that look past the end."""

_INCLUDE = re.compile(r'^#include "(.+)"\n|^#pragma once\n', re.MULTILINE)


def type_name(dtype: DType) -> str:
    return "bool" if dtype.kind == "b" else f"pm::{dtype.kind}{8 * dtype.itemsize}"


def index_type(largest: int) -> str:
    return "pm::i32" if largest <= LARGEST_NARROW_INDEX else "pm::i64"


def template(name: str, *arguments: object) -> str:
    texts = (str(argument).lower() if isinstance(argument, bool) else str(argument) for argument in arguments)
    return f"{name}<{', '.join(texts)}>"


def word_format(operand: Operand) -> str:
    """The `struct` format, in standard sizes, of the 64-bit word that an operand's argument travels in."""
    if not isinstance(operand, Scalar):
        return "Q"
    dtype = operand.dtype
    code = {"i8": "q", "u8": "Q", "i4": "i", "u4": "I"}.get(f"{dtype.kind}{dtype.itemsize}", dtype.char)
    return f"{code}{8 - dtype.itemsize}x"


def words(values: Iterable[int]) -> bytes:
    unsigned = [value % 2**64 for value in values]
    return struct.pack(f"={len(unsigned)}Q", *unsigned)


def _as(dtype: DType, text: str, its_dtype: DType) -> str:
    return text if its_dtype == dtype else f"pm::cast<{type_name(dtype)}>({text})"


def _expression(step: Step, names: Sequence[str], types: Sequence[DType]) -> str:
    pairs = zip(step.arguments, step.argument_dtypes, strict=True)
    return step.function.code.format(*(_as(dtype, names[index], types[index]) for index, dtype in pairs))


def _method(head: str, body: Iterable[str]) -> str:
    return f"    {head} {{\n" + "".join(f"        {line}\n" for line in body) + "    }\n"


def program_struct(program: Program) -> str:
    """`struct Program`, whose `apply` takes one element of each input to one of the result."""
    types = [*program.inputs, *(step.dtype for step in program.steps)]
    names = [f"v{index}" for index in range(len(types))]
    parameters = [f"{type_name(dtype)} v{index}" for index, dtype in enumerate(program.inputs)]
    body = [
        f"const {type_name(step.dtype)} v{index} = {_expression(step, names, types)};"
        for index, step in enumerate(program.steps, len(program.inputs))
    ]
    for number, (value, dtype) in enumerate(program.extras, 1):
        parameters.append(f"pm::Stored<{type_name(dtype)}>& out{number}")
        body.append(f"out{number} = v{value};")
    body.append(f"return {_as(program.dtype, names[program.result], types[program.result])};")
    head = f"static PM_FN {type_name(program.dtype)} apply({', '.join(parameters)})"
    return f"struct Program {{\n{_method(head, body)}}};\n"


def fusion_struct(fusion: Fusion, *, keeps: bool = False) -> str:
    """`struct Fused`, as ops/fused.h describes it."""
    steps = dict(enumerate(fusion.steps, len(fusion.inputs)))
    types = [*(each.dtype for each in fusion.inputs), *(step.dtype for step in fusion.steps)]
    reductions = [index for index, step in steps.items() if step.reduces]
    # For each value that a whole line shares, how many reductions must end before it is known.
    shared = {index: 0 for index, each in enumerate(fusion.inputs) if fusion.is_same_along_lines(each)}
    for index, step in steps.items():
        if index in reductions:
            shared[index] = reductions.index(index) + 1
        elif all(argument in shared for argument in step.arguments):
            shared[index] = max(shared[argument] for argument in step.arguments)
    fields = [index for index in shared if index in steps or not isinstance(fusion.inputs[index], Scalar)]
    names = [f"shared{index}[line]" if index in fields else f"v{index}" for index in range(len(types))]

    def needed_for(values: Iterable[int]) -> list[int]:
        needed = set(values)
        for index in reversed(steps):
            if index in needed and index not in shared:
                needed.update(steps[index].arguments)
        return [index for index in steps if index in needed and index not in shared]

    # The passes over the elements: one for each reduction, and then the one that writes.
    passes = [needed_for(steps[index].arguments[:1]) for index in reductions]
    passes.append(needed_for(value for value, _ in fusion.outputs))
    costly = (i for i in reversed(steps) if steps[i].function.transcendental)
    kept = next((i for i in costly if sum(i in each for each in passes) > 1), None) if keeps else None
    keeping = next((number for number, each in enumerate(passes) if kept in each), len(passes))
    kept_type = "bool" if kept is None else type_name(types[kept])
    keepsake = f"{kept_type}& kept, bool recalls, " if keeps else ""

    def computing(number: int) -> Iterator[str]:
        for index in passes[number]:
            value = _expression(steps[index], names, types)
            if index == kept:
                value = f"kept = {value}" if number == keeping else f"recalls ? kept : {value}"
            yield f"const {type_name(types[index])} v{index} = {value};"

    def reducer(step: Step) -> str:
        return step.function.code.format(
            source=type_name(step.argument_dtypes[0]), result=type_name(step.dtype)
        )

    def known_after(count: int) -> list[str]:
        def source(index: int) -> str:
            if index in reductions:
                _, *ddof = steps[index].arguments
                return f"{reducer(steps[index])}::finish(state, length, {names[ddof[0]] if ddof else 0})"
            return _expression(steps[index], names, types) if index in steps else f"v{index}"

        return [f"{names[index]} = {source(index)};" for index in fields if shared[index] == count]

    outs = [
        f"pm::Stored<{type_name(layout.dtype)}>& out{number}"
        for number, (_, layout) in enumerate(fusion.outputs)
    ]
    inputs = (f"{type_name(each.dtype)} v{index}" for index, each in enumerate(fusion.inputs))
    operands = ", ".join([outs[0], *inputs, *outs[1:]])
    parts = [f"    {type_name(types[index])} shared{index}[Lines];\n" for index in fields]
    parts.append(_method(f"PM_FN void start(pm::i64 line, {operands})", known_after(0)))
    for number, index in enumerate(reductions):
        step, phase = steps[index], f"pm::Phase<{number}>"
        argument, source = step.arguments[0], step.argument_dtypes[0]
        term = [*computing(number), f"return {_as(source, names[argument], types[argument])};"]
        parts.append(f"    static {reducer(step)} reducer({phase});\n")
        parts.append(
            _method(
                f"PM_FN {type_name(source)} term({phase}, pm::i64 line, {keepsake}{operands}) const", term
            )
        )
        parts.append(
            _method(
                f"PM_FN void settle({phase}, pm::i64 line, {reducer(step)}::State state, pm::i64 length, "
                f"{operands})",
                known_after(number + 1),
            )
        )
    for kind in ("lines", "elements"):
        outputs = {
            number: value
            for number, (value, layout) in enumerate(fusion.outputs)
            if fusion.is_same_along_lines(layout) == (kind == "lines")
        }
        body = [f"out{number} = {names[value]};" for number, value in outputs.items()]
        if kind == "elements":
            body, operands = [*computing(len(reductions)), *body], keepsake + operands
        parts.append(_method(f"PM_FN void write_{kind}(pm::i64 line, {operands}) const", body))
    head = f"    static constexpr int phases = {len(reductions)};\n"
    head += f"    static constexpr bool writes_elements = {str(bool(outputs)).lower()};\n"
    if keeps:
        head += f"    static constexpr int keeping_phase = {keeping};\n    using Kept = {kept_type};\n"
    return f"template <int Lines> struct Fused {{\n{head}{''.join(parts)}}};\n"


def line_types(work: LineWork) -> tuple[str, str, str]:
    """The C++ types of the reducer, the source's elements and the target's."""
    source, index = (
        type_name(work.source.dtype),
        index_type(math.prod(work.source.shape[a] for a in work.axes)),
    )
    reducer = work.function.code.format(source=source, result=type_name(work.dtype), index=index)
    return reducer, source, type_name(work.out.dtype)


def scaled_add(work: Scatter) -> str:
    dtypes = (work.table.dtype, work.picked.dtype, work.product_dtype, work.sum_dtype)
    return template("pm::ScaledAdd", *map(type_name, dtypes))


def correlation_types(work: Correlation) -> list[str]:
    return [type_name(each.dtype) for each in (work, work.out, work.source, work.weights)]


def correlation_words(work: Correlation, fast_axis: int) -> list[int]:
    """`struct Correlation`, for a kernel whose neighbouring lanes run along `fast_axis`."""
    pairs = work.out.shape, work.out.strides, work.source.strides
    by_speed = [pair[axis] for pair in pairs for axis in (fast_axis, 1 - fast_axis)]
    return [*by_speed, *work.weights.shape, *work.weights.strides, fast_axis]


def self_contained(source: str) -> str:
    """`source` with our headers pasted in, so that it alone can key the cache."""
    seen: set[str] = set()

    def paste(match: re.Match[str]) -> str:
        if match[1] is None or match[1] in seen:
            return ""
        seen.add(match[1])
        return _INCLUDE.sub(paste, _read(match[1]))

    return _INCLUDE.sub(paste, source)


@cache
def _read(name: str) -> str:
    return (_source_folder() / name).read_text(encoding="utf-8")


@cache
def _source_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    # Inside the package once it is installed, and beside it in a checkout.
    return package / "cuda_src" if (package / "cuda_src").is_dir() else package.parent / "cuda_src"
