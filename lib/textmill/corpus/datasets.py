"""Data set settings: the files, their reader options and the roles of their columns."""

from pathlib import Path
from typing import Any

import msgspec

from textmill.core.decoding import STANDARD_INPUT
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.files import find_project_file, find_yaml_files
from textmill.core.settings import Settings, Tree, convert_settings, merge_settings, read_yaml
from textmill.corpus.corpus import DEV, TRAIN
from textmill.io.directory_splits import find_directory_splits
from textmill.io.partitions import JOURNAL_SUFFIX, expand_file_pattern
from textmill.resources.catalogue import load_resource_catalogue
from textmill.resources.origins import Origin
from textmill.resources.requirements import FileRequirement, locate_files

# An empty list drops a label's rows, and a list of several labels repeats them.
LabelMap = dict[str, str | int | list[str | int]]
# The suffix of a text file, and the suffix of its sidecar file of labels.
_SIDECAR_SUFFIXES = ((".text", ".labels"), ("_text.txt", "_labels.txt"))


def get_journal_path(file: Path) -> Path:
    """Return the path of the journal in which the labelling page stores the labels of `file`."""
    path = file if file.name else file.absolute()
    return path.with_name(path.name + JOURNAL_SUFFIX)


class Columns(Settings, kw_only=True):
    """The column names for each role. Text, label and id are detected if they are unambiguous."""

    text: list[str] = []
    label: list[str] = []
    features: list[str] = []
    id: str | None = None
    group: str | None = None
    time: str | None = None
    topic: str | None = None
    term: str | None = None
    start: str | None = None
    end: str | None = None
    weight: str | None = None
    raters: list[str] = []

    def list_names(self) -> list[str]:
        """Return the names of all columns that have a role."""
        scalar_roles = [self.id, self.group, self.time, self.topic, self.term, self.start, self.end]
        scalar_roles.append(self.weight)
        return [*self.text, *self.label, *self.features, *self.raters, *filter(None, scalar_roles)]


class DataFile(Settings, kw_only=True):
    file: str
    reader: Tree = {}  # overrides the data set's reader options
    # A file with further columns for the same rows, such as their labels.
    sidecar: str | None = msgspec.field(default=None, name="beside")
    label: str | None = None  # a constant label for all rows


class Cuts(Settings):
    """Thresholds that bin numbers into labels. A tie goes to the class further from the middle."""

    at: list[float]
    labels: list[str]

    def __post_init__(self) -> None:
        if self.at and (len(self.labels) != len(self.at) + 1 or self.at != sorted(self.at)):
            raise ValueError("give ascending thresholds, and one more label than thresholds")


class DataSet(Origin, kw_only=True):
    train: list[str | DataFile] = []
    dev: list[str | DataFile] = []
    tests: dict[str, list[str | DataFile]] = {}
    reader: Tree = {}  # `type`, `header`, and the reader's options
    columns: Columns = msgspec.field(default_factory=Columns)
    labels: LabelMap = {}
    classes: str | dict[str, str] | None = None  # a class file, or descriptions by class name
    fixes: str | None = None  # an audit's sheet, with corrections
    cuts: Cuts | None = None
    language: str | None = None
    task: str | Tree | None = None
    measure: str | Tree | None = None

    def list_files_by_split(self) -> dict[str, list[DataFile]]:
        """Return each split's files, with glob patterns and directories expanded."""
        return {
            name: [
                msgspec.structs.replace(source, file=file)
                for source in sources
                for file in expand_file_pattern(source.file, self.reader | source.reader)
            ]
            for name, sources in self.list_sources_by_split().items()
        }

    def list_sources_by_split(self) -> dict[str, list[DataFile]]:
        """Return each split's sources as configured, with patterns and directories unexpanded."""
        sources_by_split = {TRAIN: self.train, DEV: self.dev} | self.tests
        return {
            name: [
                DataFile(file=source) if isinstance(source, str) else source for source in sources
            ]
            for name, sources in sources_by_split.items()
        }

    def list_relative_paths(self) -> list[str]:
        """Return the distinct paths of all data files and their sidecar files."""
        sources = (source for files in self.list_files_by_split().values() for source in files)
        paths = (path for source in sources for path in (source.file, source.sidecar) if path)
        return list(dict.fromkeys(paths))

    def get_name(self) -> str:
        """Return the name of the catalogue's data set that this one is or extends.

        Any other data set is named by its description.
        """
        matching_names = (
            name
            for name in find_yaml_files("data/sets")
            if load_dataset_tree(name).get("about") == self.about
        )
        return next(matching_names, self.about or "the data set")

    def get_classes_path(self) -> Path | None:
        """Return the path of the class file, or None if `classes` does not name one."""
        if self.classes and isinstance(self.classes, str):
            return self.resolve_path(self.classes)
        return None

    def find_journals(self) -> list[Path]:
        """Return the journals of the training files that exist or are tracked by DVC."""
        files = (
            source.file
            for source in (*self.list_sources_by_split()[TRAIN], *self.list_files_by_split()[TRAIN])
        )
        journal_paths = map(get_journal_path, map(Path, dict.fromkeys(files)))
        return [
            self.resolve_path(str(path))
            for path in journal_paths
            if path.exists() or Path(f"{path}.dvc").exists()
        ]

    def list_label_files(self) -> list[Path]:
        """Return the paths of the class file, the fixes sheet and the journals, where present."""
        fixes = self.fixes and self.resolve_path(self.fixes)
        return [*filter(None, [self.get_classes_path(), fixes or None]), *self.find_journals()]

    def resolve_source_paths(self, source: DataFile) -> list[Path]:
        """Return the path of the file of `source`, followed by that of any sidecar file."""
        files = [self.resolve_path(source.file)]
        if source.sidecar:
            return [*files, self.resolve_path(source.sidecar)]
        name = files[0].name
        sidecars = [
            files[0].with_name(name.replace(text_suffix, label_suffix))
            for text_suffix, label_suffix in _SIDECAR_SUFFIXES
            if name.endswith(text_suffix)
        ]
        return files + [sidecar for sidecar in sidecars if sidecar.is_file()]

    def resolve_path(self, file: str) -> Path:
        """Return the local path of `file`, or raise TextmillError if it is unavailable."""
        path = Path(file)
        if self.authors and not path.exists():
            if local_path := self.find_local_file(file):
                return local_path
            relative_paths = self.list_relative_paths()
            return locate_files(self, self.get_name(), relative_paths)[relative_paths.index(file)]
        if path == STANDARD_INPUT or path.exists():
            return path
        if Path(f"{file}.dvc").exists():
            raise TextmillError(
                f"{file} is tracked by DVC but is not here. Run: dvc checkout, or dvc pull"
            )
        if Path("dvc.yaml").exists():
            raise TextmillError(
                f"There is no file {file}. "
                f"Queued experiments see only tracked files: dvc add {file}"
            )
        raise TextmillError(f"There is no file {file}.")


def load_dataset_tree(name: str, descendants: tuple[str, ...] = ()) -> Tree:
    """Return the settings for `name`: a name in the catalogue, a YAML file or one data file.

    `descendants` lists the data sets that extend this one, for cycle detection.
    """
    files_by_name = find_yaml_files("data/sets")
    if name in descendants:
        raise TextmillError(f"The data set '{name}' extends itself.")
    if file := files_by_name.get(name) or (name.endswith(".yaml") and find_project_file(name)):
        return resolve_extends(read_yaml(file), (*descendants, name))
    if Path(name).exists() or Path(name).suffix:
        return {"train": [name]}
    raise make_unknown_name_error("data set", name, files_by_name, "dataset")


def resolve_extends(tree: Tree, descendants: tuple[str, ...] = ()) -> Tree:
    """Return `tree` merged over the settings of the data set that its `extends` key names."""
    overrides = {key: value for key, value in tree.items() if key != "extends"}
    if "extends" not in tree:
        return overrides
    return merge_settings(load_dataset_tree(str(tree["extends"]), descendants), overrides)


def load_dataset(setting: Any) -> DataSet:
    """Return the data set for the `dataset` setting, which is a name, a path or a mapping."""
    tree = (
        resolve_extends(setting) if isinstance(setting, dict) else load_dataset_tree(str(setting))
    )
    dataset = convert_settings(tree | find_directory_splits(tree), DataSet, "dataset")
    if reserved_names := {TRAIN, DEV, "cv"} & set(dataset.tests):
        raise TextmillError(
            f"dataset.tests: '{reserved_names.pop()}' is reserved. Give the test set another name."
        )
    return dataset


def load_catalogue() -> dict[str, FileRequirement]:
    """Return the required files of every named data set and resource, by name."""
    datasets = {name: load_dataset(name) for name in find_yaml_files("data/sets")}
    requirements = [
        FileRequirement(name, dataset, dataset.list_relative_paths())
        for name, dataset in datasets.items()
    ]
    requirements += [
        FileRequirement(name, entry, entry.files)
        for name, entry in load_resource_catalogue().items()
    ]
    return {requirement.name: requirement for requirement in requirements}
