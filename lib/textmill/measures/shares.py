"""Quantification measures: errors of estimated class prevalences, averaged over topics."""

from collections.abc import Callable

from textmill.components.registry import register
from textmill.core.arrays import build_csr
from textmill.core.lazy import Array, np
from textmill.measures.base import EXCLUSIVE_SHAPES, EvalPrediction, Formula, build_mean_formula


def compute_topic_means(values: Array, topics: Array) -> Array:
    """Return the mean row of `values` for each topic. `topics` holds each row's topic index."""
    topic_indicator = build_csr(
        np.ones(len(topics)), topics, np.arange(len(topics) + 1), int(topics.max()) + 1
    )
    return (topic_indicator.T @ values) / np.bincount(topics)[:, None]


def _build_topic_formula(
    compute_error: Callable[[Array, Array], Array], smoothed: bool = False
) -> Formula:
    """Return the formula for the mean over topics of `compute_error(gold, estimate)`.

    Both arguments hold prevalences in scale order. `smoothed` adds half a row to each class.
    """

    def compute_topic_errors(eval_prediction: EvalPrediction) -> Array:
        topics, task = eval_prediction.topics, eval_prediction.task
        assert topics is not None
        gold = compute_topic_means(task.to_indicator(eval_prediction.gold), topics)
        estimate = eval_prediction.shares
        if estimate is None:
            estimate = compute_topic_means(task.to_indicator(eval_prediction.decisions), topics)
        estimate = np.pad(estimate, ((0, 0), (0, gold.shape[1] - estimate.shape[1])))
        order = task.to_scale_values(np.arange(gold.shape[1])).argsort()
        epsilon = smoothed / (2 * np.bincount(topics)[:, None])
        gold, estimate = (
            (p[:, order] + epsilon) / (1 + epsilon * len(order)) for p in (gold, estimate)
        )
        return compute_error(gold, estimate)

    return build_mean_formula(compute_topic_errors)


@register("measure", "kld", shapes=EXCLUSIVE_SHAPES, lower=True, topics=True)
def build_kld() -> Formula:
    """The Kullback-Leibler divergence of smoothed class prevalences."""
    return _build_topic_formula(lambda p, q: (p * np.log(p / q)).sum(axis=1), smoothed=True)


@register("measure", "ae", shapes=EXCLUSIVE_SHAPES, lower=True, topics=True)
def build_ae() -> Formula:
    """The mean absolute error of the class prevalences."""
    return _build_topic_formula(lambda p, q: np.abs(p - q).mean(axis=1))


@register("measure", "rae", shapes=EXCLUSIVE_SHAPES, lower=True, topics=True)
def build_rae() -> Formula:
    """The mean relative absolute error of smoothed class prevalences."""
    return _build_topic_formula(lambda p, q: (np.abs(p - q) / p).mean(axis=1), smoothed=True)


@register("measure", "emd", shapes=("ordinal",), lower=True, topics=True)
def build_emd() -> Formula:
    """The earth mover's distance: the summed differences of cumulative class prevalences."""
    return _build_topic_formula(lambda p, q: np.abs((p - q).cumsum(axis=1)).sum(axis=1))
