"""Self-contained HTML pages and SVG plots. Templates escape every value."""

import base64
import hashlib
import html
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from textmill.core.archive import State
from textmill.core.errors import format_list
from textmill.core.result_table import ResultTable, Row
from textmill.core.truncation import truncate_names
from textmill.inference.explanation import Explanation
from textmill.inference.persistence import Model
from textmill.inference.review import EMPTY
from textmill.reporting.assessment import describe_unbeaten_baselines
from textmill.reporting.glossary import (
    COLUMN_DESCRIPTIONS,
    REVIEW_REASON_DESCRIPTIONS,
    describe_blocks,
    describe_measure,
)
from textmill.reporting.tables import format_cell, format_value, get_heading, list_displayed_columns

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
# The key of a table row that holds the query for the examples which a click on the row opens.
EXAMPLE_QUERY_KEY = "example_query"
_MAX_HIGHLIGHT_OFFSET = 5000  # characters


@cache
def _get_environment() -> Any:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined
    from markupsafe import Markup, escape

    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "build_table_layout": _build_table_layout,
        "build_interval_plot": _build_interval_plot,
        "build_detail_table": _build_detail_table,
    }
    environment.filters["add_break_hints"] = lambda text: escape(text).replace(
        "_", Markup("_<wbr>")
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def render_template(
    template_name: str, scripts: Sequence[str] = ("tables.js",), **variables: Any
) -> str:
    """Return the rendered template, with the style sheet and the files `scripts` inlined.

    The page's content security policy permits only those scripts, by their hash.
    """
    script = "\n".join((TEMPLATE_DIRECTORY / name).read_text("utf-8") for name in scripts)
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = (TEMPLATE_DIRECTORY / "style.css").read_text("utf-8")
    template = _get_environment().get_template(template_name)
    return str(template.render(variables, script=script, checksum=checksum, style=style))


def wrap_in_iframe(page: str, height: int) -> str:
    """Return `page` in a sandboxed iframe, which isolates it from a notebook's CSS and scripts."""
    style = f"width: 100%; height: {height}px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _build_table_layout(table: ResultTable) -> State:
    """Return the data of table.html: headings, raw and formatted cells, and term descriptions."""
    hidden_columns = (EXAMPLE_QUERY_KEY, *table.details)
    columns = [column for column in list_displayed_columns(table) if column not in hidden_columns]
    rows = [
        (
            row.get(EXAMPLE_QUERY_KEY),
            [(row.get(column), format_cell(row, column)) for column in columns],
        )
        for row in table.rows
    ]
    headings = list(map(get_heading, columns))
    terms = [*(row["measure"] for row in table.rows if "measure" in row), *headings]
    descriptions = {term: COLUMN_DESCRIPTIONS.get(term) or describe_measure(term) for term in terms}
    descriptions |= table.terms
    return {
        "headings": headings,
        "rows": rows,
        "name_index": columns.index(_find_name_column(table, columns)),
        "terms": {term: description for term, description in descriptions.items() if description},
    }


def _find_name_column(table: ResultTable, columns: list[str]) -> str:
    """Return the column that heads each row of a stacked table: `table.label`, `text`, or else
    the first column with the most distinct strings."""
    for preferred_column in (table.label, "text"):
        if preferred_column in columns:
            return preferred_column

    def count_distinct_strings(column: str) -> int:
        return len({value for row in table.rows if isinstance(value := row.get(column), str)})

    return max(columns, key=count_distinct_strings)


def _build_detail_table(table: ResultTable) -> ResultTable:
    """Return the name column and the non-empty detail columns, or no rows if all are empty."""
    non_empty_columns = [
        column
        for column in table.details
        if any(row.get(column) not in (None, "", []) for row in table.rows)
    ]
    columns = [table.label, *non_empty_columns]
    rows = [{column: row.get(column) for column in columns} for row in table.rows]
    return ResultTable("", rows if non_empty_columns else [], label=table.label)


def _build_interval_plot(table: ResultTable) -> State | None:
    """Return the data of an interval plot with positions from 0 to 1, or None if there is none."""
    if not table.plot:
        return None
    value_column, low_column, _ = table.plot
    rows = [row for row in table.rows if low_column in row]
    if not rows:
        return None
    has_zero_line = value_column == "change"
    values = [row[column] for row in rows for column in table.plot]
    if has_zero_line:
        values.append(0.0)
    names = truncate_names([str(row[table.label]) for row in rows], 40)
    axis_min, axis_span = min(values), (max(values) - min(values)) or 1.0
    return {
        "rows": [
            (
                name,
                row.get("verdict") or "",
                *((row[column] - axis_min) / axis_span for column in table.plot),
            )
            for name, row in zip(names, rows, strict=True)
        ],
        "ticks": [
            (step / 4, format_value(value_column, axis_min + axis_span * step / 4))
            for step in range(5)
        ],
        "zero": -axis_min / axis_span if has_zero_line else None,
        "axis": value_column,
    }


def render_result_page(title: str, tables: Sequence[ResultTable]) -> str:
    """Return an HTML page with the summaries of `tables`, then each table and its plot."""
    return render_template("results.html", title=title, tables=tables)


def render_interval_plot(table: ResultTable) -> str | None:
    """Return the SVG plot of the confidence intervals in `table`, or None if it has none."""
    plot = _build_interval_plot(table)
    return render_template("intervals.svg", plot=plot) if plot else None


def compute_highlights(explanation: Explanation) -> list[list[tuple[str, float]]]:
    """Return each text as segments, each with its contribution scaled to the range -1 to 1."""
    max_contribution = max((abs(word.contribution) for word in explanation.words), default=0) or 1
    segments_by_text = []
    for column, text in enumerate(explanation.texts):
        segments, offset = [], 0
        for word in explanation.words:
            if word.column == column and offset <= word.start < _MAX_HIGHLIGHT_OFFSET:
                segments += [
                    (text[offset : word.start], 0.0),
                    (text[word.start : word.end], word.contribution / max_contribution),
                ]
                offset = word.end
        segments_by_text.append([*segments, (text[offset:], 0.0)])
    return segments_by_text


def build_contribution_table(
    explanation: Explanation, max_features: int, block_descriptions: Mapping[str, str] = {}
) -> ResultTable:
    """Return a table of the first `max_features` contributions, followed by the sum of the
    remaining ones, the bias and the score."""
    if explanation.review_reason == EMPTY:
        summary = "The text is empty: nothing to explain."
        return ResultTable("No text to classify", [], summary=summary)
    top_features = explanation.features[:max_features]
    totals = {}
    if remaining_features := explanation.features[max_features:]:
        remainder = sum(feature.contribution for feature in remaining_features)
        totals[f"{len(remaining_features)} more"] = remainder
    totals |= {"bias": explanation.bias, f"score of {explanation.label}": explanation.score}
    rows = [vars(feature) for feature in top_features]
    rows += [
        {"block": "", "feature": name, "contribution": total} for name, total in totals.items()
    ]

    title = f"Prediction: {explanation.prediction or 'no label'}"
    if explanation.confidence is not None:
        title += f" (confidence {explanation.confidence:.3f})"
    terms = {feature.block: block_descriptions.get(feature.block, "") for feature in top_features}
    terms["bias"] = "What the score starts from, before any feature."
    notes = [f"What each feature adds to the score of '{explanation.label}'."]
    if reason := explanation.review_reason:
        notes.append(f"This answer needs review: {REVIEW_REASON_DESCRIPTIONS[reason]}")
    return ResultTable(title, rows, notes, terms=terms)


def render_explanation_page(
    explanations: Sequence[Explanation], max_features: int, block_descriptions: Mapping[str, str]
) -> str:
    """Return an HTML page with the highlighted texts and the contributions of each label."""
    sections = [
        (
            explanation,
            compute_highlights(explanation),
            build_contribution_table(explanation, max_features, block_descriptions),
        )
        for main_explanation in explanations
        for explanation in (main_explanation, *main_explanation.others)
    ]
    return render_template("explanation.html", title="Why this answer?", sections=sections)


def render_model_card(model: Model) -> str:
    """Return an HTML page with the recipe, classes, blocks and validation scores of `model`."""
    metadata, task = model.metadata, model.task
    fields = {
        "recipe": metadata["recipe"],
        "language": metadata["language"],
        "labelled texts": f"{metadata['rows']:,}",
        "classes": "a number" if task.continuous else format_list(task.classes, 12),
        "reads": format_list(describe_blocks(model.plan, model.learner)),
    }
    baselines = metadata.get("cv_baselines", {})  # models of earlier releases have none
    score_rows = []
    for measure_name, score in metadata.get("cv_scores", {}).items():
        row: Row = {"measure": measure_name, "score": score}
        if measure_name in baselines:
            row["baseline"] = baselines[measure_name]["score"]
        score_rows.append(row)
    warnings = "\n".join(describe_unbeaten_baselines(model))
    tables = [
        ResultTable("", [{"what": name, "value": value} for name, value in fields.items()]),
        ResultTable("Scores on held-out training texts", score_rows, summary=warnings),
    ]
    return render_result_page("A textmill model", tables)
