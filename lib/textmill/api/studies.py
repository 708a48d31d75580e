"""The analysis commands (`audit`, `suggest`, `ablate`, `select`) as functions of in-memory data.

In each, rows with the same value of `groups` stay in the same fold, and `params` are passed to
`Classifier`.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from textmill.analysis.ablation import run_ablation
from textmill.analysis.active_learning import build_suggestion_sheet
from textmill.analysis.audit import audit_dataset
from textmill.analysis.context import StudyContext
from textmill.analysis.selection import RecipeSearch, list_choices
from textmill.api.classifier import Classifier
from textmill.api.inputs import to_builtins, to_frames
from textmill.api.training_run import create_run
from textmill.components.registry import configure_step
from textmill.config.run import Run
from textmill.core.lazy import pl
from textmill.core.result_table import ResultTable
from textmill.corpus.label_corrections import CORRECTION, KEY
from textmill.runtime.store import Store


def audit(
    X: Any, y: Any, groups: Any = None, recipe: str = "default", **params: Any
) -> pl.DataFrame:
    """Return every row with its held-out prediction and its issues, likely label errors first.

    The column `id` is the 1-based row number. `params` are passed to `Classifier`.
    """
    context = StudyContext.from_run(build_run(Classifier(recipe, **params), X, y, groups))
    return pl.DataFrame(audit_dataset(context).build_sheet()).drop(CORRECTION, KEY)


def suggest(
    X: Any,
    y: Any = None,
    groups: Any = None,
    recipe: str = "default",
    *,
    count: int = 50,
    **params: Any,
) -> pl.DataFrame:
    """Return the `count` texts to label next (active learning), among those whose label is None.

    The column `id` is the 1-based row number. `params` are passed to `Classifier`.
    """
    params.setdefault("classes", ())
    context = StudyContext.from_run(build_run(Classifier(recipe, **params), X, y, groups))
    return pl.DataFrame(build_suggestion_sheet(context, count))


def ablate(
    X: Any, y: Any, groups: Any = None, recipe: str = "default", **params: Any
) -> pl.DataFrame:
    """Return the cross-validated score without each block, and with only that block.

    `params` are passed to `Classifier`.
    """
    context = StudyContext.from_run(build_run(Classifier(recipe, **params), X, y, groups))
    (table,) = run_ablation(context)
    return to_frame(table)


def select(
    X: Any,
    y: Any,
    groups: Any = None,
    recipe: str = "default",
    *,
    over: Sequence[str] = ("blocks",),
    vary: Mapping[str, Sequence[Any]] | None = None,
    strategy: str = "backward",
    budget: float = 600,
    **params: Any,
) -> pl.DataFrame:
    """Search for a better recipe. Return two rows, for the original and the selected recipe, with
    their scores on texts that were held out from the search.

    `over` names the kinds of component to vary, `vary` maps further settings keys to their
    candidate values, and `budget` is the time limit in seconds. Each value in the column
    `settings` is a recipe that `Classifier` accepts.
    """
    run = build_run(Classifier(recipe, **params), X, y, groups)
    choices = list_choices(run.config, list(over), [], to_builtins(vary or {}))
    deadline = time.monotonic() + budget
    search = RecipeSearch(run.config, choices, Store(), deadline, run.ingest_function)
    strategy_step = configure_step("strategy", strategy, "strategy")
    selected_config, (comparison_table, _) = search.run_strategy(strategy_step)
    recipes = [
        config.to_recipe_tree() | {"language": config.language}
        for config in (run.config, selected_config)
    ]
    return to_frame(comparison_table).with_columns(pl.Series("settings", recipes, pl.Object))


def build_run(
    classifier: Classifier, X: Any, y: Any, groups: Any = None, sample_weight: Any = None
) -> Run:
    """Return a run with the parameters of `classifier` on `X` and `y`."""
    return create_run(classifier.get_params(), X, y, groups, sample_weight)[0]


def to_frame(table: ResultTable) -> pl.DataFrame:
    """Return `table` as a data frame, with its columns in display order."""
    return to_frames([table])[table.title].select(table.columns)
