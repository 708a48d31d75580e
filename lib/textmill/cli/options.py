"""Options shared by several commands, as dataclasses that `expand_option_groups` expands.

Each field's name is the name of its command-line flag.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from textmill.core.errors import TextmillError

if TYPE_CHECKING:
    from textmill.analysis.context import StudyContext
    from textmill.config.loading import Config
    from textmill.config.run import Run
    from textmill.inference.batch_prediction import PredictionInput
    from textmill.inference.persistence import Model

Tree = dict[str, Any]
ModelPath = Annotated[Path, Argument(metavar="DIR", help="A model's directory or file.")]
Files = Annotated[
    list[Path] | None, Argument(metavar="[FILE]...", help="Labelled files or directories.")
]
ResultsPath = Annotated[
    Path | None,
    Option(
        "--out", help="A directory for all formats, or one .csv, .md, .tex, .html, .svg or .json."
    ),
]


Assignments = Annotated[
    list[str] | None,
    Option("-S", "--set", metavar="KEY=VALUE", help="A setting; for a saved model, one of run.*."),
]
Precision = Annotated[
    list[str] | None,
    Option(metavar="[CLASS=]0.9", help="Target precision; predictions below it need review."),
]


def parse_class_targets(values: list[str], option: str) -> dict[str, float]:
    """Return the fraction for each class, from values of `option` such as 0.9 or CLASS=0.9."""
    from textmill.calibration.thresholds import ANY_CLASS

    targets = {}
    for class_name, _, fraction in (value.rpartition("=") for value in values):
        try:
            targets[class_name.strip() or ANY_CLASS] = float(fraction)
        except ValueError:
            raise TextmillError(f"{option}: give a fraction, as in 0.9 or CLASS=0.9.") from None
    return targets


def split_commas(values: list[str] | None) -> list[str]:
    """Return the items of an option that may be repeated, or separated by commas."""
    return [item.strip() for value in values or () for item in value.split(",")]


def _make_column_option(help: str) -> Any:
    return Option(metavar="COL", help=help)


@dataclass
class InputOptions:
    """Options for reading input files and loading plugins."""

    text: Annotated[list[str] | None, _make_column_option("A text column; repeat for several.")] = (
        None
    )
    id: Annotated[str | None, _make_column_option("The column that names each row.")] = None
    topic: Annotated[str | None, _make_column_option("Each text's topic or target.")] = None
    term: Annotated[str | None, _make_column_option("The term in the text to classify.")] = None
    start: Annotated[str | None, _make_column_option("The span's first character, from 0.")] = None
    end: Annotated[str | None, _make_column_option("The character after the span.")] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet.")] = None
    reader: Annotated[
        str | None, Option(metavar="NAME", help="The format, if the suffix is not enough.")
    ] = None
    encoding: Annotated[str | None, Option(help="Such as cp1251, if it is not detected.")] = None
    delimiter: Annotated[str | None, Option(help="Such as ';' or tab, if it is not detected.")] = (
        None
    )
    quote: Annotated[
        str | None, Option(metavar="CHAR", help="The quote character; none disables quoting.")
    ] = None
    inside: Annotated[
        str | None,
        Option(metavar="NAME", help="The file or directory in an archive, or the key in JSON."),
    ] = None
    classes: Annotated[
        Path | None,
        Option(metavar="FILE", help="Columns name, and perhaps description, parent and was."),
    ] = None
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None
    plugin: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A Python file of your own components.")
    ] = None

    set: Assignments = None

    def __post_init__(self) -> None:
        from textmill.components.plugins import find_project_plugins, load_plugins

        load_plugins([*find_project_plugins(), *(self.plugin or ())])

    def check_output_paths(
        self, targets: Iterable[Path | None], *inputs: Path | str | None
    ) -> None:
        """Raise if one of `targets` cannot be written or would overwrite an input.

        Commands call this before doing any work. `inputs` are the command's arguments that may name
        a file.
        """
        from textmill.inference.persistence import MODEL_FILE
        from textmill.io.partitions import expand_file_pattern
        from textmill.reporting.path_validation import check_output_paths

        input_names = filter(None, (*inputs, self.classes, *(self.plugin or ())))
        expanded_paths = [
            Path(file)
            for path in input_names
            for file in {str(path), *expand_file_pattern(str(path), {})}
        ]
        input_paths = [
            path / MODEL_FILE if (path / MODEL_FILE).is_file() else path for path in expanded_paths
        ]
        check_output_paths(filter(None, targets), input_paths)

    def get_column_roles(self) -> Tree:
        """Return the column names that the options give, by role."""
        return {
            role: value
            for role in ("text", "id", "topic", "term", "start", "end")
            if (value := getattr(self, role))
        }

    def get_reader_settings(self) -> Tree:
        """Return the reader settings that the options give."""
        settings = {"type": self.reader} | {
            key: getattr(self, key)
            for key in ("sheet", "encoding", "delimiter", "quote", "inside", "header")
        }
        return {key: value for key, value in settings.items() if value is not None}

    def open_input(self, path: Path, **roles: Any) -> PredictionInput:
        """Return the file `path` as input for prediction. `roles` override the column options."""
        from textmill.corpus.datasets import Columns
        from textmill.inference.batch_prediction import PredictionInput

        return PredictionInput(
            path, Columns(**self.get_column_roles() | roles), self.get_reader_settings()
        )

    def load_model(self, path: Path) -> Model:
        """Return the model at `path`, with the run settings and class renames applied.

        As a method, this always runs after `__post_init__` has loaded the plugins.
        """
        from textmill.core.settings import convert_settings
        from textmill.inference.persistence import load_model
        from textmill.runtime.pool import WorkerPool

        model = load_model(path)
        model.worker_pool = convert_settings(self._parse_run_settings(), WorkerPool, "run")
        if self.classes:
            from textmill.corpus.renaming import read_class_renames

            model.rename_classes(read_class_renames(self.classes))
        return model

    def _parse_run_settings(self) -> Any:
        from textmill.core.settings import parse_assignments

        overrides = parse_assignments(self.set or ())
        if not isinstance(self, TrainingOptions) and (unknown_keys := overrides.keys() - {"run"}):
            raise TextmillError(
                f"-S {unknown_keys.pop()}: a saved model takes only run.workers and run.scheduler."
            )
        return overrides.get("run", {})


@dataclass
class TrainingOptions(InputOptions):
    """Options that select the labelled data and the recipe."""

    dataset: Annotated[
        str | None, Option(metavar="NAME", help="A named data set; see: textmill data list.")
    ] = None
    test: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A test file; else a fifth is held out.")
    ] = None
    label: Annotated[
        list[str] | None, _make_column_option("The label column, or several of 0 and 1.")
    ] = None
    labels_from: Annotated[
        Path | None, Option(metavar="FILE", help="Labels, one a line, for a file of texts.")
    ] = None
    feature: Annotated[
        list[str] | None, _make_column_option("A column of categories or numbers to use too.")
    ] = None
    group: Annotated[
        str | None, _make_column_option("Rows of one group stay on one side of a split.")
    ] = None
    time: Annotated[str | None, _make_column_option("Hold out the latest rows.")] = None
    random_split: Annotated[
        bool | None, Option("--random-split", help="Detect no group or time column.")
    ] = None
    allow_feature: Annotated[
        list[str] | None,
        _make_column_option("Use this --feature though it predicts the label by itself."),
    ] = None
    weight: Annotated[str | None, _make_column_option("Each row's sample weight.")] = None
    fixes: Annotated[
        Path | None, Option(metavar="FILE", help="The audit's sheet, with your corrections.")
    ] = None
    rater: Annotated[
        list[str] | None, _make_column_option("One rater's labels; repeat for each.")
    ] = None
    raw_mail: Annotated[
        bool | None, Option("--raw-mail", help="Keep mail's headers, quotes and signatures.")
    ] = None
    raw_labels: Annotated[
        bool | None, Option("--raw-labels", help="Take labels as written: merge no spellings.")
    ] = None
    recipe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="fast, default, best, tuned, research, a paper's, or yours."
        ),
    ] = None

    def build_dataset_settings(self, files: list[Path] | None) -> Tree:
        """Return the `dataset` settings for the training `files` and these options."""
        roles = {
            "label": self.label,
            "features": self.feature,
            "group": self.group,
            "time": self.time,
            "weight": self.weight,
            "raters": self.rater,
        }
        settings: Tree = {
            "columns": self.get_column_roles()
            | {role: columns for role, columns in roles.items() if columns},
            "reader": self.get_reader_settings()
            | {name: True for name in ("raw_mail", "raw_labels") if getattr(self, name)},
        }
        settings |= {
            name: str(file) for name in ("classes", "fixes") if (file := getattr(self, name))
        }
        sidecar_file = self.labels_from and str(self.labels_from)
        if files:
            settings["train"] = [
                {"file": str(file), "beside": sidecar_file} if sidecar_file else str(file)
                for file in files
            ]
        tests: Tree = {}
        for number, file in enumerate(self.test or (), 1):
            name = "test" if len(self.test or ()) == 1 else file.name.partition(".")[0]
            is_taken = name in (*tests, "train", "development", "cv", "")
            tests[f"{name}{number}" if is_taken else name] = [str(file)]
        return settings | {"tests": tests} | ({"extends": self.dataset} if self.dataset else {})

    def build_settings(self, files: list[Path] | None) -> Tree:
        """Return the settings that the options give, with those of -S taking precedence."""
        from textmill.core.settings import merge_settings, parse_assignments

        overrides = parse_assignments(self.set or ())
        if isinstance(overrides.get("dataset"), str):
            overrides["dataset"] = {"extends": overrides["dataset"]}
        settings: Tree = {"dataset": self.build_dataset_settings(files), "split": {}}
        if self.recipe:
            settings["recipe"] = self.recipe
        if self.random_split:
            settings["split"] |= {"detect_groups": False, "detect_time": False}
        if self.allow_feature:
            settings["split"]["allow_features"] = self.allow_feature
        return merge_settings({key: value for key, value in settings.items() if value}, overrides)

    def load_config(self, files: list[Path] | None) -> Config:
        """Return the configuration for the training `files` and these options."""
        from textmill.config.loading import load_config

        return load_config(self.build_settings(files))

    def check_result_paths(
        self, targets: Iterable[Path | None], files: list[Path] | None, *inputs: Path | str | None
    ) -> None:
        """Call `check_output_paths`, with the data, recipe and resource files as inputs too."""
        from textmill.config.specs import list_input_paths

        if targets := list(filter(None, targets)):
            self.check_output_paths(
                targets, *inputs, self.recipe, *list_input_paths(self.load_config(files))
            )

    def start_run(self, files: list[Path] | None) -> Run:
        """Return a run that has read and split its data, and print the notes on that data."""
        from textmill.cli.terminal import print_notes
        from textmill.config.run import Run
        from textmill.training.graph import DIVIDE

        run = Run(self.load_config(files))
        print_notes(*run.get_output(DIVIDE).notes)
        return run

    def create_study_context(self, files: list[Path] | None) -> StudyContext:
        """Return the study context of a new run on `files`."""
        from textmill.analysis.context import StudyContext

        return StudyContext.from_run(self.start_run(files))


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with its options dataclass expanded into one parameter for each field.

    If the input is ambiguous and the session is interactive, the wrapper prompts for the missing
    option and runs `command` again.
    """
    signature = inspect.signature(command)
    options_name, options_type = next(
        (parameter.name, parameter.annotation)
        for parameter in signature.parameters.values()
        if parameter.annotation in (InputOptions, TrainingOptions)
    )
    fields = dataclasses.fields(options_type)

    @functools.wraps(command)
    def run_command(**values: Any) -> None:
        from textmill.cli.terminal import can_prompt, prompt_for_option
        from textmill.core.errors import AmbiguousInputError

        options = options_type(**{field.name: values.pop(field.name) for field in fields})
        while True:
            try:
                return command(**{options_name: options}, **values)
            except AmbiguousInputError as error:
                if not can_prompt() or getattr(options, error.option, True):
                    raise
                setattr(options, error.option, prompt_for_option(error))

    keyword_only = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        parameter.replace(kind=keyword_only)
        for parameter in signature.parameters.values()
        if parameter.name != options_name
    ]
    parameters += [
        inspect.Parameter(field.name, keyword_only, default=None, annotation=field.type)
        for field in fields
    ]
    expanded_signature = signature.replace(parameters=parameters)
    run_command.__signature__ = expanded_signature  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
