"""Exports the design matrix with its feature names, for use with other libraries."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from textmill.analysis.context import StudyContext
from textmill.core.arrays import stack_columns
from textmill.core.arrow import to_arrow, write_row_groups
from textmill.core.errors import TextmillError, format_list
from textmill.core.files import replace_atomically
from textmill.core.lazy import Array, Matrix, np, pa, sparse
from textmill.core.settings import write_json
from textmill.corpus.corpus import TRAIN
from textmill.corpus.labels import format_label_cells
from textmill.features.sharding import build_extractor
from textmill.inference.inspection import get_key_names
from textmill.training.folds import make_fold
from textmill.training.splitting import SplitDataset

_VALUES_PER_ROW_GROUP = 1 << 19
MATRIX_SUFFIXES = (".libsvm", ".svm", ".npz", ".parquet")


def list_matrix_files(path: Path) -> list[Path]:
    """Return `path` and its JSON sidecar file. Raise if the suffix is not supported."""
    if path.suffix not in MATRIX_SUFFIXES:
        raise TextmillError(
            f"--out: the file's name must end in one of {format_list(MATRIX_SUFFIXES)}."
        )
    return [path, path.with_name(path.name + ".json")]


def export_matrix(context: StudyContext, path: Path, raw: bool = False) -> list[Path]:
    """Write the matrix of all rows and its sidecar file, and return the two paths.

    Scalers are fitted on the training rows. With `raw`, they only select the columns. The sidecar
    holds the feature names, the classes, and each row's id, label and split.
    """
    _, sidecar_path = list_matrix_files(path)
    matrix, feature_names = _build_matrix(context, raw)
    row_metadata = _collect_row_metadata(context.dataset)
    encoded_labels = context.dataset.encoded_labels
    targets = encoded_labels.targets
    if path.suffix in (".libsvm", ".svm"):  # the format cannot represent an unlabelled row
        rows = encoded_labels.is_labelled.nonzero()[0]
        matrix, targets = matrix[rows], targets[rows]
        row_metadata = {
            name: [values[row] for row in rows] for name, values in row_metadata.items()
        }
    with replace_atomically(path) as temp_path:
        if path.suffix == ".npz":
            sparse.save_npz(temp_path, matrix, compressed=False)
        elif path.suffix == ".parquet":
            _write_parquet(temp_path, matrix, row_metadata, feature_names)
        else:
            with temp_path.open("w") as stream:
                stream.writelines(_format_libsvm_lines(matrix, targets))
    classes = encoded_labels.task.classes
    write_json(sidecar_path, {"features": feature_names, "classes": classes, "rows": row_metadata})
    return [path, sidecar_path]


def _build_matrix(context: StudyContext, raw: bool) -> tuple[Matrix, list[str]]:
    """Return the sparse matrix of all rows, and the name of each column."""
    data, corpus, specs = context.data, context.dataset.corpus, context.run.specs
    if not (scalings := specs.scale.inputs):
        raise TextmillError("This recipe is made of other recipes. Export one of those.")
    fold = make_fold(data, context.dataset.training_rows)
    inputs = data.get_inputs(np.arange(len(corpus)))
    extractor = build_extractor(specs.extract, data.resource_loader)
    block_matrices, feature_names = [], list[str]()
    for scaler in (fold.scaled(scaling)[0] for scaling in scalings):
        source = scaler.scaling.source
        block_matrices.append(
            scaler.select_columns(inputs.raw(source)) if raw else inputs.scaled(scaler)
        )
        column_names = scaler.raw_names if raw else scaler.names
        if column_names is None:
            names_by_key = get_key_names(extractor, corpus, source, scaler.columns)
            column_names = [names_by_key[key] for key in scaler.columns.tolist()]
        feature_names += [f"{scaler.scaling.name}/{name}" for name in column_names]
    matrix = stack_columns(block_matrices)
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix, feature_names


def _collect_row_metadata(dataset: SplitDataset) -> dict[str, list[Any]]:
    corpus = dataset.corpus
    split_names = corpus["part"].copy()
    split_names[np.setdiff1d(corpus.find_split_rows(TRAIN), dataset.training_rows)] = "left out"
    split_names[dataset.encoded_labels.is_class_name] = "class name"
    for name, rows in dataset.test_sets.items():
        split_names[rows] = name
    return {
        "id": corpus.get_strings("id"),
        "label": format_label_cells(corpus),
        "part": split_names.tolist(),
    }


def _format_libsvm_lines(matrix: Matrix, targets: Array) -> Iterator[str]:
    for row, target in enumerate(targets):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        label = ",".join(map(str, target.nonzero()[0])) if target.ndim else str(target)
        pairs = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
        yield " ".join([label, *(f"{column + 1}:{value:.7g}" for column, value in pairs)]) + "\n"


def _write_parquet(
    path: Path, matrix: Matrix, row_metadata: dict[str, list[Any]], feature_names: list[str]
) -> None:
    """Write `matrix` in long format, with a row for each stored value, one row group at a time."""
    metadata_arrays = {name: to_arrow(values) for name, values in row_metadata.items()}
    name_array = to_arrow(feature_names)

    def build_row_group(start: int) -> pa.Table:
        indices = np.arange(start, min(start + _VALUES_PER_ROW_GROUP, matrix.nnz))
        rows = to_arrow(matrix.indptr.searchsorted(indices, side="right") - 1)
        return pa.table(
            {
                "row": rows,
                **{name: values.take(rows) for name, values in metadata_arrays.items()},
                "feature": name_array.take(to_arrow(matrix.indices[indices])),
                "value": to_arrow(matrix.data[indices]),
            }
        )

    write_row_groups(path, map(build_row_group, range(0, matrix.nnz or 1, _VALUES_PER_ROW_GROUP)))
