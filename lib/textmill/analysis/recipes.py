"""Studies that train recipes: repeated seeds, learning curves and cross-domain evaluation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import mean, pstdev

from textmill.analysis.context import StudyContext
from textmill.analysis.scoring import (
    build_score_row,
    compute_change_columns,
    compute_score_columns,
    format_reading_notes,
)
from textmill.analysis.verdicts import format_summary
from textmill.config.loading import load_config
from textmill.config.run import Run
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable, Row
from textmill.core.settings import Tree, merge_settings
from textmill.corpus.corpus import Corpus
from textmill.corpus.datasets import load_dataset
from textmill.corpus.reading import read_test_sets
from textmill.inference.persistence import Model
from textmill.measures.base import EvalPrediction, Measure
from textmill.measures.resampling import Difference, compute_difference
from textmill.training.evaluation import evaluate_model
from textmill.training.graph import DIVIDE, TRAINING

CURVE_FRACTIONS = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
DATASET_SEPARATOR = "+"


def _create_run(settings: Tree, overrides: Tree) -> Run:
    return Run(load_config(merge_settings(settings, overrides)))


def _train_and_evaluate(context: StudyContext) -> dict[str, EvalPrediction]:
    """Return the predictions on each test set, or on the validation folds if there is none."""
    tuning_results = context.tune_searches([context.search], "Training")
    if not (test_sets := context.dataset.test_sets):
        return {"cv": tuning_results[0].eval_prediction}
    predictions_by_set = context.evaluate_on_sets(tuning_results, test_sets)
    return {name: eval_prediction for name, (eval_prediction,) in predictions_by_set.items()}


def compare_recipes(recipes: Sequence[str], settings: Tree, seeds: int) -> list[ResultTable]:
    """Return a table for each test set, which compares `recipes` over a number of `seeds`.

    Each seed draws different folds, and a different held-out set if there is no test file.
    """
    first_seed = settings.get("split", {}).get("seed", 0)
    return compare_runs(
        (recipe, _create_run(settings, {"recipe": recipe, "split": {"seed": first_seed + offset}}))
        for offset in range(seeds)
        for recipe in dict.fromkeys(recipes)
    )


def compare_runs(runs: Iterable[tuple[str, Run]]) -> list[ResultTable]:
    """Return a comparison table for each test set. Runs with one name are a recipe's seeds."""
    predictions_by_set: dict[str, dict[str, list[EvalPrediction]]] = {}
    measure = None
    for recipe, run in runs:
        context = StudyContext.from_run(run)
        if not context.dataset.test_sets:
            raise TextmillError(
                "Recipes are compared on held-out rows. Give --test, or a split.test above 0."
            )
        measure = measure or context.data.measure
        for name, eval_prediction in _train_and_evaluate(context).items():
            predictions_by_set.setdefault(name, {}).setdefault(recipe, []).append(eval_prediction)
    assert measure is not None
    return [
        _build_seed_table(name, measure, predictions_by_recipe, len(predictions_by_set))
        for name, predictions_by_recipe in predictions_by_set.items()
    ]


def _compute_seed_difference(
    measure: Measure, baseline_seeds: list[EvalPrediction], candidate_seeds: list[EvalPrediction]
) -> Difference:
    """Return the paired difference of two recipes, combined over their seeds."""
    pairs = list(zip(baseline_seeds, candidate_seeds, strict=True))
    if any(
        len(baseline.gold) != len(candidate.gold) or baseline.task.classes != candidate.task.classes
        for baseline, candidate in pairs
    ):
        raise TextmillError("These recipes label the rows differently, so they cannot be paired.")
    return Difference.from_seeds(
        [compute_difference(measure, baseline, candidate) for baseline, candidate in pairs]
    )


def _build_seed_table(
    test_name: str,
    measure: Measure,
    predictions_by_recipe: Mapping[str, list[EvalPrediction]],
    test_set_count: int,
) -> ResultTable:
    (baseline_name, baseline_seeds), *candidates = predictions_by_recipe.items()
    differences = [
        _compute_seed_difference(measure, baseline_seeds, candidate_seeds)
        for _, candidate_seeds in candidates
    ]
    changes = [{}, *compute_change_columns(measure, differences, test_set_count)]
    rows = []
    for (recipe, seeds), change in zip(predictions_by_recipe.items(), changes, strict=True):
        scores = [compute_score_columns(measure, eval_prediction) for eval_prediction in seeds]
        means = {column: mean(row[column] for row in scores) for column in scores[0]}
        deviation = {"seed deviation": pstdev(row[measure.name] for row in scores)}
        rows.append(build_score_row({"recipe": recipe}, means, change) | deviation)
    seed_count, baseline = len(baseline_seeds), baseline_seeds[0]
    method_note = (
        f"Means over {seed_count} {'seeds' if seed_count > 1 else 'seed'}, each scored on "
        f"{len(baseline.gold):,} texts or so. "
        "p comes from the seeds' paired tests, with Holm's correction."
    )
    notes = [*format_reading_notes(measure, baseline_name, baseline), method_note]
    plot_columns = (measure.name, "low", "high")
    table = ResultTable(
        f"Comparison on {test_name}", rows, notes, plot_columns, "recipe", measure.sign
    )
    if candidates:
        table.summary = format_summary(table, measure, baseline, test_name)
    return table


def compute_learning_curves(recipes: Sequence[str], settings: Tree) -> list[ResultTable]:
    """Return a table for each test set, with each recipe's score at each of `CURVE_FRACTIONS`."""
    tables: dict[str, ResultTable] = {}
    for recipe in recipes:
        full_context = StudyContext.from_run(_create_run(settings, {"recipe": recipe}))
        measure = full_context.data.measure
        plot_columns = (measure.name, "low", "high")
        for fraction in CURVE_FRACTIONS:
            rows, example_count = _sample_training_rows(full_context, fraction)
            context = full_context.with_rows(rows)
            if not context.get_splits():
                continue
            for name, eval_prediction in _train_and_evaluate(context).items():
                if name not in tables:
                    title = f"Learning curve on {name}"
                    tables[name] = ResultTable(title, [], [], plot_columns, "training")
                row = {"training": f"{recipe}, {example_count:,} rows", "rows": example_count}
                tables[name].rows.append(row | compute_score_columns(measure, eval_prediction))
    return list(tables.values())


def _sample_training_rows(context: StudyContext, fraction: float) -> tuple[Array, int]:
    """Return a stratified `fraction` of the training rows, and their number of examples.

    Class names and the unlabelled pool are always included, and do not count as examples.
    """
    encoded_labels, all_rows = context.dataset.encoded_labels, context.dataset.training_rows
    split = encoded_labels.split_metadata.make_holdout(
        all_rows, encoded_labels.strata, fraction, context.search.seed
    )
    is_fixed = encoded_labels.is_class_name | encoded_labels.in_unlabelled_pool
    fixed_rows = all_rows[is_fixed[all_rows]]
    rows = all_rows if fraction == 1 else np.union1d(split.held_out, fixed_rows)
    return rows, len(rows) - len(fixed_rows)


def evaluate_cross_domain(
    recipes: Sequence[str], names: Sequence[str], settings: Tree
) -> list[ResultTable]:
    """Return a table for each recipe, with a row for each pair of training and test data sets.

    Each of `names` that has training rows is trained on (`a+b` joins two data sets), and the model
    is evaluated on the first test set of every data set.
    """
    target_names = dict.fromkeys(part for name in names for part in name.split(DATASET_SEPARATOR))
    tables = []
    for recipe in recipes:
        rows: list[Row] = []
        for source_name in names:
            main_name, *extra_names = source_name.split(DATASET_SEPARATOR)
            if not load_dataset(main_name).train:
                continue
            model = _train_without_refit(recipe, main_name, extra_names, settings)
            for target_name in target_names:
                corpus = _load_test_corpus(recipe, target_name, model, settings)
                eval_prediction = evaluate_model(model, corpus).eval_prediction
                row_count = len(eval_prediction.gold)
                row = {"trained on": source_name, "tested on": target_name, "rows": row_count}
                rows.append(row | compute_score_columns(Measure(model.measure), eval_prediction))
        tables.append(ResultTable(f"{recipe} across data sets", rows))
    return tables


def _train_without_refit(
    recipe: str, dataset_name: str, extra_names: Sequence[str], settings: Tree
) -> Model:
    """Return a model that is not refitted on the held-out test rows, so that they can score it."""
    overrides = {
        "recipe": recipe,
        "dataset": dataset_name,
        "labels": {"also": dict.fromkeys(extra_names, True)},
    }
    run = _create_run(settings, overrides)
    dataset = run.get_output(DIVIDE)
    run.outputs[DIVIDE] = replace(dataset, final_rows=dataset.training_rows)
    return run.get_output(TRAINING).model


def _load_test_corpus(recipe: str, dataset_name: str, model: Model, settings: Tree) -> Corpus:
    """Return a data set's first test file, else its held-out rows, else its training rows."""
    definition = load_dataset(dataset_name)
    if definition.tests:
        corpus, _ = next(iter(read_test_sets(definition, model.schema, model.task).values()))
        return corpus
    dataset = _create_run(settings, {"recipe": recipe, "dataset": dataset_name}).get_output(DIVIDE)
    return dataset.corpus.take(next(iter(dataset.test_sets.values()), dataset.training_rows))
