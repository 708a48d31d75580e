"""Commands about named data sets and resources."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from textmill.cli.options import Assignments, TrainingOptions
from textmill.cli.terminal import print_notes, print_tables
from textmill.core.errors import TextmillError, make_unknown_name_error

if TYPE_CHECKING:
    from textmill.resources.requirements import FileRequirement

data_app = typer.Typer(
    help="Named data sets and lexicons: list, get, terms.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _find_requirements(names: list[str]) -> list[FileRequirement]:
    from textmill.corpus.datasets import load_catalogue

    catalogue = load_catalogue()
    for name in names:
        if name not in catalogue:
            raise make_unknown_name_error("name", name, catalogue)
    return [catalogue[name] for name in names]


@data_app.command("list")
def list_data() -> None:
    """List every named data set and resource, with its download status."""
    from textmill.core.result_table import ResultTable
    from textmill.corpus.datasets import load_catalogue

    rows = [
        {
            "name": name,
            "status": requirement.get_status(),
            "about": requirement.origin.about or requirement.origin.authors,
        }
        for name, requirement in load_catalogue().items()
    ]
    print_tables([ResultTable("Data sets and resources", rows)])


@data_app.command("get")
def fetch_data(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="All that a recipe needs.")] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="A named data set.")] = None,
    accept_terms: Annotated[
        bool, Option("--accept-terms", help="Fetch what is not openly licensed too.")
    ] = False,
    local_paths: Annotated[
        list[Path] | None,
        Option(
            "--from",
            metavar="FILE_OR_DIRECTORY",
            help="A file or directory that you downloaded yourself; repeatable.",
        ),
    ] = None,
    settings: Assignments = None,
) -> None:
    """Fetch data sets and resources from their sources; by default, those of params.yaml.

    \b
    Examples:
      textmill data get --recipe tw-star-2018-en --dataset semeval-2018-en --accept-terms
      textmill data get mpqa --from subjectivity_clues_hltemnlp05.zip
    """
    from textmill.config.loading import load_config
    from textmill.config.requirements import ensure_requirements
    from textmill.config.run import Run
    from textmill.config.specs import resolve_specs
    from textmill.core.settings import merge_settings, parse_assignments, read_yaml
    from textmill.resources.requirements import (
        describe_missing_requirements,
        fetch_requirements,
        locate_files,
    )

    for path in local_paths or ():
        if not path.exists():
            raise TextmillError(f"--from: there is no file or directory {path}.")
        if path.suffix.lower() in (".rar", ".7z"):
            raise TextmillError(f"--from: unpack {path} first, and give the directory.")
    requirements = _find_requirements(names or [])
    if missing := fetch_requirements(requirements, accept_terms, local_paths or ()):
        raise TextmillError(describe_missing_requirements(missing))
    for requirement in requirements:
        print(
            *locate_files(requirement.origin, requirement.name, requirement.relative_paths),
            sep="\n",
        )
    if requirements and not (recipe or dataset):
        return
    tree = TrainingOptions(dataset=dataset, recipe=recipe, set=settings).build_settings(None)
    if not (recipe or dataset):
        if not Path("params.yaml").is_file():
            raise TextmillError(
                "Name what to get, or give --recipe or --dataset. See: textmill data list"
            )
        tree = merge_settings(read_yaml(Path("params.yaml")), parse_assignments(settings or ()))
    config = load_config(tree)
    ensure_requirements(config, resolve_specs(config), accept_terms, local_paths or ())
    Run(config)  # creating a run downloads its encoders from the hub
    print_notes("All that it needs is here.")


@data_app.command("terms")
def print_terms(name: str) -> None:
    """Print the authors, terms, files and download addresses of a data set or resource."""
    (requirement,) = _find_requirements([name])
    origin = requirement.origin
    downloads = [
        remote_file.download
        for remote_file in map(origin.find_remote_file, requirement.relative_paths)
        if remote_file
    ]
    fields = {
        "About": origin.about,
        "Makers": origin.authors,
        "Terms": origin.terms,
        "Page": origin.page,
        "Files": ", ".join(requirement.relative_paths),
        "From": " ".join(
            dict.fromkeys(download.address or download.by_hand for download in downloads)
        ),
    }
    print(*(f"{key}: {value}" for key, value in fields.items() if value), sep="\n")
