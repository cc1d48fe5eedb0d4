import gc

import numpy as np

import pmat
from pmat import PMAT


def change(action):
    gc.collect()
    before = pmat.memory_stats()
    kept = action()  # noqa: F841
    return {key: value - before[key] for key, value in pmat.memory_stats().items() if value != before[key]}


def test_new_matrices_are_counted_and_views_are_not(path):
    x = pmat.ones((10, 10))
    assert change(lambda: (x + 1)[0]) == {"allocations": 1, "bytes_in_use": 800}
    assert change(lambda: (x + 1).shape) == {"allocations": 1}
    assert change(lambda: (x.T, x[1:], x.exp(inplace=True), x.sum(0, target=x[0:0].sum(0)).shape)) == {
        "allocations": 1
    }
    assert change(lambda: PMAT(np.ones(9), "numpy", copy=False)) == {}


def test_hidden_temporaries_are_counted(path):
    x, out = pmat.ones((10, 10)), pmat.empty((10, 10))
    assert change(lambda: x.add(x.T, inplace=True)) == {"allocations": 1}
    assert change(lambda: x[::-1].dot(x, target=out)) == {"allocations": 1}
    assert change(lambda: x.T.dot(x, target=out)) == {}


def test_transfers_are_counted(path):
    x, on_gpu = pmat.ones(4), path == "cuda"
    assert change(lambda: x.overwrite(np.zeros(4))) == ({"uploads": 1} if on_gpu else {})
    assert change(lambda: (x.fill(np.float32(2)), pmat.copyto(x, 2), x.add(np.array(1), inplace=True))) == {}
    assert change(lambda: (x.to_numpy(), x[0].item())) == ({"downloads": 2} if on_gpu else {})
    assert change(lambda: x.add([1, 2, 3, 4], inplace=True)) == (
        {"allocations": 1, "uploads": 1} if on_gpu else {}
    )


def test_lookups_into_targets_take_no_matrix_memory(path):
    table, idx, rows = pmat.ones((50, 4)), PMAT(np.arange(600) % 50), pmat.empty((600, 4))
    assert change(lambda: table.add_rows_slice(idx, table.slice_rows(idx, rows), -0.1)) == {}


def test_draws_take_memory_only_without_a_target(path):
    generator, out = pmat.random.Generator(0), pmat.empty((30, 20))
    assert change(lambda: generator.normal(target=out.T)) == {}
    assert change(lambda: generator.uniform(5)) == {"allocations": 1, "bytes_in_use": 40}
