"""The scale stage: the first candidate learner's scalers, fitted on the final training rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from textmill.core.settings import Spec
from textmill.features.sharding import RawBlocks
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_scaler
from textmill.scale.scaler import Scaler, Scaling
from textmill.training.runtime import Runtime
from textmill.training.splitting import SplitDataset


class ScaleSpec(Spec, frozen=True):
    inputs: list[Scaling]  # of the first candidate learner


@dataclass
class FinalScalers:
    """The lazy output of the scale stage.

    A DVC project calls `fit`, saves the scalers and loads them as `prefitted`. Otherwise the final
    fit computes them itself, in parallel with the other folds.
    """

    fit: Callable[[], list[Scaler]]
    prefitted: Sequence[Scaler] = ()


def prepare_final_scalers(
    spec: ScaleSpec, runtime: Runtime, dataset: SplitDataset, blocks: RawBlocks
) -> FinalScalers:
    """Return the lazy scalers. There are none without labels, or if the blocks exceed memory."""

    def fit_scalers() -> list[Scaler]:
        labels = dataset.encoded_labels
        rows = dataset.final_rows[labels.is_labelled[dataset.final_rows]]
        block_names = sorted({scaling.source for scaling in spec.inputs})
        if not len(rows) or not blocks.can_fit_in_memory(block_names, runtime.worker_pool):
            return []
        raw_blocks = blocks.join_shards(block_names, runtime.worker_pool)
        indicator = labels.task.to_sparse_indicator(labels.targets[rows])
        members = ClassMembers(indicator, labels.task.classes, labels.get_normalised_weights(rows))
        return [
            fit_scaler(scaling, raw_blocks[scaling.source].take(rows), members, track=True)[0]
            for scaling in spec.inputs
        ]

    return FinalScalers(fit_scalers)
