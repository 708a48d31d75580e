"""Data drift: how new texts differ from those that a model was trained on, as tables."""

from collections.abc import Sequence

from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable, Row
from textmill.corpus.corpus import Corpus
from textmill.features.shard import Shard
from textmill.features.sharding import compute_shard_bounds
from textmill.inference.block_drift import BlockShift, compute_column_sums, is_tracked
from textmill.inference.drift_checks import (
    DRIFTED,
    FALSE_ALARM_RATE,
    check_columns,
    check_predictions,
    compute_verdicts,
    create_row,
)
from textmill.inference.drift_reference import UNKNOWN_WORDS, DriftReference, load_reference
from textmill.inference.persistence import Model, is_in_training_set


def has_drifted(tables: Sequence[ResultTable]) -> bool:
    """Return whether the result of `compute_drift_tables` reports drift."""
    return any(row["verdict"] == DRIFTED for row in tables[0].rows)


def compute_drift_tables(model: Model, corpus: Corpus, top: int = 20) -> list[ResultTable]:
    """Return the table of the drift test, then tables of the `top` largest changes."""
    if not len(corpus):
        raise TextmillError("There are no texts to check for drift.")
    reference = load_reference(model)
    predictions = model.predict(corpus, flag_unfamiliar=True)
    shifts, known_fractions = measure_inputs(model, corpus)
    checks = [
        *check_predictions(model, reference, predictions, known_fractions, top),
        *check_columns(model, reference, corpus),
    ]
    sparse_shifts = [shift for shift in shifts if shift.scaler.raw_names is None]
    if sparse_shifts and UNKNOWN_WORDS not in reference.proportions:
        p_value = min(shift.p_value for shift in sparse_shifts) * len(sparse_shifts)
        checks.append([create_row("n-gram frequencies", None, None, p_value)])
    if not checks:
        raise TextmillError(
            "This model holds no statistics of its training data to test for drift. Train it again."
        )
    rows = compute_verdicts(checks)

    feature_rows = [
        row for shift in shifts for row in shift.format_feature_rows(model, corpus, top)
    ]
    feature_rows.sort(key=lambda row: -abs(row["z"]))
    notes, summary = _format_notes(model, reference, corpus), _format_summary(rows, len(corpus))
    tables = [
        ResultTable("Answers", rows, notes, summary=summary),
        ResultTable("Drift by block", [shift.format_block_row() for shift in shifts]),
        ResultTable("Most shifted features", feature_rows[:top]),
    ]
    return [table for table in tables if table.rows]


def measure_inputs(model: Model, corpus: Corpus) -> tuple[list[BlockShift], Array]:
    """Return the shift of each tracked block, and each text's fraction of known n-grams."""
    sums = {scaler: np.zeros(len(scaler.columns)) for scaler in filter(is_tracked, model.scalers)}
    known_fractions = np.ones(len(corpus))
    for rows in compute_shard_bounds(corpus):
        shard = Shard(model.extractor, corpus.take(rows))
        for scaler in sums:
            sums[scaler] += compute_column_sums(scaler, shard)
        if model.novelty_detector and (statistics := model.novelty_detector[0]).sparse:
            block = shard.get_block(statistics.sparse)
            known_fractions[rows], _ = statistics.compute_word_features(block)
    shifts = [BlockShift.from_sums(model, scaler, sums[scaler], len(corpus)) for scaler in sums]
    return shifts, known_fractions


def _format_notes(model: Model, reference: DriftReference, corpus: Corpus) -> list[str]:
    trained_count = is_in_training_set(corpus, [model]).sum()
    notes = [
        f"{len(corpus):,} texts, of which {trained_count:,} were trained on.",
        f"These rows are one test, with a nominal false alarm rate of {FALSE_ALARM_RATE:.0%}; each "
        "p is corrected for their number. A class's share is its mean probability.",
    ]
    if reference.is_derived:
        notes.append(
            "This model is of an earlier format, which has no rate of unfamiliar texts or only an "
            "upper bound. Train it again for a more sensitive test."
        )
    return notes


def _format_summary(rows: list[Row], text_count: int) -> str:
    changes = [
        row["what"]
        if row["now"] is None
        else f"{row['what']} ({row['in training']:.3f} to {row['now']:.3f})"
        for row in rows
        if row["verdict"] == DRIFTED
    ]
    if changes:
        return f"These {text_count:,} texts have drifted in: {format_list(changes, 3)}."
    return f"These {text_count:,} texts differ from the training data no more than chance explains."
