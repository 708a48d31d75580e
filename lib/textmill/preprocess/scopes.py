"""Annotators for negation scope and questions."""

from textmill.components.registry import named, register
from textmill.core.arrays import mark_run_starts
from textmill.core.lazy import Array, np
from textmill.preprocess.documents.columns import Documents
from textmill.preprocess.splitters import CLAUSE_ENDS
from textmill.resources.text_files import WordList

_CUE, _SCOPE_END = 1, 2
_NEGATION_SUFFIXES = ("n't", "n\u2019t", "n&#39;t")


@register("annotator", "negation")
def annotate_negation(
    documents: Documents,
    *,
    language: str = "en",
    negators: WordList = named("negators"),
    reach: int | None = None,
) -> Array:
    """True from the token after a negator to the next punctuation, or for `reach` tokens. False
    everywhere in a language without a negator list."""
    tokens, cues = documents.tokens, negators.get_words(language)

    def get_role(word: str) -> int:
        if word in cues or word.endswith(_NEGATION_SUFFIXES):
            return _CUE
        return 0 if word.strip(CLAUSE_ENDS) else _SCOPE_END

    word_roles = [get_role(word.lower()) for word in tokens.text.values]
    roles = np.array(word_roles, np.int8).take(tokens.text.codes)
    # A token is negated if no scope end or text start follows the last cue before it.
    positions = np.arange(1, len(roles) + 1, dtype=np.int32)
    is_boundary = (roles == _SCOPE_END) | mark_run_starts(tokens.row)
    last_boundary = np.maximum.accumulate(positions * is_boundary)
    last_cue = np.zeros_like(positions)
    np.maximum.accumulate((positions * (roles == _CUE))[:-1], out=last_cue[1:])
    negated: Array = last_cue >= last_boundary
    return negated if reach is None else negated & (positions - last_cue <= reach)


@register("annotator", "question", needs=["sentence"])
def annotate_questions(documents: Documents) -> Array:
    """True throughout a sentence that has a question mark."""
    tokens = documents.tokens
    is_start = mark_run_starts(documents.annotation("sentence")) | mark_run_starts(tokens.row)
    sentence_index = is_start.cumsum()
    is_question_mark = tokens.text.per_token(
        lambda word: word.strip("!") and not word.strip("!?\uff1f\u061f")
    )
    return np.bincount(sentence_index, is_question_mark).take(sentence_index) > 0
