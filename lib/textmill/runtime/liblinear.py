"""A ctypes interface to LIBLINEAR that converts the design matrix once for many fits."""

import ctypes
import threading
from contextlib import nullcontext
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from textmill.core.arrays import build_csr, stack_columns
from textmill.core.lazy import Array, Matrix, np

C = Annotated[float, Meta(gt=0)]
SOLVERS = {
    "svm": {"dual": 1, "primal": 2, "l1": 5},
    "logistic": {"dual": 7, "primal": 0, "l1": 6},
    "regression": {"dual": 12, "primal": 11},
}
_PRIMAL_SOLVERS, _DUAL_SOLVERS = (0, 2, 11), (1, 7)
# Scores then differ from the optimum's by hundredths, which is far below their sampling noise.
_DUAL_TOLERANCE = 0.5
_CONVERSION_CHUNK_VALUES = 1 << 19
# All solvers except the primal ones use the C library's global random number generator.
_RANDOM_GENERATOR_LOCK = threading.Lock()


class Problem:
    """A design matrix in LIBLINEAR's memory layout, reusable for any targets and settings."""

    def __init__(self, block_matrices: list[Matrix]) -> None:
        from liblinear.liblinear import feature_node

        row_count = block_matrices[0].shape[0]
        # Append two columns: the bias feature, and a placeholder for the row terminator.
        matrices = [*block_matrices, np.ones((row_count, 2), np.float32)]
        self.width = sum(matrix.shape[1] for matrix in matrices) - 1
        row_offsets = np.zeros(row_count + 1, np.int64)
        for matrix in matrices:
            if isinstance(matrix, np.ndarray):
                row_offsets += np.arange(row_count + 1) * matrix.shape[1]
            else:
                row_offsets += matrix.indptr
        self._nodes = np.empty(row_offsets[-1], feature_node)
        chunk_offsets = np.arange(0, row_offsets[-1], _CONVERSION_CHUNK_VALUES)
        chunk_boundaries = np.unique([*row_offsets.searchsorted(chunk_offsets), row_count])
        for start, stop in pairwise(chunk_boundaries):
            chunk = stack_columns([_slice_rows(matrix, start, stop) for matrix in matrices])
            chunk.indices += 1  # LIBLINEAR's feature indices start at 1, and -1 ends a row
            chunk.indices[chunk.indptr[1:] - 1] = -1
            nodes = self._nodes[row_offsets[start] : row_offsets[stop]]
            nodes["index"], nodes["value"] = chunk.indices, chunk.data
        self._row_addresses = self._nodes.ctypes.data + row_offsets[:-1] * self._nodes.itemsize

    def fit_weights(
        self,
        solver: int,
        c: float,
        targets: Array,
        class_weights: tuple[float, float],
        start: Array | None = None,
        rows: Array | slice = slice(None),
    ) -> Array:
        """Return the fitted weights, with the bias last.

        `class_weights` scale `c` for the +1 and the -1 targets. `start` is a warm start for the
        primal solvers. `rows` selects the training rows; repeating an index copies no data.
        """
        from liblinear import liblinear as ll

        row_targets = np.ascontiguousarray(targets[rows], np.float64)
        row_addresses = self._row_addresses[rows]
        problem = ll.problem.__new__(ll.problem)
        problem.l, problem.n, problem.bias = len(row_targets), self.width, 1.0
        problem.y = row_targets.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
        problem.x = row_addresses.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(ll.feature_node)))
        options = f"-s {solver} -c {c!r} -p 0 -q"
        if solver in _DUAL_SOLVERS:
            options += f" -e {_DUAL_TOLERANCE}"
        if class_weights != (1, 1):
            options += f" -w1 {class_weights[0]} -w-1 {class_weights[1]}"
        parameter = ll.parameter(options)
        is_primal = solver in _PRIMAL_SOLVERS
        if start is not None and is_primal:
            parameter.init_sol = start.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
        ll.liblinear.set_print_string_function(parameter.print_func)
        with nullcontext() if is_primal else _RANDOM_GENERATOR_LOCK:
            if not is_primal:
                ll.liblinear.srand(1)
            model = ll.liblinear.train(problem, parameter)
        weights = np.ctypeslib.as_array(model.contents.w, (self.width,)).copy()
        ll.liblinear.free_and_destroy_model(ctypes.pointer(model))
        return weights


def _slice_rows(matrix: Matrix, start: int, stop: int) -> Matrix:
    """Return `matrix[start:stop]` without copying the values."""
    if isinstance(matrix, np.ndarray):
        return matrix[start:stop]
    entries = slice(matrix.indptr[start], matrix.indptr[stop])
    indptr = matrix.indptr[start : stop + 1] - entries.start
    return build_csr(matrix.data[entries], matrix.indices[entries], indptr, matrix.shape[1])
