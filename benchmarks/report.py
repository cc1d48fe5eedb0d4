"""Markdown for the results, and its place in a page."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS = ROOT / "docs"

Sections = dict[str, str]
"""Markdown, by the name of its markers."""


def duration(seconds: float) -> str:
    value, unit = (1e6 * seconds, "µs") if abs(seconds) < 1e-3 else (1e3 * seconds, "ms")
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def ratio(value: float | None) -> str:
    # Rounded down, so that a miss never prints as its target.
    return "n/a" if value is None else f"{math.floor(100 * value) / 100:.2f}×"


def verdict(met: bool | None) -> str:
    return "not measured" if met is None else "met" if met else "**missed**"


def dimensions(shape: Sequence[int]) -> str:
    return "×".join(f"{each:,}" for each in shape)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table(header: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> str:
    return "\n".join(map(_row, [header, ["---", *["--:"] * (len(header) - 1)], *rows]))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> None:
    print(table(header, rows), flush=True)


def print_row(cells: Sequence[str]) -> None:
    print(_row(cells), flush=True)


def write_into(page: Path, sections: Mapping[str, str]) -> None:
    """Replace what is between each section's markers. A section that has none is added at the end."""
    text = page.read_text(encoding="utf-8")
    for name, body in sections.items():
        begin, end = f"<!-- {name}:begin -->", f"<!-- {name}:end -->"
        if begin not in text and end not in text:
            text += f"\n{begin}{end}\n"
        before, _, rest = text.partition(begin)
        _, found, after = rest.partition(end)
        if not found:
            raise ValueError(f"{page} must have {begin} and then {end}")
        text = f"{before}{begin}\n\n{body}\n\n{end}{after}"
    page.write_text(text, encoding="utf-8")
