"""The Typer app. Commands import their dependencies lazily, to keep start-up fast."""

from collections.abc import Callable
from typing import Annotated

import typer

from textmill.cli import (
    audit,
    comparison,
    data,
    deployment,
    evaluation,
    labelling,
    maintenance,
    prediction,
    studies,
    training,
)
from textmill.cli.options import expand_option_groups

HELP = """Text classification: from a labelled file to a scored model, and on to predictions.

\b
Examples:
  textmill train tickets.csv --out model
  textmill predict model new.csv --keep-columns --out answered.xlsx
  textmill explain model "The parcel never came"
"""

app = typer.Typer(
    help=HELP,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"textmill {version('textmill')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": expand_option_groups(training.run_train),
    "predict": expand_option_groups(prediction.run_predict),
    "evaluate": expand_option_groups(evaluation.run_evaluate),
    "explain": expand_option_groups(prediction.run_explain),
    "quantify": expand_option_groups(prediction.run_quantify),
    "ablate": expand_option_groups(studies.run_ablate),
    "select": expand_option_groups(studies.run_select),
    "compare": expand_option_groups(comparison.run_compare),
    "audit": expand_option_groups(audit.run_audit),
    "suggest": expand_option_groups(labelling.run_suggest),
    "label": expand_option_groups(labelling.run_label),
    "lexicon": expand_option_groups(studies.run_lexicon),
    "export": expand_option_groups(studies.run_export),
    "init": expand_option_groups(maintenance.run_init),
    "config": expand_option_groups(maintenance.print_config),
    "serve": deployment.run_serve,
    "package": deployment.run_package,
    "status": maintenance.run_status,
    "upgrade": maintenance.run_upgrade,
    "components": maintenance.list_components,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(data.data_app, name="data")
app.add_typer(maintenance.cache_app, name="cache")
