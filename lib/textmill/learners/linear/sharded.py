"""LIBLINEAR's objective, minimised by L-BFGS over shards that do not fit in memory together."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from textmill.core.arrays import replace_stored_values, stack_columns
from textmill.core.lazy import Array, Matrix, np, sparse, special
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Block, drop_empty_columns
from textmill.features.sharded_blocks import ShardedBlocks
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.linear import LinearPredictor
from textmill.learners.linear.blending import (
    UnblendedPredictor,
    can_blend,
    compute_bayes_sums,
    compute_complement_bayes,
    has_bayes_term,
)
from textmill.learners.linear.liblinear import compute_class_weights
from textmill.learners.protocol import Fold
from textmill.runtime.progress import track_progress
from textmill.runtime.shards import Shards
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_on_shards
from textmill.scale.merging import RemoteShards, ShardRows
from textmill.scale.scaler import Scaler
from textmill.tasks.base import LARGE_CLASS_COUNT, Task

_MAX_BATCH_WEIGHTS = 3_000_000  # the optimiser keeps about twenty copies of them
_LBFGS_OPTIONS = {"maxcor": 5, "ftol": 3e-6, "gtol": 0, "maxiter": 300}


def can_shard(learner: Learner, task: Task) -> bool:
    """Return whether `fit_sharded` supports this learner and task."""
    step = learner.step
    return (
        step.name in ("svm", "logistic")
        and step.options["penalty"] == "l2"
        and len(task.classes) <= LARGE_CLASS_COUNT
    )


@dataclass
class _ScaledShard:
    """One shard's scaled training rows, without empty columns."""

    matrix: Matrix  # the last column is the bias
    columns: Array
    targets: Array  # of shape (rows, scores)
    weights: Array


def _scale_shard(
    shared: tuple[list[Scaler], Task], shard: Mapping[str, Block], shard_args: tuple[Array, ...]
) -> _ScaledShard:
    (scalers, task), (rows, targets, weights) = shared, shard_args
    matrices = [scaler.transform(shard[scaler.scaling.source].take(rows)) for scaler in scalers]
    matrix, columns = drop_empty_columns(
        stack_columns([*matrices, np.ones((len(rows), 1), np.float32)])
    )
    return _ScaledShard(
        matrix, columns.astype(np.int32), task.to_target_matrix(targets), weights.astype(np.float32)
    )


@dataclass
class _Problem:
    """The optimisation problem for a subset of the scores."""

    loss: str
    class_indices: list[int]
    costs: Array  # per score: C for the negative rows, and for the positive rows
    offset: float

    def compute_costs(self, shard: _ScaledShard) -> Array:
        is_positive = shard.targets[:, self.class_indices] > 0
        return (
            np.where(is_positive, self.costs[:, 1], self.costs[:, 0]).astype(np.float32)
            * shard.weights[:, None]
        )


def _compute_loss(
    shared: tuple[_Problem, Array], shard: _ScaledShard, _: None
) -> tuple[Array, Array, float]:
    """Return the shard's column indices, its gradient for those columns, and its loss."""
    problem, weights = shared
    scores, costs = shard.matrix @ weights[shard.columns], problem.compute_costs(shard)
    targets = shard.targets[:, problem.class_indices].astype(np.float32)
    if problem.loss == "logistic":
        losses = np.logaddexp(0, scores) - targets * scores
        slopes = special.expit(scores) - targets
    else:
        if problem.loss == "squares":
            errors = scores - (targets - problem.offset)
        else:  # squared hinge: a row beyond its margin has no loss
            signs = 2 * targets - 1
            errors = scores - signs
            errors *= errors * signs < 0
        losses, slopes = errors**2, 2 * errors
    return (
        shard.columns,
        shard.matrix.T @ (costs * slopes),
        float((costs * losses).sum(dtype=float)),
    )


def _compute_curvature(problem: _Problem, shard: _ScaledShard, _: None) -> tuple[Array, Array]:
    squares = replace_stored_values(shard.matrix, shard.matrix.data**2)
    return shard.columns, squares.T @ problem.compute_costs(shard)


def _solve_problem(
    problem: _Problem, shards: Shards, all_shards: dict[int, None], width: int
) -> Array:
    from scipy.optimize import minimize

    # Diagonal preconditioning makes rare and frequent features converge at a similar rate. The
    # exponent is smaller than 0.5 because most rows end outside their margins.
    scales: Array = np.zeros((width, len(problem.class_indices)), np.float32)
    for columns, curvature in shards.map_shards(_compute_curvature, problem, all_shards):
        scales[columns] += curvature
    scales = (1 + scales / 10) ** -0.35

    def compute_objective(params: Array) -> tuple[float, Array]:
        weights = params.reshape(scales.shape).astype(np.float32) * scales
        total_loss, gradient = float(np.square(weights).sum(dtype=float)) / 2, weights.copy()
        for columns, shard_gradient, loss in shards.map_shards(
            _compute_loss, (problem, weights), all_shards
        ):
            gradient[columns] += shard_gradient
            total_loss += loss
        return total_loss, (gradient * scales).ravel().astype(float)

    result = minimize(
        compute_objective,
        np.zeros(scales.size),
        jac=True,
        method="L-BFGS-B",
        options=_LBFGS_OPTIONS,
    )
    return result.x.reshape(scales.shape).astype(np.float32) * scales


def _fit_weights(
    learner: Learner, fold: Fold, shards: Shards, all_shards: dict[int, None], width: int
) -> Array:
    """Return the weights, of shape (columns, scores), with the bias in the last row."""
    task, options = fold.task, learner.step.component.convert_options(learner.step.options)
    loss = "squares" if task.continuous else learner.step.name
    offset = float(np.average(fold.targets, weights=fold.weights)) if task.continuous else 0.0
    costs = options["c"] * compute_class_weights(fold, options["class_weight"])[:, ::-1]
    is_binary = task.exclusive and len(task.classes) == 2
    weights = np.zeros((width, len(task.classes)), np.float32)
    score_count = 1 if is_binary else len(task.classes)
    batch_size = max(_MAX_BATCH_WEIGHTS // width, 1)
    batch_starts = range(0, score_count, batch_size)
    for start in track_progress(batch_starts, "Solving", len(batch_starts)):
        class_indices = list(range(start, min(start + batch_size, score_count)))
        problem = _Problem(loss, class_indices, costs[class_indices], offset)
        weights[:, class_indices] = _solve_problem(problem, shards, all_shards, width)
    if is_binary:
        weights[:, 1] = -weights[:, 0]
    weights[-1] += offset
    return weights


def _compute_shard_bayes_sums(
    classes: list[str], shard: _ScaledShard, _: None
) -> tuple[Array, Array, Array]:
    labels = ClassMembers(
        sparse.csr_matrix(shard.targets, dtype=np.float32), classes, shard.weights
    )
    return shard.columns, *compute_bayes_sums(shard.matrix, shard.weights, labels)


def _fit_bayes_weights(
    fold: Fold, scalers: list[Scaler], shards: Shards, all_shards: dict[int, None]
) -> list[Array | None]:
    """Return each block's naive Bayes weights, or None for a block without that term."""
    classes, block_ends = fold.task.classes, np.cumsum([scaler.width for scaler in scalers])
    counts = np.zeros(block_ends[-1] + 1)
    sums = np.zeros((len(counts), len(classes)), np.float32)
    for columns, shard_counts, shard_sums in shards.map_shards(
        _compute_shard_bayes_sums, classes, all_shards
    ):
        counts[columns] += shard_counts
        sums[columns] += shard_sums
    return [
        compute_complement_bayes(block_counts, block_sums, fold.labels.total_weight, scaler.scaling)
        if has_bayes_term(scaler.names is not None, scaler.scaling)
        else None
        for scaler, block_counts, block_sums in zip(
            scalers, np.split(counts, block_ends), np.split(sums, block_ends), strict=False
        )
    ]


def _scale_shards(
    learner: Learner, fold: Fold, sharded_blocks: ShardedBlocks, blocks: Mapping[str, Any]
) -> tuple[list[Scaler], Shards, dict[int, None]]:
    """Return the fitted scalers, the scaled shards, and the indices of those shards."""
    rows_by_shard, shard_args = {}, {}
    for shard, indices in sharded_blocks.group_by_shard(fold.rows).items():
        rows = fold.rows[indices] - sharded_blocks.starts[shard]
        rows_by_shard[shard] = ShardRows(rows, fold.labels.take(indices))
        shard_args[shard] = (rows, fold.targets[indices], fold.weights[indices])
    scalers = [
        fit_on_shards(
            scaling, RemoteShards(blocks[scaling.source], rows_by_shard), fold.track_statistics
        )
        for scaling in learner.inputs
    ]
    shards = sharded_blocks.shards.derive_shards(_scale_shard, (scalers, fold.task), shard_args)
    return scalers, shards, dict.fromkeys(shard_args)


def fit_sharded(
    learner: Learner, fold: Fold, sharded_blocks: ShardedBlocks, blocks: Mapping[str, Any]
) -> Predictor:
    """Return a linear predictor fitted on shards. `blocks` maps names to ShardedBlock proxies."""
    scalers, shards, all_shards = _scale_shards(learner, fold, sharded_blocks, blocks)
    block_ends = np.cumsum([scaler.width for scaler in scalers])
    solution = _fit_weights(learner, fold, shards, all_shards, block_ends[-1] + 1)
    *weights, bias = np.split(solution, block_ends)
    predictor = LinearPredictor(scalers, weights, bias[0].astype(float))
    if not (learner.blend and can_blend(fold.task)):
        return predictor
    return UnblendedPredictor(predictor, _fit_bayes_weights(fold, scalers, shards, all_shards))


def compute_sharded_scores(
    predictor: Predictor, sharded_blocks: ShardedBlocks, rows: Array
) -> Array:
    """Return the predictor's scores for `rows`, computed shard by shard."""
    shard_scores, order = sharded_blocks.map_rows(_score_shard, predictor, rows)
    return np.concatenate(shard_scores)[order]


def _score_shard(predictor: Predictor, shard: Mapping[str, Block], rows: Array) -> Array:
    return predictor.scores(Inputs(shard, Corpus.from_columns({}), rows))
