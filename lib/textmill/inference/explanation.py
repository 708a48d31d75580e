"""Explanation of one prediction: the contribution of each feature and word to its score."""

from dataclasses import dataclass, field
from functools import cache

from textmill.calibration.postprocessing import Predictions
from textmill.core.arrays import mark_run_ends, mark_run_starts, to_dense
from textmill.core.errors import make_unknown_name_error
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.features.shard import Shard
from textmill.inference.attribution import (
    NO_CLASS,
    SpanAttributions,
    get_text_column,
    iter_block_attributions,
)
from textmill.inference.inspection import MAX_NAMED_COLUMNS
from textmill.inference.persistence import Model
from textmill.inference.predictors.linear import LinearPredictor
from textmill.inference.review import compute_review_reasons
from textmill.preprocess.tokenizers import Spans, tokenize_tweets
from textmill.scale.scaler import Scaler
from textmill.tasks.base import join_labels, make_label_key

_MAX_OCCLUSIONS = 200  # copies of one text
_MAX_OCCLUSION_CHARACTERS = 200_000  # total size of those copies


@dataclass
class Contribution:
    block: str
    feature: str
    contribution: float


@dataclass
class Word:
    column: int  # index into `Explanation.texts`
    start: int
    end: int
    contribution: float


@dataclass
class Explanation:
    """The decomposition of `score`, which is the score of `label` before calibration.

    `bias` and the contributions in `features` sum to `score`. `words` distributes the
    contributions of token-level features over their tokens. The field names are JSON keys.
    """

    texts: list[str]
    prediction: str
    confidence: float | None
    label: str
    score: float
    bias: float = 0.0
    features: list[Contribution] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    review_reason: str = ""  # empty unless the prediction needs review
    others: list[Explanation] = field(default_factory=list)  # for the other predicted labels


def explain(model: Model, row: Corpus, label: str | None = None) -> Explanation:
    """Return the explanation of `label`, or else of the predicted labels, for a one-row corpus."""
    scores, predictions = model.predict_with_scores(row, flag_unfamiliar=True)
    class_indices = _select_classes(model, predictions, label)
    review_reasons = compute_review_reasons(model, row, predictions)
    occlusions = _Occlusions(model, row)
    explanations = []
    for class_index in class_indices:
        explanation = Explanation(
            texts=[row[name][0] for name in row.text_columns],
            prediction=join_labels(model.task.decode_labels(predictions.predicted_labels)[0]),
            confidence=None if model.task.continuous else float(predictions.confidence[0]),
            label=model.task.classes[class_index],
            score=float(scores[0, class_index]),
            review_reason="" if review_reasons is None else review_reasons[0],
        )
        _add_attributions(explanation, occlusions, class_index)
        explanations.append(explanation)
    explanations[0].others = explanations[1:]
    return explanations[0]


def _select_classes(model: Model, predictions: Predictions, label: str | None) -> list[int]:
    """Return the index of `label`, or those of the predicted classes by descending probability."""
    task = model.task
    if label is not None:
        class_keys = list(map(make_label_key, task.classes))
        if make_label_key(label) not in class_keys:
            raise make_unknown_name_error("label", label, task.classes)
        return [class_keys.index(make_label_key(label))]
    if task.exclusive:
        return [int(predictions.predicted_labels[0])]
    if task.continuous:
        return [0]
    ranking = np.argsort(-predictions.probabilities[0], kind="stable")
    is_predicted = predictions.predicted_labels[0][ranking]
    return [int(index) for index in ranking[is_predicted]] or [int(ranking[0])]


class _Occlusions:
    """A row, and copies of it in each of which one token is replaced by spaces.

    In a long text, each copy occludes a run of tokens.
    """

    def __init__(self, model: Model, row: Corpus) -> None:
        self.model, self.row, self.shard = model, row, Shard(model.extractor, row)
        self.get_copies = cache(self._build_copies)
        self.get_scaled_copies = cache(self._scale_copies)

    def _build_copies(self, column: int) -> tuple[Spans, Array, Corpus]:
        """Return the tokens of text `column`, the copy that occludes each token, and the copies."""
        text = self.row[f"text{column}"][0]
        tokens = tokenize_tweets([text])
        token_count = len(tokens.row)
        size_limit = _MAX_OCCLUSION_CHARACTERS // (len(text) + 1) + 2
        copy_count = min(token_count, _MAX_OCCLUSIONS, size_limit)
        copy_indices = np.arange(token_count) * copy_count // max(token_count, 1)
        starts = tokens.start[mark_run_starts(copy_indices)]
        ends = tokens.end[mark_run_ends(copy_indices)]
        texts = [
            text[:start] + " " * (end - start) + text[end:]
            for start, end in zip(starts, ends, strict=True)
        ]
        copies = self.row.take(np.zeros(copy_count, int)).with_columns({f"text{column}": texts})
        return tokens, copy_indices, copies

    def _scale_copies(self, scaler: Scaler, column: int) -> Array:
        _, _, copies = self.get_copies(column)
        block = Shard(self.model.extractor, copies).get_block(scaler.scaling.source)
        return to_dense(scaler.transform(block))

    def assign_to_tokens(
        self, explanation: Explanation, block: str, column: int, copy_values: Array
    ) -> SpanAttributions:
        """Return spans that divide each copy's value equally among the tokens that it occludes.

        The total of each distinct word is also appended to `explanation.features`.
        """
        tokens, copy_indices, _ = self.get_copies(column)
        values = (copy_values / np.bincount(copy_indices))[copy_indices]
        totals: dict[str, float] = {}
        for word, value in zip(tokens.text.strings(), values.tolist(), strict=True):
            totals[word] = totals.get(word, 0.0) + value
        explanation.features += [Contribution(block, word, total) for word, total in totals.items()]
        text_columns = np.full(len(copy_indices), column)
        return SpanAttributions(tokens.row, text_columns, tokens.start, tokens.end, values)


def _add_attributions(explanation: Explanation, occlusions: _Occlusions, class_index: int) -> None:
    """Set the `features`, `words` and `bias` of `explanation`."""
    if isinstance(occlusions.model.predictor, LinearPredictor):
        parts = _explain_sparse_blocks(explanation, occlusions, class_index)
        parts += _explain_dense_blocks(explanation, occlusions, class_index)
    else:
        parts = [_explain_by_occlusion(explanation, occlusions, class_index)]
    spans = SpanAttributions.from_parts(parts)
    arrays = (spans.column, spans.start, spans.end, spans.value)
    explanation.words = [
        Word(column, start, end, value)
        for column, start, end, value in zip(*(array.tolist() for array in arrays), strict=True)
        if value
    ]
    explanation.features.sort(key=lambda feature: -abs(feature.contribution))
    # The remainder is the bias plus the rounding error of single-precision sums.
    feature_total = sum(feature.contribution for feature in explanation.features)
    explanation.bias = explanation.score - feature_total


def _explain_sparse_blocks(
    explanation: Explanation, occlusions: _Occlusions, class_index: int
) -> list[SpanAttributions]:
    """Append the sparse features' contributions to `explanation`, and return their spans."""
    spans = []
    for attributions in iter_block_attributions(
        occlusions.model, occlusions.shard, np.array([class_index]), np.array([NO_CLASS])
    ):
        names, block = attributions.get_feature_names(), attributions.scaler.scaling.name
        explanation.features += [
            Contribution(block, names[index], contribution)
            for index, contribution in enumerate(attributions.contributions.tolist())
            if contribution
        ]
        spans.append(attributions.compute_spans())
    return spans


def _explain_dense_blocks(
    explanation: Explanation, occlusions: _Occlusions, class_index: int
) -> list[SpanAttributions]:
    """Append the dense blocks' contributions to `explanation`, and return the embeddings' spans."""
    model, spans = occlusions.model, []
    assert isinstance(model.predictor, LinearPredictor)
    for scaler, weights in zip(model.predictor.scalers, model.predictor.weights, strict=True):
        if scaler.names is None:
            continue
        block, source = scaler.scaling.name, scaler.scaling.source
        column = get_text_column(model, source)
        values = to_dense(scaler.transform(occlusions.shard.get_block(source)))[0].astype(float)
        class_weights = to_dense(weights[:, [class_index]])[:, 0]
        if scaler.width <= MAX_NAMED_COLUMNS:
            contributions = (values * class_weights).tolist()
            explanation.features += [
                Contribution(block, name, contribution)
                for name, contribution in zip(scaler.names, contributions, strict=True)
                if contribution
            ]
            continue
        _, _, copies = occlusions.get_copies(column)
        if len(copies):
            # Each word gets the drop in score that occluding it causes. The residual is divided
            # in proportion to the distance by which occluding each word moves the embedding.
            displacements = values - occlusions.get_scaled_copies(scaler, column)
            score_drops = displacements @ class_weights
            distances = np.linalg.norm(displacements, axis=1) + 1e-12
            residual = values @ class_weights - score_drops.sum()
            copy_values = score_drops + residual * distances / distances.sum()
            spans.append(occlusions.assign_to_tokens(explanation, block, column, copy_values))
    return spans


def _explain_by_occlusion(
    explanation: Explanation, occlusions: _Occlusions, class_index: int
) -> SpanAttributions:
    """Explain a non-linear model by the drop in score when each word is occluded."""
    _, _, copies = occlusions.get_copies(0)
    score_drops = explanation.score - occlusions.model.scores(copies)[:, class_index]
    return occlusions.assign_to_tokens(explanation, "without the word", 0, score_drops)
