"""Describes a model's scores in sentences, and recommends how to improve them."""

from collections import Counter
from collections.abc import Callable

from textmill.core.errors import format_list
from textmill.core.result_table import ResultTable, Row
from textmill.inference.persistence import Model
from textmill.reporting.glossary import is_lower_better
from textmill.scale.base import count_nonzero_rows
from textmill.training.evaluation import ALL_ROWS_TRAINED_ON, EvaluationResult

NOT_IN_TRAINING = "not in training"
HIGH_CONFIDENCE = 0.9  # an error with at least this confidence may be a label error
_RARE_CLASS_SIZE, _SMALL_DATASET_SIZE = 30, 2000  # labelled rows
_WIDE_INTERVAL = 0.1
_MIN_ERROR_COUNT = 3  # for a recommendation about labels or about a pair of classes
_GENERAL_ERROR_FRACTION = 0.15  # of the errors, which the general recommendation is ranked by
_MAX_RECOMMENDATIONS, _MAX_WEAKEST_CLASSES = 3, 5

type _Recommendation = tuple[float, str]  # the number of errors that it addresses, and its text


def describe_scores(result: EvaluationResult, texts_description: str) -> list[str]:
    """Return sentences that compare each headline score with its baseline, in the same unit.

    `texts_description` is the noun phrase that follows the number of rows.
    """
    details, task = result.details, result.eval_prediction.task
    headline = f"On {details['rows']:,} {texts_description}, "
    if details["weighted"]:
        headline += "counted by their weights, "
    if task.continuous:
        headline += f"the model is off by {result.scores['mae']:.3g} on average"
        headline += _compare_with_baseline(result, "mae", "{:.3g}".format)
    else:
        accuracy, baseline = result.scores["accuracy"], details["baseline"]["accuracy"]
        is_ambiguous = f"{accuracy:.0%}" == f"{baseline:.0%}" or 0.995 <= accuracy < 1
        format_percent = ("{:.1%}" if is_ambiguous else "{:.0%}").format
        headline += "the model is right" if task.exclusive else "the model has every label right"
        headline += f" {format_percent(accuracy)} of the time"
        headline += _compare_with_baseline(result, "accuracy", format_percent)

    name, score = next(iter(result.scores.items()))
    low, high = details["intervals"][name]
    weighting = " with those weights" if details["weighted"] else ""
    direction = "; lower is better" if is_lower_better(name) else ""
    main_sentence = (
        f"Its {name}{weighting} is {score:.3f} (95% interval {low:.3f} to {high:.3f}{direction})"
    )
    sentences = [headline, main_sentence + _compare_with_baseline(result, name, "{:.3f}".format)]
    if not task.continuous and high - low > _WIDE_INTERVAL:
        sentences.append("That interval is wide: more labelled texts would narrow it.")
    if ALL_ROWS_TRAINED_ON in result.notes:
        sentences.insert(0, ALL_ROWS_TRAINED_ON)
    return sentences


def _compare_with_baseline(
    result: EvaluationResult, name: str, format_score: Callable[[float], str]
) -> str:
    """Return the clause that ends a sentence about the measure `name`."""
    details = result.details
    baseline, strategy = details["baseline"][name], details["baseline_strategy"][name]
    if not _is_better(name, result.scores[name], baseline):
        return f", which does not beat the {format_score(baseline)} of {strategy}."
    if not all(_is_better(name, bound, baseline) for bound in details["intervals"][name]):
        return f", which is not clearly better than the {format_score(baseline)} of {strategy}."
    return f", against {format_score(baseline)} for {strategy}."


def describe_unbeaten_baselines(model: Model) -> list[str]:
    """Return a warning for the main measure, and for accuracy, if the score on the held-out
    training rows does not beat the baseline."""
    scores, baselines = model.metadata.get("cv_scores", {}), model.metadata.get("cv_baselines", {})
    return [
        f"On held-out training rows, {name} is {scores[name]:.3f}, which does not beat the "
        f"{baselines[name]['score']:.3f} of {baselines[name]['strategy']}."
        for name in dict.fromkeys([model.measure.name, "accuracy"])
        if name in baselines and not _is_better(name, scores[name], baselines[name]["score"])
    ]


def _is_better(measure_name: str, score: float, baseline: float) -> bool:
    return (baseline - score if is_lower_better(measure_name) else score - baseline) > 1e-9


def describe_unseen_labels(results: dict[str, EvaluationResult]) -> list[str]:
    """Return a warning for each set that has labels which the model was not trained on."""
    return [
        f"Training never saw the {'label' if len(unseen['labels']) == 1 else 'labels'} "
        f"{format_list(map(repr, unseen['labels']), 10)}, so {unseen['rows']:,} of the "
        f"{result.details['rows']:,} rows of {name} cannot be answered correctly. "
        "Add training rows, or correct the test labels."
        for name, result in results.items()
        if (unseen := result.details.get("unseen"))
    ]


def suggest_next_steps(
    model: Model, result: EvaluationResult, set_description: str, class_sizes: dict[str, int]
) -> list[str]:
    """Return up to three recommendations, ordered by the number of errors that they address.

    `class_sizes` are the classes' numbers of training rows. If it is empty, no class is rare.
    """
    eval_prediction, task = result.eval_prediction, result.eval_prediction.task
    is_error = ~task.is_correct(eval_prediction.gold, eval_prediction.decisions)
    error_count = int(is_error.sum())
    if not error_count:
        return ["Try it on newer texts with textmill evaluate: it made no mistake on these."]
    error_phrase = f"of the {error_count:,} mistakes on {set_description}"
    recommendations: list[_Recommendation] = []
    has_rare_classes = False
    if not task.continuous:
        confident_count = int((is_error & (result.predictions.confidence >= HIGH_CONFIDENCE)).sum())
        if confident_count >= _MIN_ERROR_COUNT:
            audit_text = (
                f"Check the labels with textmill audit: in {confident_count:,} {error_phrase}, "
                f"the model was {HIGH_CONFIDENCE:.0%} sure."
            )
            recommendations.append((confident_count, audit_text))
        if labelling := _suggest_labelling_rare_classes(result, class_sizes):
            recommendations.append(labelling)
            has_rare_classes = True
    is_multiclass = task.shape == "single" and len(task.classes) > 2
    if is_multiclass and (review := _suggest_reviewing_pair(result, error_count, error_phrase)):
        recommendations.append(review)
    general_text = _suggest_general_step(model, len(task.classes), has_rare_classes)
    recommendations.append((_GENERAL_ERROR_FRACTION * error_count, general_text))
    recommendations.sort(key=lambda recommendation: -recommendation[0])
    return [text for _, text in recommendations[:_MAX_RECOMMENDATIONS]]


def _suggest_labelling_rare_classes(
    result: EvaluationResult, class_sizes: dict[str, int]
) -> _Recommendation | None:
    false_negatives = {
        name: metrics["rows"] * (1 - metrics["recall"])
        for name, metrics in result.details["classes"].items()
    }
    rare_classes = [
        name
        for name, count in false_negatives.items()
        if count and class_sizes and class_sizes.get(name, 0) < _RARE_CLASS_SIZE
    ]
    if not rare_classes:
        return None
    rare_classes.sort(key=lambda name: -false_negatives[name])
    if len(rare_classes) <= 4:
        names = format_list(map(repr, rare_classes))
    else:
        names = f"the {len(rare_classes):,} weak classes"
    text = f"Label more texts of {names}, where there are fewer than {_RARE_CLASS_SIZE} a class."
    return sum(false_negatives[name] for name in rare_classes), text


def _suggest_reviewing_pair(
    result: EvaluationResult, error_count: int, error_phrase: str
) -> _Recommendation | None:
    """Return a recommendation about the two classes that are most often confused."""
    classes = result.eval_prediction.task.classes
    pair_counts = Counter[tuple[int, int]]()
    for gold, predicted, count in result.details["confusions"]:
        pair_counts[min(gold, predicted), max(gold, predicted)] += count if gold != predicted else 0
    (first, second), pair_count = pair_counts.most_common(1)[0]
    if pair_count < _MIN_ERROR_COUNT:
        return None
    text = (
        f"Read the texts where {classes[first]!r} and {classes[second]!r} are mixed up, "
        f"{pair_count:,} {error_phrase}. Draw a clearer line between them, or merge them."
    )
    # Some pair is always the most frequent, so only its excess over a uniform distribution counts.
    uniform_count = 2 * error_count / len(classes) / (len(classes) - 1)
    return pair_count - uniform_count, text


def _suggest_general_step(model: Model, class_count: int, has_rare_classes: bool) -> str:
    """With `has_rare_classes`, another recommendation already asks for more labels."""
    row_count = model.metadata["rows"]
    if row_count < max(_SMALL_DATASET_SIZE, 50 * class_count) and not has_rare_classes:
        return f"Label more texts: at {row_count:,}, a model is usually still improving."
    if (recipe := model.metadata["recipe"]) in ("fast", "default"):
        next_recipe = "default" if recipe == "fast" else "best"
        return f"Try --recipe {next_recipe}, which is slower and usually more accurate."
    return "See whether more labels still help: textmill compare --curve"


def build_class_rows(result: EvaluationResult) -> list[Row]:
    """Return a row of metrics for each class that occurs in the gold or the predicted labels.

    Rows are sorted by ascending F1, and classes without gold rows come last.
    """
    eval_prediction, task = result.eval_prediction, result.eval_prediction.task
    if task.continuous:
        return []
    predicted_counts = count_nonzero_rows(task.to_sparse_indicator(eval_prediction.decisions))
    unseen_labels = set(result.details.get("unseen", {}).get("labels", ()))
    top_confusions: dict[int, tuple[int, int]] = {}  # count and predicted class, by gold class
    for gold, predicted, count in result.details.get("confusions", ()):
        if gold != predicted and count > top_confusions.get(gold, (0,))[0]:
            top_confusions[gold] = count, predicted
    rows = []
    for class_index, (name, metrics) in enumerate(result.details["classes"].items()):
        if not metrics["rows"] and not predicted_counts[class_index]:
            continue
        row: Row = {"class": name}
        row |= {key: metrics[key] for key in ("f1", "low", "high", "precision", "recall")}
        row["texts"] = metrics["rows"]
        if class_index in top_confusions:
            count, predicted = top_confusions[class_index]
            row["most often taken for"] = f"{task.classes[predicted]} ({count:,})"
        if name in unseen_labels:
            row["note"] = NOT_IN_TRAINING
        rows.append(row)
    return sorted(rows, key=lambda row: (not row["texts"], row["f1"], -row["texts"]))


def build_weakest_class_table(result: EvaluationResult, set_name: str) -> ResultTable:
    """Return a table of the classes with the lowest F1, without those that have no errors."""
    rows = [row for row in build_class_rows(result) if row["f1"] != 1][:_MAX_WEAKEST_CLASSES]
    note = (
        "f1 is high only if a class's texts are found (recall) and its answers are right "
        "(precision)."
    )
    notes = [note, *describe_class_weighting(result)]
    return ResultTable(f"The weakest classes on {set_name}", rows, notes, details=["low"])


def describe_class_weighting(result: EvaluationResult) -> list[str]:
    """Return a note for a table of classes if its scores use row weights."""
    if not result.details["weighted"]:
        return []
    return ["f1, precision and recall use the row weights. Counts of texts do not."]
