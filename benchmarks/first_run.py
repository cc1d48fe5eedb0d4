"""What an empty kernel cache adds to a program. Run as `python -m benchmarks.first_run [name ...]`."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile

from benchmarks.programs import NAMES
from benchmarks.report import print_table

_PROGRAM = """
import sys, time, pmat
from benchmarks.programs import prepared
run = prepared(sys.argv[1], int(sys.argv[2]), pmat.asarray)
started = time.perf_counter()
run()
print(time.perf_counter() - started)
"""


def seconds(name: str, size: int, cache: str, *, waits: bool = False) -> float:
    """Of one run in a new process, without the imports and the making of its data."""
    variables = {**os.environ, "PMAT_CACHE_DIR": cache, "PMAT_WAIT_FOR_COMPILER": str(int(waits))}
    return float(subprocess.check_output([sys.executable, "-c", _PROGRAM, name, str(size)], env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--size", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    rows = []
    for name in options.names:
        colds, warms = [], []
        with tempfile.TemporaryDirectory() as full:
            waiting = seconds(name, options.size, full, waits=True)
            for _ in range(options.rounds):
                with tempfile.TemporaryDirectory() as empty:
                    colds.append(seconds(name, options.size, empty))
                warms.append(seconds(name, options.size, full))
        cold, warm = statistics.median(colds), statistics.median(warms)
        rows.append([f"`{name}`", *(f"{each:.2f}" for each in (warm, cold - warm, waiting - warm))])
    print_table(["program", "full cache, s", "more with an empty one", "more if it also waits"], rows)


if __name__ == "__main__":
    main()
