"""The most memory that a gradient adds to a fresh process, in bytes. Run with a library and a step."""

import sys

from benchmarks.steps import models
from benchmarks.steps.libraries import LIBRARIES
from benchmarks.timing import peak_growth


def main(library: str, label: str) -> None:
    # A small one first, since code and threads are paid for once.
    LIBRARIES[library](models.panel(8, 500), "numpy").with_gradient.call()
    runner = LIBRARIES[library](models.STEPS[label], "numpy")

    def twice() -> None:
        runner.with_gradient.call()
        runner.with_gradient.call()

    print(peak_growth(twice))


if __name__ == "__main__":
    main(*sys.argv[1:])
