"""Feature ablation: the effect of each block and group on the score, using cached blocks."""

from collections.abc import Sequence
from contextlib import suppress

from textmill.analysis.context import StudyContext
from textmill.analysis.scoring import compare_with_first
from textmill.config.learner_inputs import EmptySelectionError
from textmill.core.errors import TextmillError, format_list, make_unknown_name_error
from textmill.core.result_table import ResultTable, Row
from textmill.core.settings import Tree
from textmill.measures.base import Measure

ABLATION_KINDS = ("blocks", "groups", "alone")
_MAX_LISTED_FEATURES = 5


def _build_variants(
    context: StudyContext, kinds: Sequence[str], names: Sequence[str]
) -> dict[str, Tree]:
    """Return the `select` settings of each variant, by the variant's name."""
    select = context.run.config.select
    blocks = [scaling.name for scaling in context.search.candidates[0].inputs]
    if not blocks:
        raise TextmillError("This recipe is made of other recipes. Ablate those.")
    if unknown_kinds := set(kinds) - set(ABLATION_KINDS):
        raise make_unknown_name_error("kind", unknown_kinds.pop(), ABLATION_KINDS, "--kind")
    droppable_names = list(blocks) if "blocks" in kinds and len(blocks) > 1 else []
    if "groups" in kinds:
        droppable_names += select.groups
    variants: dict[str, Tree] = {
        f"without {name}": {"drop": [*select.drop, name]} for name in names or droppable_names
    }
    if "alone" in kinds and len(blocks) > 1:
        variants |= {f"only {name}": {"keep": [name]} for name in names or blocks}
    return variants


def run_ablation(
    context: StudyContext,
    kinds: Sequence[str] = ABLATION_KINDS,
    names: Sequence[str] = (),
    on: Sequence[str] = (),
) -> list[ResultTable]:
    """Return a table for each test set named in `on`, or else one for the validation folds.

    `names` restricts the ablation to those blocks and groups.
    """
    test_sets = context.dataset.test_sets
    if unknown_sets := set(on) - set(test_sets):
        raise make_unknown_name_error("test set", unknown_sets.pop(), test_sets, "--on")
    searches = {"all": context.search}
    for name, select in _build_variants(context, kinds, names).items():
        with suppress(EmptySelectionError):
            searches[name] = context.resolve_variant({"select": select})
    tuning_results = context.tune_searches(list(searches.values()), "Ablating")
    if on:
        fold_count = 1
        predictions_by_set = context.evaluate_on_sets(
            tuning_results, {name: test_sets[name] for name in on}
        )
    else:
        fold_count = len(context.get_splits())
        predictions_by_set = {
            "held-out training rows": [result.eval_prediction for result in tuning_results]
        }
    measure = context.data.measure
    tables = []
    for set_name, eval_predictions in predictions_by_set.items():
        predictions_by_variant = dict(zip(searches, eval_predictions, strict=True))
        title = f"Ablation on {set_name}"
        table = compare_with_first(title, "features", measure, predictions_by_variant, fold_count)
        table.summary = summarise_ablation(table.rows, measure, set_name)
        tables.append(table)
    return tables


def summarise_ablation(rows: list[Row], measure: Measure, set_name: str) -> str:
    """Return sentences that name the features whose removal changes the score significantly.

    The first of `rows` is the model with all features, and the others are its variants.
    """
    full_row, *variant_rows = rows
    variant_rows.sort(key=lambda row: measure.sign * row["change"])
    removals = [row for row in variant_rows if row["features"].startswith("without ")]
    single_blocks = [row for row in variant_rows if row["features"].startswith("only ")]

    def list_removals(verdict: str) -> str:
        descriptions = (
            f"{row['features'].removeprefix('without ')} ({row['change']:+.3f})"
            for row in removals
            if row["verdict"] == verdict
        )
        return format_list(descriptions, _MAX_LISTED_FEATURES)

    verdicts = {row["verdict"] for row in removals}
    sentences = [
        f"With all features, {measure.name} on {set_name} is {full_row[measure.name]:.3f}."
    ]
    if "worse" in verdicts:
        sentences.append(f"It is clearly worse without {list_removals('worse')}.")
    if "better" in verdicts:
        sentences.append(f"It is clearly better without {list_removals('better')}.")
    if verdicts == {"unclear"}:
        sentences.append("Removing any one of them makes no clear difference.")
    paragraphs = [" ".join(sentences)]
    if single_blocks:
        best_row = single_blocks[-1]
        paragraphs.append(
            f"The best block by itself is {best_row['features'].removeprefix('only ')}, at "
            f"{best_row[measure.name]:.3f}."
        )
    return "\n".join(paragraphs)
