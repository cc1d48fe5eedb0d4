import ast
from pathlib import Path

import numpy as np
import pytest

import pmat
from pmat import training
from tests.processes import output_of


def test_it_is_built_on_the_public_api_alone():
    private_members = {name for name in dir(pmat.PMAT) if name.startswith("_") and not name.endswith("__")}
    for file in Path(training.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "pmat":
                is_public = node.module == "pmat" and not any(x.name.startswith("_") for x in node.names)
                assert is_public or node.module.startswith("pmat.training"), (file.name, node.module)
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
                assert node.attr not in private_members, (file.name, node.attr)


def test_importing_it_loads_nothing_heavy():
    script = """
        import sys, pmat.training
        print([name for name in ("numpy.random", "numpy.ma", "pycuda") if name in sys.modules])
    """
    assert output_of(script) == "[]"


def test_a_matrix_of_rank_0_serves_as_a_number(path):
    def results(n):
        params = training.FlatParameters({"w": n(4), "b": (n(2), n(1))}, gates=n(2))
        params.set_param("w", n(1.5), gate=n(1))
        sparse = training.SparseGradient((n(2), n(1))).add_rows_slice([1], [[2.0]], alpha=n(0.25))
        translate = training.RandomTranslation(n(2), n(2), n(1), (n(-1), n(1)), n(3), fill=n(2**53 + 1))
        matrices = [
            params.flat,
            sparse.apply(pmat.ones((2, 1)), n(3)),
            translate(np.arange(20).reshape(4, 5)),
            *training.Feed(np.arange(9), n(4), epoch_size=n(1), shuffle=True, seed=n(5)),
            training.rnn_parameters("gru", n(1), n(2), n(2)).flat,
            training.he_normal((n(2), n(3)), n(7)),
        ]
        if path == "cuda":
            matrices.append(training.Connector([1]).register_usage(n(0)).value)
            with pmat.Context(n(0)):
                matrices.append(pmat.ones(1))
        return [matrix.to_numpy().tolist() for matrix in matrices]

    assert results(pmat.PMAT) == results(np.array) == results(lambda number: number)


@pytest.mark.parametrize("size", [2.0, True, [2]])
def test_other_matrices_are_not_integers(size):
    with pytest.raises(TypeError, match=r"^Feed: batch_size must be an integer"):
        training.Feed([1], pmat.PMAT(size))
