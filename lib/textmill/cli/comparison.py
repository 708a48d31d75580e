"""The command that compares models, prediction files or recipes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from textmill.cli.options import ResultsPath, TrainingOptions, split_commas
from textmill.cli.terminal import print_notes, print_tables
from textmill.core.errors import TextmillError


def run_compare(
    options: TrainingOptions,
    entries: Annotated[
        list[str] | None,
        Argument(metavar="ENTRY...", help="Models, exp:NAME, prediction files; or recipes."),
    ] = None,
    train: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Entries are recipes to train on this.")
    ] = None,
    seeds: Annotated[
        int | None, Option(min=1, help="Entries are recipes, trained with this many seeds.")
    ] = None,
    curve: Annotated[bool, Option("--curve", help="A learning curve for each recipe.")] = False,
    matrix: Annotated[
        list[str] | None, Option(metavar="SETS", help="Train on each data set and test on each.")
    ] = None,
    gate: Annotated[
        bool, Option("--gate", help="Exit with 1 if the last entry's verdict is 'worse'.")
    ] = False,
    tolerance: Annotated[
        float | None,
        Option(min=0, help="Fail --gate on any loss above this, whatever the paired test says."),
    ] = None,
    out: ResultsPath = None,
) -> None:
    """Compare models, experiments, prediction files or recipes, with paired tests.

    \b
    Examples:
      textmill compare old new --test march.csv --gate
      textmill compare fast default --train tickets.csv --seeds 5
      textmill compare default --train tickets.csv --curve
      textmill compare baldridge-2011 --matrix debate08,hcr,debate08+hcr,sts
    """
    from textmill.analysis import comparison
    from textmill.analysis import recipes as studies
    from textmill.analysis.verdicts import evaluate_gate
    from textmill.reporting.directories import list_result_files

    options.check_result_paths(
        list_result_files(out, "comparison"), train, *(entries or ()), *split_commas(matrix)
    )
    recipes, settings = entries or [options.recipe or "default"], options.build_settings(train)
    is_single_recipe = len(set(recipes)) < 2 and bool(train or seeds)
    if gate and (curve or matrix or is_single_recipe):
        raise TextmillError("--gate compares two entries, and cannot go with --curve or --matrix.")
    if matrix:
        del settings["dataset"]
        tables = studies.evaluate_cross_domain(recipes, split_commas(matrix), settings)
    elif curve:
        tables = studies.compute_learning_curves(recipes, settings)
    elif train or seeds:
        tables = studies.compare_recipes(recipes, settings, seeds or 1)
    else:
        tables = comparison.compare_entries(entries or [], options.load_config(None))
    print_tables(tables, "comparison", out)
    if gate:
        has_passed, message = evaluate_gate(tables, tolerance)
        print_notes(message)
        if not has_passed:
            raise Exit(1)
