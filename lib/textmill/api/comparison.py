"""`textmill.compare`: paired significance tests of models or recipes, on in-memory data."""

from collections.abc import Mapping, Sequence
from typing import Any

from textmill.analysis.compared_classes import ClassChanges
from textmill.analysis.comparison import compare_on_test_set
from textmill.analysis.recipes import compare_runs
from textmill.analysis.verdicts import WORSE_CLASSES
from textmill.api.classifier import Classifier
from textmill.api.inputs import build_labelled_corpus
from textmill.api.studies import build_run, to_frame
from textmill.config.loading import SplitSettings
from textmill.core.errors import TextmillError
from textmill.core.lazy import pl
from textmill.measures.base import Measure
from textmill.tasks.base import make_label_key


def compare(
    models: Mapping[str, Classifier | str] | Sequence[str],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    renamed: Mapping[str, str] | None = None,
    retired: Sequence[str] = (),
) -> pl.DataFrame:
    """Return a row for each model, with a paired test against the first model on `X` and `y`.

    The last row's `verdict` is "worse" exactly when `compare --gate` fails, and its
    `worse classes` lists the classes with a significant regression. `renamed` maps old class names
    to new ones. Rows of a class that a later model does not have count as its errors, unless the
    class is in `retired`.

    Recipe names and unfitted models are trained here, and evaluated on a held-out fifth of `X`.
    """
    if len(models) < 2:
        raise TextmillError("Give two or more models to compare.")
    items = models.items() if isinstance(models, Mapping) else zip(models, models, strict=True)
    classifiers = {
        name: Classifier(model) if isinstance(model, str) else model for name, model in items
    }
    if not any(hasattr(classifier, "model_") for classifier in classifiers.values()):
        runs = (
            (name, build_run(_with_test_split(classifier), X, y, None, sample_weight))
            for name, classifier in classifiers.items()
        )
        return to_frame(compare_runs(runs)[0])

    renames = {make_label_key(str(old)): str(new) for old, new in (renamed or {}).items()}
    entries = {}
    for name, classifier in classifiers.items():
        model = classifier._model
        entries[name] = model, build_labelled_corpus(model, X, y, sample_weight, renames)
    baseline, corpus = next(iter(entries.values()))
    changes = ClassChanges(renames, retired={make_label_key(str(name)) for name in retired})
    table, *_ = compare_on_test_set(
        "these rows", corpus, entries, baseline.task, Measure(baseline.measure), changes
    )
    table.rows[-1].setdefault(WORSE_CLASSES, [])
    return to_frame(table)


def _with_test_split(classifier: Classifier) -> Classifier:
    """Return an unfitted copy of `classifier` that holds out the default test fraction."""
    return Classifier(**classifier.get_params()).set_params(split__test=SplitSettings().test)
