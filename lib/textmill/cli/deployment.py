"""Commands that serve or package a saved model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from textmill.cli.options import Assignments, InputOptions, ModelPath
from textmill.cli.terminal import print_notes
from textmill.core.errors import make_missing_extra_error


def run_serve(
    model: ModelPath,
    host: Annotated[
        str, Option(help="A non-loopback address allows unauthenticated remote access.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    max_bytes: Annotated[int, Option(min=1, help="The maximum request size.")] = 1_000_000,
    plugin: Annotated[list[Path] | None, Option(metavar="FILE")] = None,
    settings: Assignments = None,
) -> None:
    """Serve a model over HTTP, with a page to try it at /.

    \b
    Example:
      textmill serve model --port 8000
    """
    from textmill.inference.persistence import find_model_file

    try:
        from textmill.serve import app
    except ImportError:
        raise make_missing_extra_error("textmill serve", "serve") from None
    loaded_model = InputOptions(plugin=plugin, set=settings).load_model(model)
    app.serve_model(loaded_model, find_model_file(model), host, port, max_bytes)


def run_package(
    model: ModelPath,
    name: Annotated[str, Option(help="The name of the wheel and its module.")],
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")] = Path("dist"),
    version: Annotated[str, Option(help="The wheel's version.")] = "0.1.0",
    plugin: Annotated[list[Path] | None, Option(metavar="FILE")] = None,
) -> None:
    """Package a model as a wheel that predicts without textmill installed.

    \b
    Example:
      textmill package model --name tickets --out dist
    """
    from textmill.project.packaging import get_module_name, write_wheel

    wheel_path, libraries = write_wheel(
        InputOptions(plugin=plugin).load_model(model), name, version, out
    )
    module = get_module_name(name)
    print_notes(
        f"It needs {', '.join(libraries)}.", f"Use: import {module}; {module}.load().predict(texts)"
    )
    print(wheel_path)
