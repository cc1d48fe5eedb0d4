"""UrbanSim's own `mnl_estimate` on the CPU, before and after `pmat.compat.urbansim.install()`.

Run as `python -m benchmarks.urbansim_speed`.
"""

import argparse
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.report import print_table
from benchmarks.timing import median_seconds
from pmat.compat import urbansim

TARGET = 1.5


def before_and_after_install(name: str) -> tuple[ModuleType, ModuleType]:
    """Two imports of one module. The first is hidden from `install()`, so that the two can take turns."""
    before, library = import_module(name), name.partition(".")[0]
    for loaded in [each for each in sys.modules if each.partition(".")[0] == library]:
        del sys.modules[loaded]
    urbansim.install()
    after = import_module(name)
    if before.PMAT is urbansim.PMAT or after.PMAT is not urbansim.PMAT:
        raise RuntimeError(f"{name} must use its own PMAT before install(), and pmat's after")
    return before, after


def simulated_choices(choosers: int, alternatives: int, variables: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Data in long form, and one choice for each chooser, drawn from a logit."""
    rng = np.random.default_rng(0)
    data = rng.normal(size=(choosers * alternatives, variables))
    utilities = (data @ rng.uniform(-1, 1, variables)).reshape(choosers, alternatives)
    return data, np.eye(alternatives)[(utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)]


class Fit:
    """Runs `mnl_estimate`, keeps its answer, and counts its evaluations of the likelihood."""

    def __init__(self, mnl: Any, *arguments: Any) -> None:
        self.estimate, self.loglik = partial(mnl.mnl_estimate, *arguments), mnl.mnl_loglik
        mnl.mnl_loglik = self.counted_loglik

    def counted_loglik(self, *arguments: Any, **keywords: Any) -> Any:
        self.evaluations += 1
        return self.loglik(*arguments, **keywords)

    def __call__(self) -> None:
        self.evaluations: int = 0
        self.likelihoods, self.table = self.estimate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--choosers", type=int, default=100_000)
    parser.add_argument("--alternatives", type=int, default=20)
    parser.add_argument("--variables", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if min(options.variables, options.rounds) < 1 or min(options.choosers, options.alternatives) < 2:
        parser.error("it needs at least 2 choosers, 2 alternatives, 1 variable and 1 round")

    data, chosen = simulated_choices(options.choosers, options.alternatives, options.variables)
    modules = before_and_after_install("urbansim.urbanchoice.mnl")
    own, ours = fits = [Fit(mnl, data, chosen, options.alternatives) for mnl in modules]
    seconds = median_seconds(fits, options.rounds)
    np.testing.assert_allclose(ours.likelihoods["convergence"], own.likelihoods["convergence"], rtol=1e-10)
    for column in ("Coefficient", "Std. Error"):
        np.testing.assert_allclose(ours.table[column], own.table[column], rtol=1e-6, atol=1e-7)

    # Rounding can change the optimiser's last steps, so the time for each evaluation is shown too.
    each = [time / fit.evaluations for time, fit in zip(seconds, fits, strict=True)]
    print(f"Choosers × alternatives × variables: {len(chosen):,} × {chosen.shape[1]} × {data.shape[1]}\n")
    print_table(
        ["`mnl_estimate`", "seconds", "evaluations", "ms for each"],
        [
            [label, f"{time:.2f}", str(fit.evaluations), f"{1e3 * share:.1f}"]
            for label, time, fit, share in zip(("before", "after"), seconds, fits, each, strict=True)
        ],
    )
    speed_up = seconds[0] / seconds[1]
    print(f"\nThe answers agree. Speed-up: {speed_up:.2f}×, or {each[0] / each[1]:.2f}× for each evaluation.")
    print(f"The target of {TARGET}× is {'met' if speed_up >= TARGET else 'missed'}.")


if __name__ == "__main__":
    main()
