"""The stage graph that the CLI, the Python API and DVC all run.

A stage is a function of a frozen spec and of its upstream stages' outputs. It reads nothing else,
so its cache key is derived from those and from the code that it imports.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from textmill.training.evaluation import evaluate_splits
from textmill.training.extraction import extract_blocks, preprocess_documents
from textmill.training.fitting import train_model
from textmill.training.ingestion import ingest_dataset
from textmill.training.scaling import prepare_final_scalers
from textmill.training.splitting import split_dataset


@dataclass(frozen=True, eq=False)
class Stage[Output]:
    name: str  # used in dvc.yaml, dvc.lock, projects' file names and the fields of `Specs`
    function: Callable[..., Output]  # called with the spec, the runtime and the upstream outputs
    inputs: tuple[Stage[Any], ...] = ()  # the upstream stages


INGEST = Stage("ingest", ingest_dataset)
DIVIDE = Stage("divide", split_dataset, (INGEST,))
PREPROCESS = Stage("preprocess", preprocess_documents, (INGEST,))
EXTRACT = Stage("extract", extract_blocks, (INGEST, PREPROCESS))
SCALE = Stage("scale", prepare_final_scalers, (DIVIDE, EXTRACT))
TRAINING = Stage("train", train_model, (DIVIDE, EXTRACT, SCALE))
EVALUATE = Stage("evaluate", evaluate_splits, (DIVIDE, TRAINING))
