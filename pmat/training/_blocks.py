"""Table lookups that pass gradients back to the table."""

from typing import Any, ClassVar

import numpy as np

import pmat
from pmat.training import _checks
from pmat.training._connector import Connector
from pmat.training._devices import Device, Mirror, backend_for, backend_of, without_transfer
from pmat.training._stored import Stored, rebind


class _SlicingBlock(Stored):
    """Lays the time steps end to end, so that each direction is one gather or one scatter."""

    _private = (
        "_name _private_table _table _table_grad _given _indexes _used _pending _has_run "
        "_result _outputs _result_grad _step_grads"
    )
    _axis: ClassVar[int]
    output: Any
    """A `Connector`, trainable if the table is, or a list with one for each time step."""

    def __init__(self, W: Any, indexes: Any, dense: bool, device: Device) -> None:
        name = type(self).__name__
        with _checks.named_errors(name):
            table = W if isinstance(W, Connector) else Connector(W)
            self._private_table = None if table is W else table
            # Over the caller's own memory, so that later changes are seen whatever the backend.
            given = indexes.matrix if isinstance(indexes, Connector) else without_transfer(indexes)
            if table.matrix.ndim != 2:
                raise ValueError(f"W must have 2 dimensions, but has shape {table.matrix.shape}")
            if given.dtype.kind not in "iu":
                raise TypeError(f"the indexes must be integers, not {given.dtype}")
            if given.ndim not in (1, 2) or given.shape[1:] == (0,):
                raise ValueError(f"the indexes must have shape (k,) or (batch, T), not {given.shape}")
            has_steps = given.ndim == 2 and given.shape[1] > 1 and (self._axis == 0 or len(given) != 1)
            steps = given.shape[1] if has_steps else 1

            backend, dtype = backend_for(name, device, table.matrix), table.matrix.dtype
            shape = list(table.matrix.shape)
            shape[self._axis] = given.size
            self._result = pmat.zeros(shape, dtype, backend)
            self._outputs = [Connector(x, table.trainable) for x in self._split(self._result, steps)]
            self.output = list(self._outputs) if has_steps else self._outputs[0]
            self._prepare(indexes if isinstance(indexes, np.ndarray) else given, table.trainable)
            # Last, so that a block that cannot be made leaves no consumer behind.
            self._table, self._table_grad = table.register_usage(backend, sparse=not dense)

    def _prepare(self, given: Any, trainable: bool) -> None:
        """`given` is the very object that the caller holds, so that a copy of both still shares it."""
        self._name, self._given, self._has_run = type(self).__name__, given, False
        indexes, backend = without_transfer(given), backend_of(self._result)
        self._indexes = Mirror.on(backend, indexes)
        self._used, self._pending = (pmat.empty(indexes.size, indexes.dtype, backend) for _ in range(2))
        if trainable:
            self._result_grad = pmat.empty_like(self._result)
            self._step_grads = self._split(self._result_grad, len(self._outputs))

    def _split(self, whole: pmat.PMAT, steps: int) -> list[pmat.PMAT]:
        batch = whole.shape[self._axis] // steps
        spans = [slice(step * batch, (step + 1) * batch) for step in range(steps)]
        return [whole[span] if self._axis == 0 else whole[:, span] for span in spans]

    def fprop(self) -> None:
        """Look up the present indexes, and call `fprop` on the output.

        Raises:
            IndexError: An index is out of range.

        Example:
            >>> indexes = PMAT([0])
            >>> block = pmat.training.RowSlicingBlock([[1, 2], [3, 4]], indexes)
            >>> indexes[0] = 1
            >>> block.fprop()
            >>> block.output.matrix.tolist()
            [[3, 4]]
        """
        with _checks.named_errors(self._name):
            if self._private_table is not None:
                self._private_table.fprop()
            # A copy, because a feed may overwrite the indexes before `bprop`.
            indexes = self._indexes.refresh().T
            self._pending.reshape(indexes.shape).overwrite(indexes)
            gather = self._table.slice_columns if self._axis else self._table.slice_rows
            gather(self._pending, self._result)
        self._used, self._pending, self._has_run = self._pending, self._used, True
        for output in self._outputs:
            output.fprop()

    def bprop(self) -> None:
        """Turn the output's gradient into this block's share of the table's, replacing any earlier share.

        It uses the indexes of the last `fprop`, and does nothing if the table is not trained.

        Raises:
            ValueError: `fprop` has not been called.

        Example:
            >>> table = pmat.training.Connector([[1.0], [2.0]], trainable=True)
            >>> block = pmat.training.RowSlicingBlock(table, [1, 1])
            >>> value, grad = block.output.register_usage()
            >>> block.fprop()
            >>> grad += value
            >>> block.bprop()
            >>> table.bprop().tolist()
            [[0.0], [4.0]]
        """
        grad = self._table_grad
        if grad is None:
            return
        if not self._has_run:
            raise ValueError(f"{self._name}: call fprop() before bprop()")
        for output, step_grad in zip(self._outputs, self._step_grads, strict=True):
            output.bprop(target=step_grad)
        if isinstance(grad, pmat.PMAT):
            grad.fill(0)
        else:
            grad.clear()
        scatter = grad.add_columns_slice if self._axis else grad.add_rows_slice
        scatter(self._used, self._result_grad)

    def _saved(self) -> dict[str, Any]:
        return {
            "table": (self._private_table, self._table, self._table_grad),
            "indexes": self._given,
            "used": self._used if self._has_run else None,
            "result": self._result,
            "outputs": self._outputs,
            # In a cycle of references, the connectors may be restored after this block.
            "matrices": [output.matrix for output in self._outputs],
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        self._private_table, self._table, self._table_grad = saved["table"]
        self._result, self._outputs = saved["result"], saved["outputs"]
        views = self._split(self._result, len(self._outputs))
        for matrix, view in zip(saved["matrices"], views, strict=True):
            rebind(matrix, view)
        self._prepare(saved["indexes"], self._table_grad is not None)
        if saved["used"] is not None:
            self._used.overwrite(saved["used"])
            self._has_run = True


class RowSlicingBlock(_SlicingBlock):
    """Looks up `W[row_indexes]`, and passes gradients back to `W`.

    `output` is a `Connector`, or for (batch, T) indexes with T above 1, a list of T.

    Args:
        W: The table: a `Connector`, or a matrix that is not trained.
        row_indexes: Integers shaped (k,) or (batch, T). Each `fprop` reads them, so a feed's buffer will do.
        dense: Whether the table's gradient is dense, and not a `SparseGradient`.
        device: Where to look up: a backend name, a GPU number, a `Context`, or `None` for where `W` is.

    Raises:
        TypeError: The indexes are not integers.
        ValueError: `W` does not have 2 dimensions, or the indexes have another shape.

    Example:
        >>> block = pmat.training.RowSlicingBlock([[1, 2], [3, 4]], [1, 1])
        >>> block.fprop()
        >>> block.output.matrix.tolist()
        [[3, 4], [3, 4]]
    """

    _axis = 0

    def __init__(self, W: Any, row_indexes: Any, dense: bool = True, *, device: Device = None) -> None:
        super().__init__(W, row_indexes, dense, device)


class ColSlicingBlock(_SlicingBlock):
    """Looks up `W[:, col_indexes]`, and passes gradients back to `W`.

    `output` is as in `RowSlicingBlock`, but indexes shaped (1, k) are one step of k columns.

    Args:
        W: The table: a `Connector`, or a matrix that is not trained.
        col_indexes: Integers shaped (k,) or (batch, T). Each `fprop` reads them, so a feed's buffer will do.
        dense: Whether the table's gradient is dense, and not a `SparseGradient`.
        device: Where to look up: a backend name, a GPU number, a `Context`, or `None` for where `W` is.

    Raises:
        TypeError: The indexes are not integers.
        ValueError: `W` does not have 2 dimensions, or the indexes have another shape.

    Example:
        >>> block = pmat.training.ColSlicingBlock([[1, 2], [3, 4]], [1, 1])
        >>> block.fprop()
        >>> block.output.matrix.tolist()
        [[2, 2], [4, 4]]
    """

    _axis = 1

    def __init__(self, W: Any, col_indexes: Any, dense: bool = True, *, device: Device = None) -> None:
        super().__init__(W, col_indexes, dense, device)
