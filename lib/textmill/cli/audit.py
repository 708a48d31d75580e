"""The command that checks labelled data, or new texts for drift."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from textmill.cli.options import Files, ResultsPath, TrainingOptions
from textmill.cli.terminal import print_notes, print_tables
from textmill.core.errors import TextmillError

_TERMINAL_ROW_COUNT, _FILE_ROW_COUNT = 10, 200


def run_audit(
    options: TrainingOptions,
    files: Files = None,
    model: Annotated[
        Path | None, Option(metavar="DIR", help="Check the texts for drift from this model.")
    ] = None,
    top: Annotated[
        int | None, Option(min=1, help="Rows in each list; by default 10, and 200 in --out.")
    ] = None,
    rows: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write every row with its findings, to correct for --fixes."),
    ] = None,
    gate: Annotated[
        bool, Option("--gate", help="With --model: exit with 1 if the predictions have drifted.")
    ] = False,
    out: ResultsPath = None,
) -> None:
    """Find duplicates, conflicts, overlap and label issues, or drift from a model.

    \b
    Examples:
      textmill audit tickets.csv --top 50 --out audit.html
      textmill audit tickets.csv --rows rows.xlsx
      textmill audit march.csv --model model --gate --out drift.json
    """
    from textmill.analysis import audit as auditing
    from textmill.corpus.corpus import Corpus
    from textmill.inference.drift import compute_drift_tables, has_drifted
    from textmill.io.spreadsheets import check_output_suffix, write_rows
    from textmill.reporting.directories import list_result_files, write_result_tables
    from textmill.reporting.path_validation import check_output_paths

    if (gate and not model) or (rows and model):
        raise TextmillError("--gate goes with --model, and --rows goes without it.")
    check_output_suffix(rows)
    options.check_result_paths(
        [rows, *list_result_files(out, "drift" if model else "audit")], files, model
    )
    if model is None:
        result = auditing.audit_dataset(options.create_study_context(files))
        print_tables(result.get_tables(top or _TERMINAL_ROW_COUNT))
        if out:
            paths = write_result_tables(out, "audit", result.get_tables(top or _FILE_ROW_COUNT))
            print_notes(f"Wrote {', '.join(map(str, paths))}")
        if rows:
            sheet = result.build_sheet()
            check_output_paths([rows], [])  # the sheet may have been saved during the audit
            write_rows(rows, [sheet])
            print_notes(
                f"Wrote {rows}. Put a label or 'drop' under correction; train with --fixes {rows}"
            )
        return
    loaded_model = options.load_model(model)
    corpus = Corpus.from_batches(
        [
            options.open_input(file).read_corpus(loaded_model, print_notes)
            for file in files or [Path("-")]
        ]
    )
    tables = compute_drift_tables(loaded_model, corpus, top or _TERMINAL_ROW_COUNT)
    print_tables(tables, "drift", out)
    if gate and has_drifted(tables):
        print_notes(f"These texts have drifted from those that {model} was trained on.")
        raise Exit(1)
