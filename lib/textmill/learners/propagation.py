"""Label propagation by Modified Adsorption, over a graph of texts and their features."""

import re
from typing import Annotated

from msgspec import Meta

from textmill.components.registry import named, register
from textmill.core.archive import State
from textmill.core.arrays import find_keys, replace_stored_values, stack_columns
from textmill.core.errors import TextmillError
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.features.rules import NEGATIVE, POSITIVE
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Predictor
from textmill.inference.predictors.propagation import (
    GraphPredictor,
    compute_walk_probabilities,
    normalise_rows,
)
from textmill.inference.predictors.rules import compute_label_evidence
from textmill.learners.composite.members import fit_member
from textmill.learners.protocol import Fold, Method
from textmill.measures.base import EXCLUSIVE_SHAPES
from textmill.resources.lexicon import Lexicon
from textmill.resources.text_files import TextFile
from textmill.scale.base import ClassMembers
from textmill.scale.fitting import fit_scaler
from textmill.scale.scaler import Scaler
from textmill.tasks.base import build_class_mapping

Weight = Annotated[float, Meta(gt=0)]


def run_adsorption(
    edges: Matrix, seeds: Array, smoothness: float, shrinkage: float, iterations: int
) -> tuple[Array, Array]:
    """Return the label scores and continuation probability of each node in a symmetric graph.

    Runs Jacobi iterations on Talukdar and Crammer's linear system; each is one pass over the edges.
    """
    continue_probability, inject_probability = compute_walk_probabilities(edges, seeds)
    row = np.arange(edges.shape[0]).repeat(np.diff(edges.indptr))
    coupling = replace_stored_values(
        edges,
        smoothness * edges.data * (continue_probability[row] + continue_probability[edges.indices]),
    )
    diagonal = (inject_probability + np.asarray(coupling.sum(axis=1)).ravel() + shrinkage)[:, None]
    labels, injected = seeds, inject_probability[:, None] * seeds
    for _ in range(iterations):
        labels = (injected + coupling @ labels) / diagonal
    return labels, continue_probability


@register("learner", "propagation", shapes=EXCLUSIVE_SHAPES, members="any", pool=True)
class Propagation(Method):
    """Links each text to the columns of its sparse blocks: n-grams, hashtags, emoticons, authors.
    Seeds are gold labels, dense blocks with a column for each class, and words in `lexicons`.
    `followers` is a file with two authors on each line. If every class has labelled rows, the
    recipes in `learner.members` are also fitted, and averaged with the graph at `graph_weight`."""

    needs_labels = False

    def __init__(
        self,
        learner: Learner,
        *,
        lexicons: list[Lexicon] = named(),
        followers: TextFile | None = None,
        gold_weight: Weight = 3.0,
        graph_weight: Weight = 0.25,
        smoothness: Weight = 0.05,
        shrinkage: Weight = 0.01,
        iterations: Annotated[int, Meta(ge=1)] = 30,
    ) -> None:
        super().__init__(learner)
        self.lexicons, self.followers, self.gold_weight = lexicons, followers, gold_weight
        self.smoothness, self.shrinkage, self.iterations = smoothness, shrinkage, iterations

    def classes(self) -> list[str]:
        return [*self.learner.classes, *((POSITIVE, NEGATIVE) if self.lexicons else ())]

    def fit(self, fold: Fold) -> Predictor:
        inputs, is_labelled = fold.everything.inputs, fold.everything.labelled
        classes = fold.task.classes
        sparse_scalings = [
            scaling for scaling in self.learner.inputs if not inputs.is_dense(scaling.source)
        ]
        if not len(inputs) or not sparse_scalings:
            raise TextmillError(
                "propagation needs texts, labelled or not, and a sparse block to link them by."
            )
        gold = fold.task.to_indicator(fold.everything.targets) & is_labelled[:, None]
        weights = np.ones(len(inputs))
        weights[is_labelled] = fold.weights
        class_members = ClassMembers(sparse.csr_matrix(gold, dtype=np.float32), classes, weights)
        fitted = [
            fit_scaler(scaling, inputs.raw(scaling.source), class_members)
            for scaling in sparse_scalings
        ]
        scalers = [scaler for scaler, _ in fitted]
        text_edges = abs(stack_columns([matrix for _, matrix in fitted]))

        weak_labels = normalise_rows(compute_label_evidence(self.learner, inputs, classes))
        keys = np.concatenate([scaler.columns for scaler in scalers])
        seeds = np.vstack(
            [
                np.where(
                    is_labelled[:, None], self.gold_weight * weights[:, None] * gold, weak_labels
                ),
                self._build_word_seeds(keys, classes),
            ]
        )
        edges = sparse.bmat(
            [[None, text_edges], [text_edges.T, self._build_follower_edges(scalers)]], "csr"
        )
        labels, continue_probability = run_adsorption(
            edges, seeds, self.smoothness, self.shrinkage, self.iterations
        )
        feature_labels = labels[len(inputs) :].astype(np.float32)
        feature_continue_probability = continue_probability[len(inputs) :].astype(np.float32)
        # Class mass normalisation: the seeds' class balance reflects the lexicon, not the texts.
        class_mass = normalise_rows(labels[: len(inputs)]).mean(axis=0).clip(1e-3)
        searches = self.learner.members.values() if gold.any(axis=0).all() else ()
        members = [fit_member(search, fold) for search in searches]
        return GraphPredictor(
            self.learner,
            scalers,
            members,
            classes,
            feature_labels,
            feature_continue_probability,
            class_mass,
        )

    def _build_word_seeds(self, keys: Array, classes: list[str]) -> Array:
        polarity = np.zeros(len(keys))
        for lexicon in self.lexicons:
            indices, entries = lexicon.find_phrases(keys)
            polarity[indices] += np.sign(lexicon.scores[entries])
        polarity_indicator = np.column_stack([polarity > 0, polarity < 0])
        return polarity_indicator @ build_class_mapping([POSITIVE, NEGATIVE], classes)

    def _build_follower_edges(self, scalers: list[Scaler]) -> Matrix:
        offsets = np.cumsum([0, *(scaler.width for scaler in scalers)])
        edges = sparse.csr_matrix((offsets[-1], offsets[-1]))
        if self.followers is None:
            return edges
        author_blocks = [
            index
            for index, scaler in enumerate(scalers)
            if scaler.scaling.source in self.learner.categories
        ]
        if not author_blocks:
            raise TextmillError("learner.followers: name the authors' column with --feature.")
        lines = (
            re.split(r"[,;\t ]+", line.strip())
            for line in self.followers.text.casefold().splitlines()
        )
        names = [name for pair in lines if len(pair) == 2 for name in pair]
        for block_index in author_blocks:
            endpoints = find_keys(scalers[block_index].columns, compute_word_keys(names)).reshape(
                -1, 2
            )
            endpoints = endpoints[(endpoints >= 0).all(axis=1)] + offsets[block_index]
            edges += sparse.csr_matrix((np.ones(len(endpoints)), tuple(endpoints.T)), edges.shape)
        return edges.maximum(edges.T).sign()

    def load(self, state: State) -> Predictor:
        return GraphPredictor.from_state(self.learner, state)
