"""Programs that are written for NumPy run unchanged."""

import numpy as np
import pytest

import pmat
from benchmarks import replayed
from benchmarks.programs import NAMES, prepared
from benchmarks.replayed._libraries import Replay
from pmat import PMAT
from pmat._compile.replaying.replays import Replays
from tests import paths


@pytest.mark.parametrize("name", NAMES)
@paths.rehearsed
def test_a_program_agrees_with_numpy(path, name):
    results = prepared(name, 1, pmat.asarray)()
    assert {(type(result), result.device) for result in results} == {(PMAT, pmat.empty(0).device)}
    for ours, theirs in zip(results, prepared(name, 1, np.asarray)(), strict=True):
        assert 0 < np.abs(theirs).max() < np.inf
        np.testing.assert_allclose(ours.to_numpy(), theirs, 1e-8, 1e-10, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_program_replays_its_steps_and_agrees_with_numpy(name, monkeypatch):
    with paths.entered(paths.PLAIN):
        run = replayed.prepared(name, 1, Replay("numpy"))
        run()
        monkeypatch.delattr(Replays, "_trace")  # From here on, each call must find its plan.
        results = run()
    for ours, theirs in zip(results, prepared(name, 1, np.asarray)(), strict=True):
        np.testing.assert_allclose(ours.to_numpy(), theirs, 1e-8, 1e-10, strict=True)
