"""The typed configuration: a recipe, the overrides applied to it, and the data set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.files import find_project_file, find_yaml_files
from textmill.core.settings import Settings, Tree, convert_settings, merge_settings, read_yaml
from textmill.corpus.corpus import DEV, TRAIN
from textmill.corpus.datasets import DataSet, LabelMap, load_dataset
from textmill.corpus.language import AUTO, ENGLISH
from textmill.runtime.pool import WorkerPool

# Components by name: a mapping of options, true for the defaults, or false to disable it.
Switches = dict[str, bool | Tree]
_RECIPE_SECTIONS = ("preprocess", "features", "select", "scale", "learner", "labels")
# The `learner` keys that are inherited when `learner.type` changes.
_TYPE_INDEPENDENT_KEYS = {"c", "folds", "decision", "precision", "recall", "quantifier"}


class PreprocessSettings(Settings, kw_only=True):
    tokenizer: str | Tree = "tweet"
    mutations: Switches = {}
    annotators: Switches = {}


class SelectSettings(Settings, kw_only=True):
    keep: list[str] = []  # empty: keep all blocks
    drop: list[str] = []
    groups: dict[str, list[str]] = {}


class ScaleSettings(Settings, kw_only=True, omit_defaults=True):
    source: str | None = msgspec.field(default=None, name="from")  # defines a derived block
    steps: list[str | Tree] | None = None
    weight: float | None = None
    min_count: Annotated[int, Meta(ge=1)] | Literal["auto"] | None = None
    trackers: list[str | Tree] | None = None


class ExtraDataSettings(Settings, kw_only=True):
    """An additional training data set. Its rows are never evaluated on."""

    parts: list[str] = msgspec.field(default_factory=lambda: [TRAIN, DEV])
    map: LabelMap = {}


class LabelSettings(Settings, kw_only=True):
    """The sources and mapping of training labels. Test sets keep their labels."""

    map: LabelMap = {}
    also: dict[str, bool | ExtraDataSettings] = {}
    out_of_scope: str | None = None  # the label of texts that belong to no class
    distant: Literal["none", "emoticons"] | dict[str, list[str]] = "none"


class Recipe(Settings, kw_only=True):
    about: str = ""
    preprocess: PreprocessSettings = msgspec.field(default_factory=PreprocessSettings)
    features: Switches = {}
    select: SelectSettings = msgspec.field(default_factory=SelectSettings)
    scale: dict[str, ScaleSettings | bool] = {}
    learner: Tree = {}
    labels: LabelSettings = msgspec.field(default_factory=LabelSettings)


class SplitSettings(Settings, kw_only=True):
    test: Annotated[float, Meta(ge=0, le=0.9)] = 0.2  # the fraction held out without a test set
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0
    time_format: str | None = None
    detect_groups: bool = True  # split by an unused column that makes rows dependent
    detect_time: bool = True  # split by an unused time column along which the rows drift
    allow_features: list[str] = []  # feature columns that are exempt from the leakage check


class Config(Recipe, kw_only=True):
    recipe: str = "default"
    dataset: DataSet = msgspec.field(default_factory=DataSet)
    language: str = "en"
    task: str | Tree | None = None
    measure: str | Tree | None = None
    split: SplitSettings = msgspec.field(default_factory=SplitSettings)
    run: WorkerPool = msgspec.field(default_factory=WorkerPool)
    # The argument of `load_config`. It is set only while the language remains to be detected.
    raw_settings: Tree | None = None

    def to_tree(self) -> Tree:
        """Return all settings as built-in types."""
        tree: Tree = msgspec.to_builtins(self)
        del tree["raw_settings"]
        return tree

    def to_recipe_tree(self) -> Tree:
        """Return only the sections that a recipe contains, as built-in types."""
        return {key: value for key, value in self.to_tree().items() if key in _RECIPE_SECTIONS}

    def with_language(self, language: str) -> Config:
        """Return `raw_settings` loaded again for `language`, with the same data set and task."""
        config = load_config(merge_settings(self.raw_settings or {}, {"language": language}))
        return msgspec.structs.replace(config, dataset=self.dataset, task=self.task)

    def with_overrides(self, overrides: Mapping[str, Any]) -> Config:
        """Return a copy with the nested settings `overrides` applied."""
        return convert_settings(apply_overrides(self.to_tree(), overrides), Config, "")


def load_config(settings: Mapping[str, Any]) -> Config:
    """Return the configuration for `settings`, which have the structure of params.yaml.

    With `language: auto`, the language is English until a `Run` has detected it from the texts.
    """
    raw_settings, overrides = merge_settings({}, settings), merge_settings({}, settings)
    recipe = convert_settings(overrides.pop("recipe", "default"), str | Tree, "recipe")  # type: ignore[arg-type]
    dataset = load_dataset(overrides.pop("dataset", {}))
    requested_language = (
        overrides.get("language")
        or dataset.language
        or load_recipe_tree(recipe, ENGLISH).get("language")
    )
    language = ENGLISH if requested_language in (None, AUTO) else str(requested_language)
    base = merge_settings(
        load_recipe_tree(recipe, language), {"task": dataset.task, "measure": dataset.measure}
    )
    recipe_name = recipe if isinstance(recipe, str) else "custom"
    tree = apply_overrides(base, overrides) | {"recipe": recipe_name, "language": language}
    config = convert_settings(tree, Config, "")
    config.dataset = dataset
    config.raw_settings = raw_settings if requested_language == AUTO else None
    return config


def load_recipe_tree(
    recipe: str | Mapping[str, Any],
    language: str,
    base_directory: Path = Path(),
    ancestors: tuple[Path, ...] = (),
) -> Tree:
    """Return the settings of `recipe` for `language`, merged over the recipe that it extends.

    `recipe` is a name, a path relative to `base_directory`, or a recipe's contents. `ancestors`
    are the files that are being loaded, for cycle detection.
    """
    if isinstance(recipe, str):
        path = _find_recipe_file(recipe, base_directory)
        if path.resolve() in ancestors:
            raise TextmillError(f"The recipe {path} extends itself.")
        return load_recipe_tree(
            read_yaml(path), language, path.parent, (*ancestors, path.resolve())
        )
    settings = dict(recipe)
    parent = settings.pop("extends", None)
    by_language = convert_settings(settings.pop("by_language", {}), dict[str, Tree], "by_language")
    language_overrides = by_language.get(language, by_language.get("other", {}))
    base = load_recipe_tree(str(parent), language, base_directory, ancestors) if parent else {}
    return apply_overrides(apply_overrides(base, settings), language_overrides)


def _find_recipe_file(recipe: str, base_directory: Path) -> Path:
    paths_by_name = find_yaml_files("recipes")
    if recipe in paths_by_name:
        return paths_by_name[recipe]
    for path in (base_directory / recipe, find_project_file(recipe)):
        if path and path.is_file():
            return path
    raise make_unknown_name_error("recipe", recipe, paths_by_name, "recipe")


def apply_overrides(base: Tree, overrides: Mapping[str, Any]) -> Tree:
    """Return `merge_settings(base, overrides)`, with two exceptions.

    A different `learner.type` does not inherit the previous type's options, and a key that
    `overrides` sets is removed from the inherited `learner.grid`.
    """
    learner, learner_overrides = base.get("learner", {}), overrides.get("learner")
    new_type = learner_overrides.get("type") if isinstance(learner_overrides, dict) else None
    if new_type is not None and new_type != learner.get("type", "svm"):
        inherited = {key: value for key, value in learner.items() if key in _TYPE_INDEPENDENT_KEYS}
        base = base | {"learner": inherited}
    elif isinstance(learner, dict) and isinstance(grid := learner.get("grid"), dict):
        remaining_grid = {
            key: values for key, values in grid.items() if not _has_value(overrides, str(key))
        }
        base = base | {"learner": learner | {"grid": remaining_grid}}
    return merge_settings(base, overrides)


def _has_value(tree: Any, dotted_key: str) -> bool:
    for key in dotted_key.split("."):
        tree = tree.get(key) if isinstance(tree, Mapping) else None
    return tree is not None


def get_enabled_options(switches: Switches) -> dict[str, Tree]:
    """Return the options of each component that is not disabled, sorted by name."""
    return {
        name: dict(value) if isinstance(value, dict) else {}
        for name, value in sorted(switches.items())
        if value is not False
    }
