"""A loss with its gradient beside the peers, in one run: results checked first, then timed in turns."""

import argparse
import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np

import pmat
from benchmarks.peers.libraries import describe
from benchmarks.peers.turns import Contender, median_seconds
from benchmarks.report import DOCS, ROOT, Sections, duration, ratio, table, verdict, write_into
from benchmarks.steps.libraries import EAGER, LIBRARIES, OURS, Runner
from benchmarks.steps.models import STEPS, Step
from pmat import PMAT

CHAIN = "chain of five ops, 4×4"


def runners(step: Step, names: list[str], typ: str) -> dict[str, Runner]:
    """Those that work here, once each has agreed with pmat."""
    found: dict[str, Runner] = {}
    for name in names:
        try:
            runner = LIBRARIES[name](step, typ)
            value, gradients = runner.with_gradient.call()
            results = [runner.to_numpy(each) for each in (value, *gradients)]
        except Exception as error:  # A peer can be missing, or fail without its GPU or its compiler.
            if name in (OURS, EAGER):
                raise
            print(f"{name} is left out: {describe(error)}", file=sys.stderr)
            continue
        if name == OURS:
            expected = results
        for ours, theirs in zip(expected, results, strict=True):
            allowed = 1000 * np.finfo(ours.dtype).eps * abs(ours).max()
            np.testing.assert_allclose(theirs, ours, 0, allowed, err_msg=f"{name} differs from pmat")
        found[name] = runner
    return found


def chain(xp: Any, x: Any, c: Any, r: Any, d: Any, y: Any) -> Any:
    return xp.exp((x + c) * r) / d - y


def chain_row(typ: str, rounds: int, others: int) -> list[str]:
    shapes = [(4, 4), (4, 1), (4,), (4,), (4, 4)]
    arrays = [np.random.default_rng(0).uniform(0.5, 1, shape) for shape in shapes]
    ours = partial(pmat.fuse(partial(chain, pmat), replay=True), *(PMAT(each, typ) for each in arrays))
    theirs = partial(chain, np, *arrays)
    np.testing.assert_allclose(ours(), theirs(), 1e-14)
    seconds = median_seconds([Contender(ours, lambda _: pmat.synchronize()), Contender(theirs)], rounds)
    speed = seconds[1] / seconds[0]
    cells = [duration(seconds[0]), *["n/a"] * others]
    return [CHAIN, *cells, f"{ratio(speed)} NumPy", "1×", verdict(speed >= 1)]


def memory_table(label: str, names: list[str]) -> str:
    command = [sys.executable, "-m", "benchmarks.steps.memory"]
    peaks = [int(subprocess.check_output([*command, name, label], cwd=ROOT)) for name in names]
    return table(["peak memory", *names], [[label, *(f"{peak / 2**20:,.0f} MiB" for peak in peaks)]])


def measure(options: argparse.Namespace) -> Sections:
    names, rows, costs = [OURS, EAGER, *options.peers], [], []
    sections: Sections = {}
    for label, step in STEPS.items():
        if options.only not in label:
            continue
        print(label, file=sys.stderr, flush=True)
        found = runners(step, names, options.typ)
        forwards = [found[name].forward._replace(every_round=True) for name in (OURS, EAGER)]
        for each in forwards:
            each.call()
        gradients = [
            each.with_gradient._replace(every_round=name in (OURS, EAGER)) for name, each in found.items()
        ]
        *times, replayed, eager = median_seconds([*gradients, *forwards], options.rounds)
        seconds = dict(zip(found, times, strict=True))
        speed = min(times[2:]) / times[0] if times[2:] else None
        cells = [duration(seconds[name]) if name in seconds else "n/a" for name in names]
        is_met = None if speed is None else speed >= step.target
        rows.append([label, *cells, ratio(speed), f"{step.target:g}×", verdict(is_met)])
        costs.append([label, f"{times[0] / replayed:.1f}", f"{times[1] / eager:.1f}"])
        if (
            label == "mixed logit"
            and options.typ == "numpy"
            and sys.platform == "linux"
            and "PyTorch" in found
        ):
            sections["memory"] = memory_table(label, [OURS, EAGER, "PyTorch"])
    if options.only in CHAIN:
        rows.append(chain_row(options.typ, options.rounds, len(names) - 1))
    return {
        "speed": table(["step", *names, "speed over the fastest peer", "target", ""], rows),
        "cost": table(["time over the loss alone", "replayed", "eager"], costs),
        **sections,
    }


def main() -> None:
    peers = [name for name in LIBRARIES if name not in (OURS, EAGER)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steps", description=__doc__)
    parser.add_argument("--typ", choices=["numpy", "cuda"], default="numpy")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--only", default="", help="a part of the labels to run")
    either.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    pmat.set_backend(options.typ)
    sections = measure(options)
    print("\n\n".join(sections.values()))
    if options.write:
        device = "gpu" if options.typ == "cuda" else "cpu"
        write_into(DOCS / "performance.md", {f"{device}-steps-{k}": v for k, v in sections.items()})


if __name__ == "__main__":
    main()
