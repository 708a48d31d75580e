"""The DVC stages up to training: their outputs in work/, and the settings that DVC tracks."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from textmill.calibration.postprocessing import Predictions
from textmill.config.run import Run
from textmill.core.archive import read_archive, write_archive
from textmill.core.errors import TextmillError
from textmill.core.files import hash_path_content
from textmill.inference.persistence import MODEL_FILE, load_model
from textmill.project.data_outputs import (
    load_blocks,
    load_corpus,
    load_documents,
    save_blocks,
    save_corpus,
    save_documents,
)
from textmill.scale.scaler import Scaler
from textmill.training.fitting import TrainingResult
from textmill.training.graph import EXTRACT, INGEST, PREPROCESS, SCALE, TRAINING, Stage
from textmill.training.scaling import FinalScalers

WORK, METRICS = Path("work"), Path("metrics")
COSTS, MODEL = METRICS / "costs", WORK / MODEL_FILE


@dataclass(frozen=True, eq=False)
class DvcStage[Output]:
    """A pipeline stage with the functions that save and load its output.

    `params` and `deps` only make changes visible to `dvc status`, --dry and --downstream. Staleness
    is always determined by the stage's fingerprint.
    """

    stage: Stage[Output]
    directory: Path
    save: Callable[[Run, Output, Path], None]
    load: Callable[[Run, Path], Output] | None
    params: tuple[str, ...] = ()
    deps: tuple[str, ...] = ()
    outs: tuple[Path, ...] = ()  # outputs outside `directory`
    templates: Path | None = None

    @property
    def name(self) -> str:
        return self.stage.name


def _save_scalers(run: Run, scalers: FinalScalers, directory: Path) -> None:
    states = {scaler.scaling.name: scaler.state() for scaler in scalers.fit()}
    write_archive(directory / "fitted", states)


def _load_scalers(run: Run, directory: Path) -> FinalScalers:
    states = read_archive(directory / "fitted")
    scalers = [
        Scaler(scaling, **states[scaling.name])
        for scaling in run.specs.scale.inputs
        if scaling.name in states
    ]
    return FinalScalers(lambda: scalers, scalers)


def _save_training_result(run: Run, result: TrainingResult, directory: Path) -> None:
    result.model.save(MODEL)
    # Except for "model", the keys are the field names of `TrainingResult`.
    state = {
        "model": hash_path_content(MODEL),
        "validation_name": result.validation_name,
        "held_out_rows": result.held_out_rows,
        "held_out_predictions": asdict(result.held_out_predictions),
        "test_scores": result.test_scores,
        "test_unfamiliar": result.test_unfamiliar,
        "trials": result.trials,
        "block_shares": result.block_shares,
    }
    write_archive(directory / "held-out", state)


def _load_training_result(run: Run, directory: Path) -> TrainingResult:
    state = read_archive(directory / "held-out")
    if state.pop("model") != hash_path_content(MODEL):
        raise TextmillError(f"{MODEL} is not the model that was scored. Run: dvc repro")
    predictions = Predictions(**state.pop("held_out_predictions"))
    return TrainingResult(load_model(MODEL), held_out_predictions=predictions, **state)


TRAINING_STAGES: tuple[DvcStage[Any], ...] = (
    DvcStage(
        INGEST,
        WORK / "corpus",
        save_corpus,
        load_corpus,
        ("dataset", "labels", "task"),
        ("data",),
    ),
    DvcStage(
        PREPROCESS,
        WORK / "documents",
        save_documents,
        load_documents,
        ("recipe", "language", "preprocess"),
    ),
    DvcStage(
        EXTRACT, WORK / "blocks", save_blocks, load_blocks, ("recipe", "language", "features")
    ),
    DvcStage(
        SCALE,
        WORK / "scalers",
        _save_scalers,
        _load_scalers,
        ("recipe", "split", "select", "scale"),
    ),
    DvcStage(
        TRAINING,
        WORK / "scores",
        _save_training_result,
        _load_training_result,
        ("recipe", "measure", "learner"),
        outs=(MODEL,),
    ),
)
