"""Linear scikit-learn estimators as an engine. Only their weights are kept."""

from typing import Any

from textmill.components.registry import register
from textmill.core.arrays import to_dense
from textmill.core.errors import TextmillError, make_missing_extra_error, make_unknown_name_error
from textmill.core.lazy import Array, np
from textmill.learners.linear.design import Design, Weights, fit_one_vs_rest
from textmill.learners.protocol import Fold


@register("learner", "sklearn")
def fit_sklearn_estimator(
    design: Design,
    fold: Fold,
    *,
    estimator: str = "RidgeClassifier",
    options: dict[str, Any] | None = None,
) -> Weights:
    """An estimator from sklearn.linear_model or sklearn.svm, by name, fitted one-vs-rest."""
    try:
        from sklearn import linear_model, svm
    except ImportError:
        raise make_missing_extra_error("learner.type=sklearn", "sklearn") from None
    estimator_types = {
        name: getattr(linear_model, name) for name in linear_model.__all__ if name[0].isupper()
    }
    estimator_types |= {"LinearSVC": svm.LinearSVC, "LinearSVR": svm.LinearSVR}
    if estimator not in estimator_types:
        raise make_unknown_name_error("estimator", estimator, estimator_types, "learner.estimator")
    matrix = design.matrix().astype(float)
    fit_params = {"sample_weight": fold.weights} if np.ptp(fold.weights) else {}

    def fit_class(targets: Array, class_index: int) -> Array:
        try:
            model = estimator_types[estimator]()
            seed_params = {"random_state": 0} if "random_state" in model.get_params() else {}
            model.set_params(**seed_params | (options or {})).fit(matrix, targets * 1, **fit_params)
        except (TypeError, ValueError) as error:
            raise TextmillError(f"learner: {estimator} failed: {error}") from None
        return np.append(to_dense(model.coef_), model.intercept_)

    return fit_one_vs_rest(design, fold, fit_class)
