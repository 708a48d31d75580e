"""Error and correlation measures for ordinal and regression tasks."""

from textmill.components.registry import register
from textmill.core.lazy import Array, np
from textmill.measures.base import EvalPrediction, Formula, build_mean_formula, divide_or_zero
from textmill.tasks.base import Task

_NUMERIC_SHAPES = ("ordinal", "regression")


def _compute_absolute_errors(eval_prediction: EvalPrediction) -> Array:
    return np.abs(
        eval_prediction.task.to_scale_values(eval_prediction.gold)
        - eval_prediction.task.to_scale_values(eval_prediction.decisions)
    )


@register("measure", "mae", shapes=_NUMERIC_SHAPES, lower=True, distance=True)
def build_mae() -> Formula:
    """The mean absolute error."""
    return build_mean_formula(_compute_absolute_errors)


@register("measure", "macro_mae", shapes=("ordinal",), lower=True, distance=True, prior="flatten")
def build_macro_mae() -> Formula:
    """The mean absolute error within each true class, averaged over the classes."""

    def tally(eval_prediction: EvalPrediction) -> Array:
        label_indicator = eval_prediction.task.to_indicator(eval_prediction.gold)
        return np.hstack(
            [label_indicator * _compute_absolute_errors(eval_prediction)[:, None], label_indicator]
        )

    def combine(sums: Array, task: Task) -> Array:
        error_sums, row_counts = np.split(sums, 2, axis=-1)
        return divide_or_zero(
            divide_or_zero(error_sums, row_counts).sum(axis=-1), (row_counts > 0).sum(axis=-1)
        )

    return Formula(tally, combine)


@register("measure", "rmse", shapes=_NUMERIC_SHAPES, lower=True, distance=True)
def build_rmse() -> Formula:
    """The root of the mean squared error."""
    mse = build_mean_formula(lambda eval_prediction: _compute_absolute_errors(eval_prediction) ** 2)
    return Formula(mse.tally, lambda sums, task: np.sqrt(mse.combine(sums, task).clip(0)))


@register("measure", "pearson", shapes=_NUMERIC_SHAPES, distance=True)
def build_pearson() -> Formula:
    """Pearson's correlation of the predicted and the gold values."""

    def tally(eval_prediction: EvalPrediction) -> Array:
        x = eval_prediction.task.to_scale_values(eval_prediction.gold)
        y = eval_prediction.task.to_scale_values(eval_prediction.decisions)
        x, y = x - x.mean(), y - x.mean()  # a shared shift keeps the sums of squares small
        return np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])

    def combine(sums: Array, task: Task) -> Array:
        count, x, y, xx, yy, xy = np.moveaxis(sums, -1, 0)
        variance_product = (count * xx - x * x) * (count * yy - y * y)
        return divide_or_zero(count * xy - x * y, np.sqrt(variance_product.clip(0))) * (
            variance_product > 1e-10 * count * xx * count * yy
        )

    return Formula(tally, combine)


@register("measure", "r2", shapes=_NUMERIC_SHAPES, distance=True)
def build_r2() -> Formula:
    """The coefficient of determination: the fraction of the true values' variance explained."""

    def tally(eval_prediction: EvalPrediction) -> Array:
        gold = eval_prediction.task.to_scale_values(eval_prediction.gold)
        centred = gold - gold.mean()
        return np.column_stack(
            [
                np.ones(len(gold)),
                centred,
                centred**2,
                _compute_absolute_errors(eval_prediction) ** 2,
            ]
        )

    def combine(sums: Array, task: Task) -> Array:
        count, total, squares, squared_errors = np.moveaxis(sums, -1, 0)
        variation = squares - divide_or_zero(total**2, count)
        # Constant true values score 1 if they are predicted exactly and else 0, as in scikit-learn.
        is_constant = variation <= 1e-10 * squares
        return np.where(
            is_constant, squared_errors == 0, 1 - divide_or_zero(squared_errors, variation)
        )

    return Formula(tally, combine)
