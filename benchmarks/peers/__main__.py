"""pmat beside its peers in one run: results checked first, then timed in turns, as medians.

Progress goes to stderr, and the tables to stdout.
"""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path

import pmat
from benchmarks import report
from benchmarks.peers import cpu_targets, gpu_targets, overheads, sweep
from benchmarks.peers.checking import WrongResult
from benchmarks.peers.contest import Contest, progress
from benchmarks.peers.libraries import load_peers
from benchmarks.peers.libraries.with_pmat import Pmat


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("--typ", choices=["numpy", "cuda"], default="numpy")
    parser.add_argument("--rounds", type=int, default=5)
    either = parser.add_mutually_exclusive_group()
    either.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="a regular expression to find in a row's label, which here begins with 'target', 'sweep' "
        "or 'overhead': for example 'target fused chain, float32' or '^sweep sum'",
    )
    either.add_argument("--write", action="store_true", help="update docs/performance.md and its chart")
    parser.add_argument(
        "--log2-size",
        type=int,
        choices=range(10, 31),
        default=27,
        metavar="N",
        help="for the GPU; default: 27",
    )
    parser.add_argument(
        "--seconds", type=float, default=48, help="start no GPU workload after this long; default: 48"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        options.only = re.compile(options.only)
    except re.error as error:
        parser.error(f"--only is not a regular expression: {error}")
    return options


def _hardware(typ: str) -> str:
    if typ == "cuda":
        from pycuda.driver import Device

        return str(Device(0).name())
    if sys.platform != "linux":
        return f"{platform.machine()}, {os.cpu_count()} cores"
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def _conditions(typ: str, contest: Contest, missing: dict[str, str]) -> str:
    versions = ", ".join(f"{each.name} {each.version}" for each in (contest.ours, *contest.peers))
    text = f"{_hardware(typ)}; Python {platform.python_version()}; medians of {contest.rounds} rounds.\n"
    notes = [*(f"{name} is missing: {reason}" for name, reason in missing.items()), *contest.failures]
    return "\n".join([f"{text}{versions}.", "", *(f"- {note}" for note in notes)]).strip()


def main() -> None:
    began, options = time.monotonic(), _options()
    pmat.set_backend(options.typ)
    peers, missing = load_peers(options.typ)
    for name, reason in missing.items():
        progress(f"{name} is missing: {reason}")
    contest = Contest(Pmat(options.typ), peers, options.rounds, options.only)

    if options.typ == "cuda":
        device, swept = "gpu", {}
        sections = gpu_targets.measure(contest, 2**options.log2_size, began + options.seconds)
    else:
        device, sections, swept = "cpu", cpu_targets.measure(contest), sweep.measure(contest)
        sections |= sweep.tables(swept) | overheads.measure(contest)
    if not sections:
        sys.exit("\n".join(contest.failures) or f"No workload matches {options.only.pattern!r}")

    sections = {f"{device}-conditions": _conditions(options.typ, contest, missing), **sections}
    print("\n\n".join(sections.values()), flush=True)
    if options.write:
        report.write_into(report.DOCS / "performance.md", sections)
        if swept:
            from benchmarks.peers import chart  # Only this needs matplotlib.

            chart.save(swept, report.DOCS / "performance-cpu.png")
    progress(f"Finished in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    try:
        main()
    except WrongResult as error:
        sys.exit(f"Stopped at a wrong result. {error}")
    except pmat.BackendError as error:
        sys.exit(str(error))
