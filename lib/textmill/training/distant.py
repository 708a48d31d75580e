"""Distant supervision: label texts by cue tokens (emoticons, hashtags), then remove the cues."""

from collections.abc import Callable, Mapping, Sequence

from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.notes import Notes
from textmill.corpus.labels import LabelledRows
from textmill.features.plan import Plan
from textmill.features.rules import NEGATIVE, POSITIVE
from textmill.features.shard import Extractor, Shard
from textmill.preprocess.patterns import get_emoticon_polarity
from textmill.preprocess.tokenizers import tokenize_tweets
from textmill.resources.lexicon import normalise_term
from textmill.resources.loader import ResourceLoader

Cues = str | Mapping[str, Sequence[str]]  # "emoticons", or the cue tokens of each label
_NO_CUE = -1


def label_by_cues(texts: Sequence[str], cues: Cues) -> tuple[list[str | None], list[str]]:
    """Return each text's label (None if it has no cue, or conflicting ones) and the texts with
    their cues removed."""
    label_names, get_label_index = _build_cue_lookup(cues)
    spans = tokenize_tweets(texts)
    token_labels: Array = spans.text.per_token(get_label_index, np.int32)
    is_cue = token_labels != _NO_CUE
    cue_columns = (spans.row, spans.start, spans.end, token_labels)

    label_sets: list[set[int]] = [set() for _ in texts]
    boundaries_by_row: dict[int, list[int]] = {}  # 0, then the start and end of each cue
    for row, start, end, label_index in zip(
        *(column[is_cue].tolist() for column in cue_columns), strict=True
    ):
        label_sets[row].add(label_index)
        boundaries_by_row.setdefault(row, [0]).extend((start, end))

    stripped_texts = list(texts)
    for row, boundaries in boundaries_by_row.items():
        ranges = zip(boundaries[::2], [*boundaries[1::2], None], strict=True)
        segments = (texts[row][start:end].strip() for start, end in ranges)
        stripped_texts[row] = " ".join(segments).strip()
    labels = [label_names[min(indices)] if len(indices) == 1 else None for indices in label_sets]
    return labels, stripped_texts


def _build_cue_lookup(cues: Cues) -> tuple[list[str], Callable[[str], int]]:
    """Return the label names, and a function from a token to its label index or `_NO_CUE`."""
    if isinstance(cues, str):
        index_by_polarity = {-1: 0, 1: 1}

        def get_emoticon_index(token: str) -> int:
            return index_by_polarity.get(get_emoticon_polarity(token), _NO_CUE)

        return ["negative", "positive"], get_emoticon_index

    index_by_cue = {
        normalise_term(cue): index for index, label in enumerate(cues) for cue in cues[label]
    }

    def get_cue_index(token: str) -> int:
        term = normalise_term(token)
        collapsed_term = term.rstrip(term[-1]) + term[-1]  # ":)))" matches ":)"
        return index_by_cue.get(term, index_by_cue.get(collapsed_term, _NO_CUE))

    return list(cues), get_cue_index


def apply_distant_labels(rows: LabelledRows, cues: Cues, notes: Notes) -> LabelledRows:
    """Return `rows` with the cues removed from every text, and unlabelled rows labelled by them."""
    if "start" in rows.corpus:
        raise TextmillError(
            "labels.distant: removing cues from a text would move its marked span. Omit either "
            "labels.distant or the span columns."
        )
    labels, text_columns = rows.labels, {}
    for name in rows.corpus.text_columns:
        cue_labels, text_columns[name] = label_by_cues(rows.corpus.get_strings(name), cues)
        labels = [label or cue_label for label, cue_label in zip(labels, cue_labels, strict=True)]
    new_label_count = sum(map(bool, labels)) - sum(map(bool, rows.labels))
    notes.add_count("Labelled {:,} rows by their cues, and took the cues out.", new_label_count)
    return LabelledRows(rows.corpus.with_columns(text_columns), labels)


def label_by_lexicon(
    rows: LabelledRows, plan: Plan, resource_loader: ResourceLoader, notes: Notes
) -> LabelledRows:
    """Return `rows` with the unlabelled ones labelled by their sentiment word counts.

    These labels are never evaluated on. They correct a sampling bias: texts with cues have a
    distinct style, so a model trained only on them mistakes other styles for sentiment, and
    predicts most news as positive.
    """
    unlabelled_rows = np.array([row for row, label in enumerate(rows.labels) if label is None], int)
    if not len(unlabelled_rows):
        return rows
    shard = Shard(Extractor(plan, resource_loader), rows.corpus.take(unlabelled_rows))
    positive, negative = np.sum([shard.get_block(name).matrix for name in plan.blocks], axis=0).T
    labels, is_attested = list(rows.labels), np.ones(len(rows.labels), bool)
    for label, mask in ((POSITIVE, positive > negative), (NEGATIVE, negative > positive)):
        is_attested[unlabelled_rows[mask]] = False
        for row in unlabelled_rows[mask]:
            labels[row] = label
    notes.add_count(
        "Labelled {:,} rows without a cue by their sentiment words; they are not scored.",
        int((positive != negative).sum()),
    )
    columns = {"attested": is_attested, "scored": rows.corpus.is_evaluable & is_attested}
    return LabelledRows(rows.corpus.with_columns(columns), labels)
