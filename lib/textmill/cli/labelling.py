"""Active learning commands, which collect labels for a pool of unlabelled texts."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from textmill.cli.options import TrainingOptions
from textmill.cli.terminal import print_notes
from textmill.core.errors import TextmillError, make_missing_extra_error

PoolFiles = Annotated[
    list[Path], Argument(metavar="FILE...", help="The texts, then any sheets that you filled in.")
]


def run_suggest(
    options: TrainingOptions,
    files: PoolFiles,
    count: Annotated[int, Option(min=1, max=5000, help="The number of texts.")] = 50,
    out: Annotated[Path | None, Option(metavar="FILE", help="The sheet: .csv or .xlsx.")] = None,
) -> None:
    """Write the texts to label next, as a sheet that train reads back.

    \b
    Example:
      textmill suggest texts.csv --classes classes.csv --out next.csv
      textmill train texts.csv next.csv --classes classes.csv --out model
    """
    import shlex

    from textmill.analysis import active_learning
    from textmill.corpus.manual_labels import load_journal_state
    from textmill.io.spreadsheets import check_output_suffix, write_rows

    check_output_suffix(out)
    options.check_result_paths([out], files)
    if not options.classes:  # take the classes from the existing labels
        options.set = ["dataset.classes={}", *(options.set or ())]
    context = options.create_study_context(files)
    sheet = active_learning.build_suggestion_sheet(
        context, count, load_journal_state(context.run.config.dataset).skipped
    )
    options.check_result_paths([out], files)  # the sheet may have been saved during the run
    write_rows(out, [sheet])
    if out:
        file_arguments = shlex.join(map(str, [*files, out]))
        print_notes(
            f"Wrote {len(sheet['id']):,} texts to {out}. Fill in its label column; the texts "
            "without a suggestion were drawn at random, and give the score.",
            f"Then give {file_arguments} to train or suggest, with the same options.",
        )


def run_label(
    options: TrainingOptions,
    files: PoolFiles,
    port: Annotated[int, Option(min=0, max=65535)] = 8001,
) -> None:
    """Label texts in the browser, in the order that active learning selects.

    Labels go to FILE.labels.jsonl, which train reads whenever it reads FILE.

    \b
    Example:
      textmill label texts.csv --classes classes.csv
    """
    from textmill.analysis.label_store import LabelStore
    from textmill.analysis.labelling import LabellingSession
    from textmill.corpus.datasets import get_journal_path
    from textmill.training.graph import DIVIDE

    try:
        from textmill.serve import http, labelling
    except ImportError:
        raise make_missing_extra_error("textmill label", "serve") from None
    if not (files[0].is_file() or files[0].is_dir()):
        raise TextmillError(
            f"There is no file {files[0]}. Give a local file: labels are saved in its directory."
        )
    journal_path = get_journal_path(files[0])
    store = LabelStore(lambda: options.load_config(files), journal_path)
    print_notes(*store.snapshot.run.get_output(DIVIDE).notes)
    http.run_server(
        labelling.create_app(LabellingSession(store), files[0].name),
        http.LOOPBACK[0],
        port,
        lambda address: print_notes(
            f"Open {address} to label. Labels are saved to {journal_path}; Ctrl-C stops."
        ),
    )
