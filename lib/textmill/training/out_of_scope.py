"""The training rows that are labelled as belonging to no class."""

from textmill.core.lazy import Array
from textmill.corpus.corpus import DEV, TRAIN
from textmill.training.splitting import SplitDataset


def find_out_of_scope_rows(dataset: SplitDataset) -> Array:
    """Return the indices of the training and development rows labelled `labels.out_of_scope`."""
    corpus = dataset.corpus
    rows = corpus.find_split_rows(TRAIN, DEV)
    return rows[~corpus["in_scope"][rows]] if "in_scope" in corpus else rows[:0]
