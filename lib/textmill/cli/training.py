"""The command that trains a model."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from textmill.cli.options import (
    Files,
    Precision,
    TrainingOptions,
    parse_class_targets,
)
from textmill.cli.terminal import print_notes, print_tables


def run_train(
    options: TrainingOptions,
    out: Annotated[
        Path, Option(metavar="DIR", help="The directory for the model, scores and report.")
    ],
    files: Files = None,
    precision: Precision = None,
    recall: Annotated[
        list[str] | None, Option(metavar="CLASS=0.9", help="Target recall of a class.")
    ] = None,
    out_of_scope: Annotated[
        str | None, Option(metavar="LABEL", help="Rows with this label belong to no class.")
    ] = None,
) -> None:
    """Train a model, and score it on held-out rows.

    \b
    Examples:
      textmill train tickets.csv --out model
      textmill train tickets.xlsx --text subject --text body --label queue --out model
      textmill train --dataset vader-tweets --recipe fast -S learner.c=0.5 --out model
    """
    from textmill.inference.persistence import MODEL_FILE
    from textmill.reporting.assessment import build_weakest_class_table
    from textmill.reporting.report import Report
    from textmill.reporting.run_directory import REPORT_FILE, list_run_files, write_run
    from textmill.reporting.summaries import (
        build_measure_table,
        build_precision_tables,
        format_training_notes,
    )
    from textmill.reporting.tables import replace_control_characters
    from textmill.runtime.costs import measure_costs
    from textmill.runtime.process import block_interrupts
    from textmill.training.graph import DIVIDE, EVALUATE, TRAINING

    test_names = options.load_config(files).dataset.tests or ["test"]
    options.check_result_paths(list_run_files(out, test_names), files)
    overrides = {
        "learner.precision": parse_class_targets(precision or [], "--precision"),
        "learner.recall": parse_class_targets(recall or [], "--recall"),
        "labels.out_of_scope": out_of_scope,
    }
    assignments = (f"{key}={json.dumps(value)}" for key, value in overrides.items() if value)
    options.set = [*(options.set or ()), *assignments]
    costs: dict[str, Any] = {}
    with measure_costs(costs, "read"):
        run = options.start_run(files)
    with measure_costs(costs, "extract and train"):
        training_result = run.get_output(TRAINING)
    dataset, results = run.get_output(DIVIDE), run.get_output(EVALUATE)
    report = Report.from_training(dataset, training_result, results)
    with block_interrupts():
        print_notes(*write_run(out, report, costs))
    tables = [build_measure_table(results, 2), *build_precision_tables(results)]
    if results:
        set_name = report.main_set_name
        tables.append(build_weakest_class_table(results[set_name], set_name))
    print_tables(tables)
    summary_lines = [*report.summarise_scores(), *format_training_notes(dataset, training_result)]
    print(
        *map(replace_control_characters, summary_lines),
        f"Next: {replace_control_characters(report.list_recommendations()[0])}",
        f"Model: {out / MODEL_FILE}   Report: {out / REPORT_FILE}",
        sep="\n",
    )
