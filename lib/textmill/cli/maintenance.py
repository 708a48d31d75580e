"""Commands about projects, settings, components, data and the cache."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from textmill.cli.options import Files, InputOptions, TrainingOptions
from textmill.cli.terminal import print_notes
from textmill.core.errors import TextmillError, make_unknown_name_error

cache_app = typer.Typer(
    help="The store of documents and blocks: size, prune.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def run_init(
    options: TrainingOptions,
    directory: Annotated[Path, Argument(metavar="DIR")],
    data: Annotated[list[Path], Option(metavar="FILE", help="Labelled data, which is copied in.")],
) -> None:
    """Create a DVC project for your data.

    \b
    Example:
      textmill init project --data tickets.csv && cd project && dvc repro
    """
    from textmill.project import scaffold

    if options.set or options.dataset or options.plugin:
        raise TextmillError(
            "init takes no -S, --dataset or --plugin. Edit params.yaml and components/ afterwards."
        )
    dataset = options.build_dataset_settings(data)
    print_notes(*scaffold.create_project(directory, dataset, options.recipe or "default"))
    print(f"Made {directory}. Next: cd {directory} && dvc repro")


def run_status() -> None:
    """Print which stages `dvc repro` would run, and why. Exit with 1 if there are any."""
    import subprocess
    import sys

    from textmill.project.fingerprints import check_project

    check_project()
    # Import stages/ first, as DVC does: in a clone it selects lib/ over the installed package.
    program = "import stages; from textmill.project.status import print_status; print_status()"
    raise typer.Exit(subprocess.run([sys.executable, "-c", program], check=False).returncode)


def run_upgrade() -> None:
    """Update this project's dvc.yaml. Your settings and custom stages are preserved."""
    from textmill.project import scaffold

    scaffold.upgrade_project()
    print("Updated dvc.yaml, params.yaml and .gitignore. Next: dvc repro, and commit.")


def print_config(options: TrainingOptions, files: Files = None) -> None:
    """Print the resolved settings: params.yaml, if it exists, overridden by any options.

    \b
    Example:
      textmill config --recipe best -S learner.c=0.5
    """
    from textmill.config.loading import load_config
    from textmill.config.specs import resolve_specs
    from textmill.core.settings import merge_settings, read_yaml, to_yaml

    settings, params_path = options.build_settings(files), Path("params.yaml")
    if params_path.is_file():
        if not (files or settings["dataset"].get("extends")):
            del settings["dataset"]
        settings = merge_settings(read_yaml(params_path), settings)
    config = load_config(settings)
    resolve_specs(config)  # validates the settings
    overrides = {"language": "auto"} if config.raw_settings is not None else {}
    print(to_yaml(config.to_tree() | overrides), end="")


def list_components(
    kind: Annotated[
        str | None, Argument(help="Such as feature, mutation, scaler, learner or recipe.")
    ] = None,
    plugin: Annotated[list[Path] | None, Option(metavar="FILE")] = None,
) -> None:
    """List recipes and components, with their options and needs.

    \b
    Example:
      textmill components feature
    """
    import textwrap

    from textmill.components import registry
    from textmill.core.files import find_yaml_files
    from textmill.core.settings import read_yaml

    InputOptions(plugin=plugin)  # loads the plugins
    kinds = ["recipe", *registry.MODULES_BY_KIND]
    if kind and (kind := kind.replace("ies", "y").removesuffix("s")) not in kinds:
        raise make_unknown_name_error("kind", kind, kinds)
    for listed_kind in [kind] if kind else kinds:
        if listed_kind == "recipe":
            descriptions = {
                name: [read_yaml(path).get("about", "")]
                for name, path in find_yaml_files("recipes").items()
            }
        else:
            descriptions = {
                name: component.format_description()
                for name, component in registry.load_components(listed_kind).items()
            }
        print(f"{listed_kind}:")
        for name, lines in descriptions.items():
            print(f"  {name}")
            for line in filter(None, lines):
                print(textwrap.fill(line, 100, initial_indent=" " * 6, subsequent_indent=" " * 6))


@cache_app.command("size")
def print_cache_size() -> None:
    """Print the store's location and size."""
    from textmill.runtime.store import Store, get_size_limit

    store = Store.open_default()
    entries = store.list_entries()
    gigabytes = sum(byte_count for _, byte_count, _ in entries) / 1e9
    print(
        f"{store.directory}: {len(entries):,} entries, {gigabytes:.3f} GB of "
        f"at most {get_size_limit():g} GB"
    )


@cache_app.command("prune")
def prune_cache(
    keep: Annotated[
        float, Option(metavar="GB", min=0, help="Keep this much of the most recently used data.")
    ] = 0,
) -> None:
    """Empty or shrink the store. Results do not change, and downloads are not deleted."""
    from textmill.runtime.store import Store

    print(f"Freed {Store.open_default().prune_entries(keep) / 1e9:.3f} GB")
