"""What a function's code names, and how it uses each name."""

import dis
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import dropwhile, islice
from types import CodeType
from typing import Any, NamedTuple, TypeAlias


class Use(Enum):
    WHOLE = auto()
    TALLY = auto()
    """It is read only to be updated, as in `count += 1` or `counts[key] += 1`."""
    APPEND = auto()
    STORE = auto()
    PROBE = auto()
    """It is a string in code that calls `getattr` or `hasattr`, so its absence may matter."""


class Item(NamedTuple):
    """A use of just one item, as in `settings["rate"]`."""

    key: Any


Uses: TypeAlias = frozenset[Use | Item]


class Names(NamedTuple):
    globals: dict[str, Uses]
    cells: dict[str, Uses]
    attributes: dict[str, Uses]
    modules: dict[str, Uses]


_GLOBAL, _CELL, _ATTRIBUTE, _MODULE = range(4)
_LOADS = {
    **dict.fromkeys(["LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"], _GLOBAL),
    **dict.fromkeys(["LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"], _CELL),
    **dict.fromkeys(["LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"], _ATTRIBUTE),
    "IMPORT_NAME": _MODULE,
}
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_APPENDS = ("append", "extend", "add")
_BY_STRING = ("getattr", "hasattr")
_WHOLESALE = ("vars", "__dict__", "asdict", "astuple", "attrgetter")

ANY_ATTRIBUTE = "*"
"""What code names if it takes attributes by names that it computes, or all at once."""


@lru_cache(maxsize=1024)
def named_by(code: CodeType) -> Names:
    """That includes the functions and comprehensions inside it."""
    found: list[dict[str, set[Use | Item]]] = [defaultdict(set) for _ in Names._fields]
    for each in _with_nested(code):
        instructions = [x for x in dis.get_instructions(each) if x.opname != "EXTENDED_ARG"]
        for kind, name, use in _loads(instructions):
            found[kind][name].add(use)
        if any(_takes_any_attribute(instructions, place) for place in range(len(instructions))):
            found[_ATTRIBUTE][ANY_ATTRIBUTE].add(Use.WHOLE)
        if not set(each.co_names).isdisjoint(_BY_STRING):
            for text in _strings(each.co_consts):
                found[_ATTRIBUTE][text] |= {Use.WHOLE, Use.PROBE}
    return Names(*({name: frozenset(uses) for name, uses in kind.items()} for kind in found))


def _takes_any_attribute(instructions: Sequence[dis.Instruction], place: int) -> bool:
    load = instructions[place]
    if load.opname not in _LOADS or load.argval not in _BY_STRING:
        return load.opname == "MATCH_CLASS" or (load.opname in _LOADS and load.argval in _WHOLESALE)
    # Not so `getattr(self.part, "name", default)`, whose string stands alone.
    rest = (x for x in instructions[place + 1 :] if x.opname != "PUSH_NULL")
    next(rest)
    name, *after = islice(dropwhile(lambda x: x.opname == "LOAD_ATTR", rest), 3)
    is_alone = any(x.opname.startswith(("CALL", "PRECALL")) for x in after)
    return not (name.opname == "LOAD_CONST" and is_alone)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _strings(constants: tuple[Any, ...]) -> Iterator[str]:
    for each in constants:
        if isinstance(each, tuple):
            yield from _strings(each)
        elif isinstance(each, str) and each.isidentifier():
            yield each


def _loads(instructions: Sequence[dis.Instruction]) -> Iterator[tuple[int, str, Use | Item]]:
    """Any pattern that is not known here counts as a use of the whole."""
    # An augmented assignment loads and stores the same stretch of source.
    placed = [x for x in instructions if x.positions and x.positions.col_offset is not None]
    updated = {(x.argval, x.positions) for x in placed if x.opname in _STORES}
    assigned_into = {_start(x) for x in placed if x.opname == "STORE_SUBSCR"}
    for load, first, second in zip(instructions, instructions[1:], [*instructions[2:], None], strict=False):
        if load.opname == "STORE_ATTR":
            yield _ATTRIBUTE, load.argval, Use.STORE
        if (kind := _LOADS.get(load.opname)) is None:
            continue
        use: Use | Item = Use.WHOLE
        if _LOADS.get(first.opname) == _ATTRIBUTE:
            use = Use.APPEND if first.argval in _APPENDS else use
        elif (load.argval, load.positions) in updated or _start(load) in assigned_into:
            use = Use.TALLY
        elif first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and second and _is_subscript(second):
            use = Item(first.argval) if type(first.argval) in (int, str) else use
        yield kind, load.argval, use


def _start(instruction: dis.Instruction) -> Any:
    return instruction.positions and (instruction.positions.lineno, instruction.positions.col_offset)


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == (
        "BINARY_OP",
        "[]",
    )
