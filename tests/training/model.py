"""A model made of every training piece. The `training_*.pickle` samples hold it, so it must not change."""

import numpy as np

import pmat
from pmat import PMAT, training

WORDS = np.arange(20).reshape(10, 2) * 3 % 5


def made():
    """Consumers come before the owners of their memory."""
    params = training.FlatParameters({"table": (5, 4), "bias": (4,)}, "float64", gates=2)
    params.flat = np.arange(24.0)
    table = training.Connector(params["table"], trainable=True)
    words = PMAT(WORDS[:3])
    rows = training.RowSlicingBlock(table, words, dense=False)
    columns = training.ColSlicingBlock(table, PMAT([[3, 0], [1, 1]]), device="numpy")
    return {
        "usages": [output.register_usage() for output in (*rows.output, *columns.output)],
        "on_host": rows.output[1].register_usage("numpy"),
        "bias": training.Parameter(params["bias"]),
        "bias_grad": params.grads["bias"],
        "table": table,
        "rows": rows,
        "columns": columns,
        "constant": training.RowSlicingBlock(np.arange(6.0).reshape(3, 2), [2, 0]),
        "records": training.SparseGradient((2, 3), "float32"),
        "translate": training.RandomTranslation(2, 2, 1, range(-1, 2, 2), seed=3, fill=-1),
        "params": params,
        "feed": training.Feed((WORDS, PMAT(np.arange(40.0).reshape(10, 4))), 3, shuffle=True, seed=1),
        "context": pmat.Context(),
    }


def forward(model):
    for name in ("table", "rows", "columns", "constant"):
        model[name].fprop()
    for value, grad in (*model["usages"], model["on_host"]):
        grad += value
    model["records"].add_rows_slice([1], [[1.0, 2, 3]]).add_columns_slice([2], [[4.0], [5]])
    model["translate"](np.arange(12.0).reshape(4, 3))


def backward(model):
    params = model["params"]
    model["rows"].bprop()
    model["columns"].bprop()
    model["table"].bprop(target=params.grads["table"])
    model["bias_grad"] += 1
    model["bias"].grad_array += model["bias"].array
    params.flat -= params.grads.flat / 8


def in_mid_step():
    model = made()
    forward(model), backward(model), forward(model)
    return model


def future(model):
    """All that can be seen as the step is finished and another is taken."""
    backward(model), forward(model), backward(model)
    seen = [
        model["params"].flat,
        *model["params"].values(),
        model["params"].grads.flat,
        model["bias"].grad_array,
        model["constant"].output.matrix,
        model["records"].to_dense(),
        model["translate"](np.arange(12.0).reshape(4, 3)),
        *(matrix for usage in (*model["usages"], model["on_host"]) for matrix in usage),
    ]
    return [(matrix.dtype, matrix.to_numpy().tolist()) for matrix in seen]
