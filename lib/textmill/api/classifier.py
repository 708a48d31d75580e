"""`Classifier`: a recipe as a scikit-learn estimator.

Training, configuration and reporting code is imported inside the methods that need it, so that a
program that only loads a model and predicts does not import it.
"""

import inspect
import sys
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from textmill.api.inputs import build_labelled_corpus, parse_aligned_column, to_builtins, to_frames
from textmill.api.routing import MetadataRoutingMixin
from textmill.calibration.thresholds import Precision
from textmill.components.plugins import load_plugins
from textmill.core.arrays import to_object_array
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import Array, np, pl
from textmill.core.settings import convert_settings, expand_dotted_keys
from textmill.corpus.corpus import Corpus
from textmill.corpus.frames import to_table
from textmill.inference.drift import compute_drift_tables
from textmill.inference.explanation import explain
from textmill.inference.inspection import get_key_names
from textmill.inference.persistence import MODEL_FILE, Model, load_model
from textmill.inference.prediction_tables import build_prediction_columns
from textmill.inference.quantification import quantify
from textmill.measures.base import EvalPrediction, Measure, select_reported_measures
from textmill.runtime.pool import WorkerPool
from textmill.tasks.base import make_label_key

if TYPE_CHECKING:
    from textmill.api.display import Page

_EPSILON = 1e-15
_CONTEXT_ROLES = ("topic", "term", "start", "end")


class Classifier(MetadataRoutingMixin):
    """A text classifier or regressor with scikit-learn's estimator interface.

    `recipe` is a recipe's name, path or contents. `settings` overrides it with the keys of `-S`,
    as in {"learner.c": 0.5}; `set_params` also accepts `learner__c`.

    If `X` is a data frame, `text` and `features` name its columns, and `columns` assigns other
    roles, as in {"topic": "product"}.

    `classes` is a list of class names, a mapping of names to descriptions, or a file of either.
    If it is set, some or all of the labels may be None.
    """

    # Users' pickles hold `model_`, `_form`, `_values` and `_order`, so these names must not change.
    model_: Model

    def __init__(
        self,
        recipe: str | Mapping[str, Any] = "default",
        *,
        settings: Mapping[str, Any] | None = None,
        text: str | Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        columns: Mapping[str, Any] | None = None,
        classes: str | Path | Sequence[Any] | Mapping[Any, str] | None = None,
    ) -> None:
        self.recipe, self.settings, self.classes = recipe, settings, classes
        self.text, self.features, self.columns = text, features, columns

    def fit(self, X: Any, y: Any = None, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on every row of `X` and `y`, and return `self`.

        Rows with the same value of `groups` stay in the same cross-validation fold.
        """
        from textmill.api.training_run import create_run
        from textmill.reporting.assessment import describe_unbeaten_baselines
        from textmill.training.graph import DIVIDE, TRAINING

        run, label_format, original_values = create_run(
            self.get_params(), X, y, groups, sample_weight
        )
        training_result, dataset = run.get_output(TRAINING), run.get_output(DIVIDE)
        model = training_result.model
        self.notes_ = [*dataset.notes, *describe_unbeaten_baselines(model)]
        label_pairs = []
        if not model.task.continuous:
            label_pairs = [
                [text, value]
                for text, value in original_values.items()
                if text.strip() and isinstance(value, str | int | float)
            ]
        model.metadata["labels"] = {"form": label_format, "values": label_pairs}
        self._set_model(model)
        self._training = dataset, training_result
        self._record_feature_names(X)
        return self

    def _record_feature_names(self, X: Any) -> None:
        """Set `feature_names_in_` and `n_features_in_` if `X` is a frame with string names."""
        vars(self).pop("feature_names_in_", None)
        vars(self).pop("n_features_in_", None)
        if hasattr(X, "collect_schema"):  # `columns` warns on a Polars LazyFrame
            names = list(X.collect_schema())
        else:
            names = list(getattr(X, "columns", ()))
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_, self.n_features_in_ = to_object_array(names), len(names)

    def _set_model(self, model: Model) -> None:
        """Set the fitted attributes, so that predictions have the type and format of `y` in `fit`.

        `_values` holds the original value of each of the model's classes. `_order` holds the
        model's class index for each of `classes_`, or -1.
        """
        self.model_ = model
        self.cv_scores_ = model.metadata.get("cv_scores", {})
        baselines = model.metadata.get("cv_baselines", {})
        self.cv_baselines_ = {name: baseline["score"] for name, baseline in baselines.items()}

        labels = model.metadata.get("labels", {"form": "values", "values": []})
        non_string_values = {
            make_label_key(text): value
            for text, value in labels["values"]
            if not isinstance(value, str)
        }
        values = [non_string_values.get(make_label_key(name), name) for name in model.task.classes]
        is_string = [isinstance(value, str) for value in values]
        has_mixed_types = any(is_string) and len(set(map(type, values))) > 1
        self._form = labels["form"]
        self._values = to_object_array(values) if any(is_string) else np.array(values)
        if self._form == "flags":  # a column that was never 1 has no class, and is predicted as 0
            self.classes_ = to_object_array([text for text, _ in labels["values"]])
            self._order = np.array(
                [values.index(name) if name in values else -1 for name in self.classes_]
            )
        else:
            self._order = np.arange(len(values)) if has_mixed_types else self._values.argsort()
            self.classes_ = self._values[self._order]

    def _reorder_columns(self, matrix: Array) -> Array:
        """Return the per-class columns of `matrix` in the order of `classes_`."""
        return matrix[:, self._order] * (self._order >= 0)

    @property
    def _model(self) -> Model:
        """The fitted model, with the current `run` settings applied."""
        if not hasattr(self, "model_"):
            raise _make_not_fitted_error()
        if self.settings:
            run_settings = to_builtins(expand_dotted_keys(self.settings).get("run", {}))
            self.model_.worker_pool = convert_settings(run_settings, WorkerPool, "run")
        else:
            self.model_.worker_pool = WorkerPool()
        return self.model_

    def _to_corpus(self, X: Any) -> Corpus:
        return self._model.schema.build_unlabelled_corpus(to_table(X))

    def predict(self, X: Any) -> Array:
        """Return the predicted label or value of each row.

        A multi-label model returns lists of labels, or an indicator matrix if it was fitted on one.
        """
        predicted = self._model.predict(self._to_corpus(X)).predicted_labels
        if self._model.task.continuous:
            return predicted
        if predicted.ndim == 1:
            return self._values[predicted]
        if self._form == "flags":
            return self._reorder_columns(predicted).astype(int)
        return to_object_array([self._values[mask].tolist() for mask in predicted])

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities, with the columns in the order of `classes_`."""
        return self._reorder_columns(self._model.predict(self._to_corpus(X)).probabilities)

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class that is positive where `predict` gives that class; for two
        classes, that of the second. For regression, the scores before calibration.

        The score is -log(1 - p) for a predicted class and log(p) for another, so it increases with
        the probability p, whatever threshold the model applies.
        """
        model, corpus = self._model, self._to_corpus(X)
        if model.task.continuous:
            return self._reorder_columns(model.scores(corpus))
        predictions = model.predict(corpus)
        probabilities = self._reorder_columns(predictions.probabilities)
        probabilities = probabilities.clip(_EPSILON, 1 - _EPSILON)
        indicator = model.task.to_indicator(predictions.predicted_labels)
        is_predicted = self._reorder_columns(indicator) > 0
        scores = np.where(is_predicted, -np.log1p(-probabilities), np.log(probabilities))
        return scores[:, 1] if model.task.exclusive and scores.shape[1] == 2 else scores

    def review(self, X: Any, precision: Precision = None) -> pl.DataFrame:
        """Return the columns of `textmill predict`, including `needs_review` and `review_reason`.

        `precision` overrides the model's target precision: one value, or one for each class.
        """
        model, corpus = self._model, self._to_corpus(X)
        if precision:
            model = replace(model, precision=precision)
        predictions = model.predict(corpus, flag_unfamiliar=True)
        return pl.DataFrame(build_prediction_columns(model, corpus, predictions))

    def monitor(self, X: Any) -> dict[str, pl.DataFrame]:
        """Return the data drift tables of `textmill audit --model` for `X`, by title."""
        return to_frames(compute_drift_tables(self._model, self._to_corpus(X)))

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> dict[str, float]:
        """Return the score of every measure that suits the task, the model's main measure first."""
        eval_prediction = self._build_eval_prediction(X, y, sample_weight)
        measures = select_reported_measures(
            Measure(self._model.measure), eval_prediction.task, eval_prediction.topics is not None
        )
        return {measure.name: measure.score(eval_prediction) for measure in measures}

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy; for regression, the coefficient of determination R²."""
        measure = Measure.from_name("r2" if self._model.task.continuous else "accuracy")
        return measure.score(self._build_eval_prediction(X, y, sample_weight))

    def _build_eval_prediction(self, X: Any, y: Any, sample_weight: Any) -> EvalPrediction:
        from textmill.training.evaluation import build_eval_prediction, find_evaluable_rows

        model = self._model
        corpus = build_labelled_corpus(model, X, y, sample_weight)
        corpus = corpus.take(find_evaluable_rows(corpus, [])[0])
        return build_eval_prediction(model.postprocessor, corpus, model.predict(corpus))

    def report(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Page:
        """Return the HTML report of `textmill train` for `X` and `y`.

        Without `X`, report on the cross-validation of the preceding `fit`.
        """
        from textmill.api.display import Page
        from textmill.reporting.report import Report
        from textmill.training.evaluation import evaluate_model, evaluate_splits
        from textmill.training.runtime import Runtime

        model = self._model
        if X is not None:
            result = evaluate_model(model, build_labelled_corpus(model, X, y, sample_weight))
            report = Report(model, {"test": result}, result.corpus)
        elif hasattr(self, "_training"):
            dataset, training_result = self._training
            runtime = Runtime.from_worker_pool(WorkerPool())
            results = evaluate_splits(None, runtime, dataset, training_result)
            report = Report.from_training(dataset, training_result, results)
        else:
            raise TextmillError("A loaded model holds no texts. Pass X and y to report.")
        html = report.render_page()
        return Page(html, " ".join(report.summarise_scores() + report.list_recommendations()[:1]))

    def _repr_html_(self) -> str | None:
        from textmill.reporting.pages import render_model_card, wrap_in_iframe

        if not hasattr(self, "model_"):
            return None
        return wrap_in_iframe(render_model_card(self.model_), 640)

    def explain(self, text: Any, label: str | None = None) -> Any:
        """Return the `Explanation` of one text or row, or a list of them for a column or frame.

        `label` is the class whose score is explained. It defaults to the predicted class.
        """
        from textmill.api.display import NotebookExplanation

        is_row = isinstance(text, Mapping) and all(
            isinstance(cell, str | dict) or not isinstance(cell, Sized) for cell in text.values()
        )
        is_single = is_row or isinstance(text, str)
        model, corpus = self._model, self._to_corpus([text] if is_single else text)
        explanations = []
        for row in range(len(corpus)):
            explanation = explain(model, corpus.take(slice(row, row + 1)), label)
            explanations.append(NotebookExplanation.from_explanation(explanation, model))
        return explanations[0] if is_single else explanations

    def quantify(self, X: Any, by: Any = None, method: str | None = None) -> pl.DataFrame:
        """Return the estimated class prevalences in `X`, with confidence intervals.

        `by` has a value for each row, and gives one estimate per distinct value. `method` overrides
        the model's quantifier.
        """
        corpus = self._to_corpus(X)
        if by is not None:
            corpus = corpus.with_columns({"topic": parse_aligned_column(corpus, by, "by")})
        return pl.DataFrame(quantify(self._model, corpus, method).rows)

    def statistics(self, block: str, X: Any = None) -> dict[str, Any]:
        """Return the trackers' per-feature statistics for `block`, with the names under `feature`.

        A sparse block stores only hashes, so a feature's name is None unless it occurs in `X`.
        """
        model = self._model
        scalers = {scaler.scaling.name: scaler for scaler in model.scalers}
        if (scaler := scalers.get(block)) is None:
            raise make_unknown_name_error("block", block, scalers)
        names: Sequence[str | None]
        if scaler.raw_names is not None:
            names = scaler.raw_names
        elif X is None:
            names = [None] * len(scaler.columns)
        else:
            names_by_key = get_key_names(
                model.extractor, self._to_corpus(X), scaler.scaling.source, scaler.columns
            )
            names = [names_by_key.get(key) for key in scaler.columns.tolist()]
        statistics = {name: values for name, values in scaler.statistics.items() if name != "rows"}
        return {"feature": names} | statistics

    def save(self, path: str | Path) -> None:
        """Write the model to the file `path`, or into `path` if it is an existing directory."""
        self._model.save(Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """Set constructor arguments, or settings such as `learner__c`, and return `self`."""
        # Nested keys come last, so that they apply on top of a new value of `settings`.
        for name, value in sorted(params.items(), key=lambda item: "__" in item[0]):
            if "__" in name:
                self.settings = {**(self.settings or {}), name.replace("__", "."): value}
            elif name in self.get_params():
                setattr(self, name, value)
            else:
                raise make_unknown_name_error(
                    "parameter", name, [*self.get_params(), "learner__c and the like"]
                )
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_training", None)  # it contains the training texts
        if hasattr(self, "model_"):
            state["model_"] = self.model_.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "model_" in state:
            self.model_ = Model.from_state(state["model_"])

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        if hasattr(self, "model_"):
            is_regressor = self.model_.task.continuous
        else:
            recipe = self.recipe if isinstance(self.recipe, Mapping) else {}
            task = expand_dotted_keys(self.settings or {}).get("task") or recipe.get("task")
            task_type = task.get("type") if isinstance(task, Mapping) else task
            is_regressor = task_type == "regression"
        return Tags(
            estimator_type="regressor" if is_regressor else "classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=None if is_regressor else ClassifierTags(multi_label=True),
            regressor_tags=RegressorTags() if is_regressor else None,
            input_tags=InputTags(one_d_array=True, string=True),
        )

    def __repr__(self) -> str:
        arguments = ", ".join(
            f"{name}={value!r}" for name, value in self.get_params().items() if value is not None
        )
        return f"Classifier({arguments})"


def _make_not_fitted_error() -> Exception:
    """Return a `TextmillError` that is also scikit-learn's `NotFittedError`, if the program has
    imported that module and so may catch it."""
    sklearn_exceptions = sys.modules.get("sklearn.exceptions")
    base_type = sklearn_exceptions.NotFittedError if sklearn_exceptions else AttributeError
    error_type: type[Exception] = type("NotFittedError", (TextmillError, base_type), {})
    return error_type("This Classifier is not fitted yet. Call fit, or textmill.load.")


def load(path: str | Path, plugins: Sequence[str | Path] = ()) -> Classifier:
    """Return the fitted `Classifier` saved in the file or directory `path`.

    `plugins` define the custom components that the model uses, and are imported first.
    """
    load_plugins(plugins)
    model = load_model(Path(path))
    roles, metadata = model.schema.roles, model.metadata
    # Restore the parameters, so that a clone is fitted as this model was.
    recipe = metadata.get("settings") or metadata["recipe"]  # format 1 stored only the name
    settings = {
        "language": metadata["language"],
        "task": metadata.get("settings", {}).get("task") or model.task.shape,
    }
    context_columns = {role: name for role in _CONTEXT_ROLES if (name := getattr(roles, role))}
    expects_frame = len(roles.text) > 1 or roles.features or context_columns
    classifier = Classifier(
        recipe,
        settings=settings,
        text=roles.text if expects_frame else None,
        features=roles.features or None,
        columns=context_columns or None,
    )
    classifier._set_model(model)
    return classifier
