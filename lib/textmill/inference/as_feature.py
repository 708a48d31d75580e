"""A saved model's probabilities as features, to seed propagation or for transfer learning."""

from functools import cached_property
from pathlib import Path
from typing import Self

from textmill.components.registry import Resource
from textmill.core.errors import TextmillError
from textmill.core.settings import Tree
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Dense
from textmill.features.extraction import columnar
from textmill.features.selection import Selection
from textmill.inference.persistence import Model, find_model_file, load_model
from textmill.runtime.pool import WorkerPool


class SavedModel(Resource):
    """A model embedded in another one. Model files store this class's name."""

    @classmethod
    def fetch_files(cls, name: str) -> list[Path]:
        return [find_model_file(Path(name)).absolute()]

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        model = load_model(paths[0])
        reads_context = any(block.context for block in model.plan.blocks.values())
        if len(model.schema.roles.text) > 1 or reads_context:
            raise TextmillError(
                f"model_scores: {paths[0]} reads more than one column of text. Set `source` to a "
                "model that was trained on a single text column."
            )
        return cls(model.state())

    @cached_property
    def model(self) -> Model:
        return Model.from_state(self.state)


def _load_classes(options: Tree) -> list[str]:
    return load_model(Path(options["source"])).task.classes


@columnar("model_scores", dense=True, tokens=False, threads=True, scaling=(), labels=_load_classes)
def compute_model_scores(selection: Selection, *, source: SavedModel) -> Dense:
    """The class probabilities that a saved model predicts."""
    source.model.worker_pool = WorkerPool(workers=selection.workers)
    predictions = source.model.predict(Corpus.from_columns({"text0": selection.texts}))
    return Dense(source.model.task.classes, predictions.posteriors)
