"""Commands that analyse recipes and features."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from textmill.cli.options import Files, ResultsPath, TrainingOptions, split_commas
from textmill.cli.terminal import print_notes, print_tables
from textmill.core.errors import TextmillError, make_unknown_name_error


def run_ablate(
    options: TrainingOptions,
    files: Files = None,
    kind: Annotated[
        list[str] | None, Option(help="blocks, groups or alone. Default: all three.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only these blocks or groups.")
    ] = None,
    on: Annotated[
        list[str] | None, Option(metavar="SET", help="Score on a test set, not on folds.")
    ] = None,
    out: ResultsPath = None,
) -> None:
    """Leave each block and group out, and try each alone, with paired tests.

    \b
    Example:
      textmill ablate tickets.csv --out ablation
    """
    from textmill.analysis import ablation
    from textmill.reporting.directories import list_result_files
    from textmill.reporting.glossary import describe_blocks

    options.check_result_paths(list_result_files(out, "ablation"), files)
    context = options.create_study_context(files)
    tables = ablation.run_ablation(
        context, split_commas(kind) or ablation.ABLATION_KINDS, split_commas(only), split_commas(on)
    )
    tables[-1].terms = describe_blocks(context.run.specs.train.plan, context.search.candidates[0])
    print_tables(tables, "ablation", out)


def run_select(
    options: TrainingOptions,
    out: Annotated[
        Path, Option(metavar="DIR", help="The directory for recipe.yaml, tables and the journal.")
    ],
    files: Files = None,
    over: Annotated[
        list[str] | None, Option(help="blocks (the default), weights, preprocessing or data.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="NAME", help="Vary only these blocks, steps or sets.")
    ] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="KEY=[A,B]", help="Also choose among a setting's values.")
    ] = None,
    strategy: Annotated[
        str, Option(help="backward, forward, exhaustive, or your own.")
    ] = "backward",
    budget: Annotated[
        float, Option(metavar="SECONDS", min=0, help="Start no new trial after this long.")
    ] = 600,
) -> None:
    """Search for a better recipe on the training rows. Run it again to resume.

    \b
    Example:
      textmill select tickets.csv --over blocks,weights --out chosen
      textmill train tickets.csv --recipe chosen/recipe.yaml --out model
    """
    import time

    from textmill.analysis.selection import RecipeSearch, list_choices
    from textmill.components.registry import configure_step
    from textmill.config.run import Run
    from textmill.core.files import write_file
    from textmill.core.settings import convert_settings, parse_yaml, to_yaml
    from textmill.reporting.directories import list_result_files
    from textmill.runtime.store import Store

    if out.suffix or out.is_file():
        raise TextmillError(
            f"--out {out}: give a directory; the recipe is written into it as recipe.yaml."
        )
    options.check_result_paths([out / "recipe.yaml", *list_result_files(out, "selection")], files)
    config = Run(options.load_config(files)).config
    strategy_step = configure_step("strategy", strategy, "--strategy")
    assignments = (setting.partition("=") for setting in vary or ())
    values_by_key = {
        key: convert_settings(parse_yaml(value, key), list[Any], f"--vary {key}")
        for key, _, value in assignments
    }
    dimensions = split_commas(over)
    if not dimensions and not values_by_key:
        dimensions = ["blocks"]
    choices = list_choices(config, dimensions, split_commas(only), values_by_key)
    search = RecipeSearch(config, choices, Store(out / "journal"), time.monotonic() + budget)
    best_config, tables = search.run_strategy(strategy_step)
    write_file(out / "recipe.yaml", to_yaml(best_config.to_recipe_tree()))
    print_tables(tables, "selection", out)
    print_notes(f"Wrote the recipe: {out / 'recipe.yaml'}")


def run_lexicon(
    options: TrainingOptions,
    out: Annotated[Path, Option(metavar="FILE", help="The lexicon, as tab-separated text.")],
    files: Files = None,
    grams: Annotated[
        list[str] | None, Option(help="unigrams (the default), bigrams or pairs.")
    ] = None,
    method: Literal["pmi", "llr"] = "pmi",
    negation: Annotated[
        bool, Option("--negation", help="Separate entries for negated words.")
    ] = False,
    seeds: Annotated[
        str | None,
        Option(metavar="emoticons|FILE", help="Label raw texts by cues: 'cue<tab>label' lines."),
    ] = None,
    min_count: Annotated[int, Option(min=1)] = 5,
    above_mean: Annotated[
        float, Option(help="Keep terms this many times as frequent as the mean.")
    ] = 0.0,
    top: Annotated[int | None, Option(min=1, help="Terms of each polarity.")] = None,
    positive: Annotated[str, Option(metavar="LABEL")] = "positive",
    negative: Annotated[str, Option(metavar="LABEL")] = "negative",
) -> None:
    """Induce a sentiment lexicon from labelled texts, or from raw texts and seeds.

    \b
    Example:
      textmill lexicon tweets.txt --seeds emoticons --grams unigrams,bigrams --out mine.tsv
      textmill train tickets.csv -S features.lexicons.modes.mine.source=mine.tsv --out model
    """
    from textmill.analysis.induction import (
        TERM_TYPES,
        InductionSettings,
        induce_lexicon,
        read_seeds,
    )
    from textmill.core.files import write_file
    from textmill.resources.lexicon_formats import escape_term

    if unknown_types := set(split_commas(grams)) - set(TERM_TYPES):
        raise make_unknown_name_error("kind of term", unknown_types.pop(), TERM_TYPES, "--grams")
    options.check_result_paths([out], files, seeds)
    config = options.load_config(files)
    if seeds:
        config.labels.distant = (
            "emoticons" if seeds == "emoticons" else read_seeds(Path(seeds), positive, negative)
        )
    settings = InductionSettings(
        split_commas(grams) or TERM_TYPES[:1],
        method,
        negation,
        min_count,
        above_mean,
        top,
        positive,
        negative,
    )
    entries = induce_lexicon(config, settings)
    lines = (
        f"{escape_term(term)}\t{score:.3f}\t{positive_count}\t{negative_count}\n"
        for term, score, positive_count, negative_count in entries
    )
    write_file(out, "".join(lines))
    print_notes(f"Wrote {len(entries):,} terms to {out}.")


def run_export(
    options: TrainingOptions,
    out: Annotated[Path, Option(metavar="FILE", help=".libsvm, .npz (SciPy) or .parquet.")],
    files: Files = None,
    raw: Annotated[bool, Option("--raw", help="Counts, not scaled values.")] = False,
) -> None:
    """Write the feature matrix with its columns' names, for other engines.

    \b
    Example:
      textmill export tickets.csv --recipe fast --out matrix.npz
    """
    from textmill.reporting.matrices import export_matrix, list_matrix_files

    options.check_result_paths(list_matrix_files(out), files)
    paths = export_matrix(options.create_study_context(files), out, raw)
    print_notes(f"Wrote {', '.join(map(str, paths))}")
