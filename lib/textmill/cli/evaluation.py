"""The command that scores a saved model on labelled files."""

from pathlib import Path
from typing import Annotated

from typer import Option

from textmill.cli.options import Files, ModelPath, TrainingOptions
from textmill.cli.terminal import print_tables


def run_evaluate(
    options: TrainingOptions,
    model: ModelPath,
    files: Files = None,
    out: Annotated[
        Path | None,
        Option(help="A .json of the scores, a directory, or one .csv, .md, .tex or .html."),
    ] = None,
) -> None:
    """Score a model on labelled files. Rows that it was trained on are left out.

    \b
    Examples:
      textmill evaluate model march.csv
      textmill evaluate model --dataset hcr -S measure=credit
    """
    from textmill.components.registry import configure_step
    from textmill.core.settings import write_json
    from textmill.corpus.reading import read_test_sets
    from textmill.measures.base import Measure
    from textmill.reporting.directories import list_result_files
    from textmill.reporting.metrics import collect_metrics
    from textmill.reporting.summaries import build_evaluation_tables
    from textmill.training.evaluation import evaluate_model

    is_json = out is not None and out.suffix == ".json"
    options.test = [*(files or ()), *(options.test or ())]
    options.check_result_paths(
        [out] if is_json else list_result_files(out, "evaluation"), None, model
    )
    loaded_model, config = options.load_model(model), options.load_config(None)
    measure = (
        Measure(configure_step("measure", config.measure, "measure")) if config.measure else None
    )
    test_sets = read_test_sets(config.dataset, loaded_model.schema, loaded_model.task)
    results = {
        name: evaluate_model(loaded_model, corpus, measure, notes)
        for name, (corpus, notes) in test_sets.items()
    }
    print_tables(build_evaluation_tables(results), "evaluation", None if is_json else out)
    if out and is_json:
        write_json(out, collect_metrics(results))
