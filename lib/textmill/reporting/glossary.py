"""The descriptions of measures, columns and feature blocks that pages display."""

from textmill.components.registry import COMPONENTS
from textmill.components.traits import MeasureTraits
from textmill.features.plan import Plan
from textmill.inference.learner_spec import Learner
from textmill.inference.review import EMPTY, UNFAMILIAR, UNSURE

_F1_DESCRIPTION = "F1 runs from 0 to 1, and is high only if both precision and recall are"
_MEASURE_DESCRIPTIONS = {
    "accuracy": "The share of texts whose answer is wholly right.",
    "macro_f1": (
        f"The classes' mean F1, in which a small class counts as much as a large one. "
        f"{_F1_DESCRIPTION}."
    ),
    "micro_f1": (
        f"F1 over all answers together, so large classes count for more. {_F1_DESCRIPTION}."
    ),
    "macro_precision": (
        "How often a class is right when it is the answer, averaged over the classes."
    ),
    "macro_recall": "The share of a class's texts that is found, averaged over the classes.",
    "f1_pn": f"The mean F1 of the positive and the negative class. {_F1_DESCRIPTION}.",
    "jaccard": (
        "How far a text's labels and the model's overlap, from 0 to 1, averaged over the texts."
    ),
    "mae": "How far the answer is from the label, on average.",
    "macro_mae": (
        "How far the answer is from the label, with each step of the scale counting alike."
    ),
    "rmse": "How far the answer is from the label, with large misses counting for more.",
    "pearson": "How closely the answers rise and fall with the labels, from -1 to 1.",
    "r2": "The share of the labels' variance that the answers explain, at most 1.",
    "kld": "How far a topic's estimated shares are from the true ones, as a divergence.",
    "ae": "How far a topic's estimated share of a class is from the true one, on average.",
    "rae": "How far a topic's estimated share of a class is off, as a part of the true one.",
    "emd": "How far along the scale a topic's estimated shares must move to become the true ones.",
}
COLUMN_DESCRIPTIONS = {
    "95% interval": "Where the score would most likely lie on more texts of this kind.",
    "baseline": "The score without the text: the better of a constant answer and random guessing.",
    "precision": "How often the class is right when it is the answer.",
    "recall": "The share of the class's texts that is found.",
    "f1": "From 0 to 1: high only if both precision and recall are.",
    "confidence": "The model's own estimate of the chance that its answer is right.",
    "p": "The chance of a change this large if there were no real one.",
    "plausibility": "The chance that a model which never saw the row gives to its label.",
    "seed deviation": "How much the score varies with the random split.",
    "z": "The change in standard errors.",
}
REVIEW_REASON_DESCRIPTIONS = {
    EMPTY: "there is no text.",
    UNFAMILIAR: "the text is unlike those that the model learnt from.",
    UNSURE: "its confidence is too low for the precision that was asked.",
}
_FEATURE_DESCRIPTIONS = {
    "word_ngrams": "Words and short phrases",
    "char_ngrams": "Pieces of words",
    "unspaced_ngrams": "Runs of characters",
    "surface": "Capitals, punctuation, emoticons and length",
    "lexicon": "Scores from a word list",
    "vectors": "The words' meanings, from ready-made vectors",
    "encoder": "The text's meaning, from a pretrained transformer",
    "clusters": "Groups of words that are used alike",
    "tag_counts": "Parts of speech",
    "pair_words": "Words that only one of the two texts has",
    "pair_likeness": "How alike the two texts are",
    "category": "A column's categories",
    "number": "A column's numbers",
}


def describe_measure(name: str) -> str:
    """Return the description of the measure `name`, or "" if there is no such measure."""
    if name.startswith("level_"):
        _, level, base_name = name.split("_", 2)
        return f"{base_name}, for the parents at level {level} from the top."
    if ("measure", name) not in COMPONENTS:
        return ""
    description = _MEASURE_DESCRIPTIONS.get(name) or COMPONENTS["measure", name].summary
    return f"{description} {'Lower' if is_lower_better(name) else 'Higher'} is better."


def is_lower_better(name: str) -> bool:
    """Return whether `name` is a registered measure for which a lower score is better."""
    if ("measure", name) not in COMPONENTS:
        return False
    return COMPONENTS["measure", name].get_traits(MeasureTraits).lower


def describe_blocks(plan: Plan, learner: Learner) -> dict[str, str]:
    """Return a description of each input block of `learner` and its members, by block name."""
    descriptions = {}
    for scaling in (scaling for member in learner.flatten_learners() for scaling in member.inputs):
        feature = plan.blocks[scaling.source].feature
        description = (
            _FEATURE_DESCRIPTIONS.get(feature.name) or feature.component.summary.partition(".")[0]
        )
        if feature.options.get("negation") is True:
            description += ", marked where they are negated"
        elif any(step.name == "nb_ratio" for step in scaling.steps):
            description += ", weighed by how well they tell the classes apart"
        descriptions[scaling.name] = description
    return descriptions
