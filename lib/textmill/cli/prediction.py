"""Commands that apply a saved model to new texts."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmill.cli.options import (
    InputOptions,
    ModelPath,
    Precision,
    ResultsPath,
    parse_class_targets,
)
from textmill.cli.terminal import print_notes, print_tables
from textmill.core.errors import TextmillError
from textmill.inference.prediction_tables import spool_checked_batches

if TYPE_CHECKING:
    from textmill.inference.explanation import Explanation

InputPath = Annotated[Path, Argument(metavar="FILE", help="Texts; - for standard input.")]
SubmissionFlag = Annotated[bool, Option("--semeval", help="Write SemEval's submission format.")]


def _write_lines(path: Path | None, lines: Iterable[str]) -> None:
    from textmill.core.files import replace_atomically
    from textmill.io.spreadsheets import escape_controls

    if path is None:
        sys.stdout.writelines(map(escape_controls, lines) if sys.stdout.isatty() else lines)
        return
    with replace_atomically(path) as temp_path, temp_path.open("w", encoding="utf-8") as stream:
        stream.writelines(lines)


def run_predict(
    options: InputOptions,
    model: ModelPath,
    file: InputPath = Path("-"),
    out: Annotated[
        Path | None, Option(metavar="FILE", help=".csv, .tsv, .xlsx, .jsonl, .json or .parquet.")
    ] = None,
    keep_columns: Annotated[
        bool, Option("--keep-columns", help="Keep all the input's columns.")
    ] = False,
    precision: Precision = None,
    aspects: Annotated[
        str | None,
        Option(metavar="FILE|entities", help="Predict for each listed term, or each named entity."),
    ] = None,
    semeval: SubmissionFlag = False,
) -> None:
    """Predict each row of a file, as CSV on standard output or in the format of --out.

    \b
    Examples:
      textmill predict model new.csv --keep-columns --out answered.xlsx
      echo "I love it" | textmill predict model
    """
    from textmill.inference.aspects import build_mention_finder
    from textmill.inference.batch_prediction import predict_batches
    from textmill.inference.prediction_tables import format_submission_lines, iter_output_batches
    from textmill.inference.review import describe_thresholds
    from textmill.io.spreadsheets import check_output_suffix, write_rows
    from textmill.runtime.progress import track_progress

    check_output_suffix(None if semeval else out)
    options.check_output_paths([out], model, file, aspects)
    if aspects and keep_columns:
        raise TextmillError(
            "--aspects gives a row for each mention, so it cannot go with --keep-columns."
        )
    loaded_model = options.load_model(model)
    if precision:
        loaded_model.precision = parse_class_targets(precision, "--precision")
    print_notes(*describe_thresholds(loaded_model))

    mention_finder = build_mention_finder(aspects) if aspects else None
    batches: Iterable[Any] = options.open_input(file).iter_batches(loaded_model, print_notes)
    if out and out.suffix.lower() == ".xlsx" and not semeval:
        batches = spool_checked_batches(loaded_model, batches, keep_columns)
    predicted_batches = track_progress(
        predict_batches(loaded_model, batches, mention_finder), "Predicting" if out else ""
    )
    if semeval:
        _write_lines(out, format_submission_lines(loaded_model, predicted_batches))
    else:
        write_rows(out, iter_output_batches(loaded_model, predicted_batches, keep_columns))


def run_explain(
    options: InputOptions,
    model: ModelPath,
    texts: Annotated[list[str] | None, Argument(metavar="[TEXT]...")] = None,
    file: Annotated[Path | None, Option(help="Explain the rows of a file.")] = None,
    label: Annotated[str | None, Option(help="Explain this label, not the predicted one.")] = None,
    top: Annotated[int, Option(min=1, help="Features to list.")] = 12,
    as_json: Annotated[bool, Option("--json", help="Print every contribution as JSON.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write .json, or .html with the words highlighted."),
    ] = None,
) -> None:
    """Show the words and features behind a decision. Contributions add up to the score.

    \b
    Example:
      textmill explain model "The parcel never came" --out why.html
    """
    from dataclasses import asdict

    from textmill.corpus.frames import to_table
    from textmill.inference import explanation
    from textmill.reporting.glossary import describe_blocks
    from textmill.reporting.pages import render_explanation_page

    if out and out.suffix not in (".json", ".html"):
        raise TextmillError(f"--out {out}: the name must end in .json or .html.")
    options.check_output_paths([out], model, file)
    loaded_model = options.load_model(model)
    corpus = (
        loaded_model.schema.build_unlabelled_corpus(to_table(texts))
        if texts
        else options.open_input(file or Path("-")).read_corpus(loaded_model, print_notes)
    )
    explanations = [
        explanation.explain(loaded_model, corpus.take(slice(index, index + 1)), label)
        for index in range(len(corpus))
    ]
    if out and out.suffix == ".html":
        block_descriptions = describe_blocks(loaded_model.plan, loaded_model.learner)
        _write_lines(out, [render_explanation_page(explanations, top, block_descriptions)])
    elif out or as_json:
        _write_lines(out, [json.dumps(list(map(asdict, explanations)), indent=2), "\n"])
    else:
        for row_explanation in explanations:
            for label_explanation in (row_explanation, *row_explanation.others):
                _print_explanation(label_explanation, top)


def _print_explanation(explanation: Explanation, limit: int) -> None:
    """Print the `limit` features and words with the largest absolute contributions."""
    from textmill.reporting.pages import build_contribution_table

    table = build_contribution_table(explanation, limit)
    top_words = sorted(explanation.words, key=lambda word: -abs(word.contribution))[:limit]
    formatted_words = (
        f"{explanation.texts[word.column][word.start : word.end]} {word.contribution:+.2f}"
        for word in top_words
    )
    table.notes.append(f"Words: {', '.join(formatted_words) or 'none'}")
    print_tables([table])


def run_quantify(
    options: InputOptions,
    model: ModelPath,
    file: InputPath = Path("-"),
    by: Annotated[
        str | None,
        Option("--by", "--group", metavar="COL", help="Estimate for each value of this column."),
    ] = None,
    method: Annotated[
        str | None, Option(help="count, probabilistic, adjusted, probabilistic_adjusted or blend.")
    ] = None,
    out: ResultsPath = None,
    semeval: SubmissionFlag = False,
) -> None:
    """Estimate class prevalences, overall or for each topic or group, with intervals.

    \b
    Example:
      textmill quantify model reviews.csv --by product --out shares.csv
    """
    from textmill.inference import quantification
    from textmill.inference.prediction_tables import format_prevalence_submission_lines
    from textmill.reporting.directories import list_result_files

    options.check_output_paths([out] if semeval else list_result_files(out, "shares"), model, file)
    loaded_model = options.load_model(model)
    corpus = options.open_input(file, group=by).read_corpus(loaded_model, print_notes)
    if by:
        corpus = corpus.with_columns({"topic": corpus["group"]})
    prevalences = quantification.quantify(loaded_model, corpus, method)
    if semeval:
        _write_lines(out, format_prevalence_submission_lines(loaded_model, prevalences))
    else:
        print_tables([prevalences], "shares", out)
