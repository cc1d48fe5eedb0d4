"""The C++ for derived constants and polynomials, and the command line of each script that writes some."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.minimax import Format, Polynomial, Real, fit

ROOT = Path(__file__).resolve().parent.parent


def split(name: str, value: Real, number_format: Format) -> dict[str, Real]:
    high = number_format.round(value)
    return {f"{name}_high": high, f"{name}_low": value - high}


def render_struct(struct: str, number_format: Format, constants: dict[str, Real]) -> str:
    members = [
        f"    static constexpr {number_format.name} {name} = {number_format.literal(value)};"
        for name, value in constants.items()
    ]
    return "\n".join([f"template <> struct {struct}<{number_format.name}> {{", *members, "};"])


def render_polynomial(polynomial: Polynomial, step: str = "fma(p, {x}, {c})", domain: str = "") -> str:
    """Fits it. `step` is one of Horner's, with the variable `x` and the coefficient `c`."""
    coefficients, error = fit(polynomial)
    highest, *lower = map(polynomial.format.literal, reversed(coefficients))
    typename, x = polynomial.format.name, polynomial.variable
    low, high = map(float, polynomial.interval)
    domain = domain or f"{x} in [{low:.4g}, {high:.4g}]"
    return "\n".join(
        [
            f"// {polynomial.purpose} for {domain}, to a relative error of 2^{math.log2(error):.1f}.",
            f"PM_FN {typename} {polynomial.name}({typename} {x}) {{",
            f"    {typename} p = {highest};",
            *(f"    p = {step.format(x=x, c=coefficient)};" for coefficient in lower),
            "    return p;",
            "}",
        ]
    )


@dataclass(frozen=True)
class Header:
    script: str
    """The file of the script that derives it."""
    path: str
    definitions: Callable[[], Iterable[str]]
    note: str = ""

    def text(self) -> str:
        comments = f"Written by tools/{Path(self.script).name}: change that script, not this file.", self.note
        sections = [
            "".join(f"// {each}\n" for each in comments if each) + "#pragma once",
            '#include "math/prelude.h"',
            "namespace pm::detail {",
            *self.definitions(),
            "}  // namespace pm::detail",
        ]
        return "\n\n".join(sections) + "\n"

    def main(self, argv: Sequence[str] | None = None) -> int:
        command = f"python -m tools.{Path(self.script).stem}"
        parser = argparse.ArgumentParser(command, description=f"Derive coefficients, and write {self.path}.")
        parser.add_argument("--check", action="store_true", help="write nothing; fail if the file differs")
        parser.add_argument("--root", type=Path, default=ROOT, help="the checkout to write to or check")
        arguments = parser.parse_args(argv)
        file: Path = arguments.root / self.path
        if not arguments.check:
            file.write_text(self.text())
        elif not file.exists() or file.read_text() != self.text():
            print(f"{file} is out of date: run {command}", file=sys.stderr)
            return 1
        return 0
