"""Another library may make a thread flush subnormals to zero. pmat's results stay as they were."""

import numpy as np
import pytest

from pmat import PMAT
from tests.integration.test_native import WITHOUT
from tests.processes import python

torch = pytest.importorskip("torch")


def results(tiny, number):
    x = PMAT(tiny)
    one = PMAT(np.ones_like(tiny))
    matrices = [x + x, one * number, x > 0, x.sum(), x.astype("float64"), x[:3] @ one[:3]]
    matrices.append(one[:3].dot(one[:3], alpha=2.0**-140))
    return [*(each.to_numpy().tobytes() for each in matrices), np.float64(x[0].item()).tobytes()]


@pytest.mark.parametrize(("dtype", "number"), [("float32", 2.0**-140), ("float64", 2.0**-1060)])
def test_no_path_flushes_and_the_mode_is_left_as_it_was(path, dtype, number):
    tiny = np.full(100, number, dtype)
    expected = results(tiny, number)
    assert expected[0] == (tiny + tiny).tobytes()
    assert torch.set_flush_denormal(True)
    try:
        found, still_flushes = results(tiny, number), not (tiny + tiny).view("u1").any()
    finally:
        torch.set_flush_denormal(False)
    assert found == expected
    assert still_flushes


@pytest.mark.parametrize(("prologue", "check"), [("", 1), (WITHOUT, 0)], ids=["checked", "no extension"])
def test_nor_do_small_ops_or_workers_that_start_in_that_mode(prologue, check):
    script = """
import numpy as np, torch
torch.set_flush_denormal(True)
import pmat
for size in (3, *[500_000] * 5):
    tiny = np.ones(size, "i4").view("f4")
    x = pmat.PMAT(tiny)
    assert ((x + x).to_numpy().view("i4") == 2).all()
    assert ((x + 2.0**-148).to_numpy().view("i4") == 3).all()
    assert (x > 0).sum().item() == size
    assert x.sum().to_numpy().view("i4") == size
    assert not (tiny + tiny).view("i4").any()
"""
    result = python("-c", prologue + script, PMAT_NUM_THREADS=4, PMAT_CHECK=check)
    assert (result.returncode, result.stderr) == (0, "")
