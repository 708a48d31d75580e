"""The evaluate stage's files: metrics, plot data and the report."""

import json
from contextlib import suppress
from pathlib import Path

from textmill.config.run import Run
from textmill.core.settings import write_json
from textmill.project.outputs import COSTS, METRICS, TRAINING_STAGES, WORK, DvcStage
from textmill.reporting.metrics import write_scores
from textmill.reporting.pages import TEMPLATE_DIRECTORY
from textmill.reporting.report import Report
from textmill.reporting.run_directory import write_report
from textmill.reporting.summaries import build_measure_table
from textmill.reporting.tables import replace_control_characters, to_terminal
from textmill.training.evaluation import EvaluationResult
from textmill.training.graph import DIVIDE, EVALUATE, TRAINING

SCORES, DETAILS = METRICS / "metrics.json", METRICS / "details.json"
CLASS_PLOT, TUNING_PLOT = METRICS / "classes.json", METRICS / "tuning.json"


def _save_results(run: Run, results: dict[str, EvaluationResult], directory: Path) -> None:
    training_result = run.get_output(TRAINING)
    write_scores(METRICS, results)
    class_rows = [
        {"set": name, "class": f"{name}: {label}", "f1": round(class_scores["f1"], 6)}
        for name, result in results.items()
        for label, class_scores in result.details["classes"].items()
    ]
    write_json(CLASS_PLOT, class_rows)
    trial_rows = [
        {"trial": index, "c": trial.get("learner.c"), "score": round(trial["score"], 6)}
        for index, trial in enumerate(training_result.trials)
    ]
    write_json(TUNING_PLOT, trial_rows)
    costs = {}
    for stage in TRAINING_STAGES:
        with suppress(FileNotFoundError):
            costs[stage.name] = json.loads((COSTS / f"{stage.name}.json").read_bytes())
            del costs[stage.name]["versions"]
    report = Report.from_training(run.get_output(DIVIDE), training_result, results)
    write_report(directory, report, costs)
    print(
        to_terminal(build_measure_table(results, 2)),
        *map(replace_control_characters, report.summarise_scores()),
        sep="\n",
    )


REPORTING = DvcStage(
    EVALUATE, WORK / "report", _save_results, None, outs=(DETAILS,), templates=TEMPLATE_DIRECTORY
)
DVC_STAGES = {stage.name: stage for stage in (*TRAINING_STAGES, REPORTING)}
