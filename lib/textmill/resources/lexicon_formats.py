"""Readers of lexicon files. Each yields (term, category, value); category None is the polarity."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from textmill.core.errors import TextmillError
from textmill.core.numbers import detect_decimal_mark, parse_number
from textmill.resources.text_files import read_lines

Entries = Iterator[tuple[str, str | None, float]]

POLARITY = {"positive": 1.0, "pos": 1.0, "+": 1.0, "negative": -1.0, "neg": -1.0, "-": -1.0}
POLARITY["neutral"] = 0.0
_TERM_COLUMN_NAMES = {"word", "words", "term", "terms", "phrase", "token"}
_SAMPLE_LINE_COUNT = 50
# A spreadsheet evaluates a cell with such a prefix, or after a quote merges the following cells.
_FORMULA_PREFIX = re.compile(r"""'*[=+\-@"]""")


def escape_term(term: str) -> str:
    """Return `term` as a TSV cell that is not a formula, and that `read_term_table` unescapes."""
    return f"'{term}" if _FORMULA_PREFIX.match(term) else term


def _read_tsv_rows(path: Path) -> Iterator[list[str]]:
    return (line.split("\t") for line in read_lines(path) if line.strip())


def _is_number(cell: str) -> bool:
    return any(parse_number(cell, decimal_mark) is not None for decimal_mark in ".,")


def _make_category_entries(term: str, category: str, value: float) -> Entries:
    """Yield the entry for a non-zero `value`. A polarity category becomes a signed score."""
    if value and category in POLARITY:
        yield term, None, POLARITY[category] * value
    elif value:
        yield term, category, value


def read_term_table(paths: list[Path]) -> Entries:
    """Read one term per line, optionally followed by a score, a polarity or a category."""
    for path in paths:
        yield from _read_term_file(path)


def _read_term_file(path: Path) -> Entries:
    numbered_lines = [
        (line_number, line)
        for line_number, line in enumerate(read_lines(path), 1)
        if line.strip(" \t,;") and not line.startswith("# ")
    ]
    sample_lines = [line for _, line in numbered_lines[:_SAMPLE_LINE_COUNT]]
    delimiter = _detect_delimiter(sample_lines)
    rows = [(line_number, _split_line(line, delimiter)) for line_number, line in numbered_lines]
    values = [cells[1] for _, cells in rows]
    decimal_mark = detect_decimal_mark(filter(_is_number, values)) or "."
    has_scores = 2 * sum(map(_is_number, values[:_SAMPLE_LINE_COUNT])) > len(sample_lines)
    # Skip any title lines, which have no second cell.
    first_data_index = next((index for index, value in enumerate(values) if value), 0)
    if 2 * first_data_index < len(rows):
        rows = rows[first_data_index:]
    for index, (line_number, (term, value, *_)) in enumerate(rows):
        score = parse_number(value, decimal_mark)
        if score is not None:
            yield term, None, score
        elif index == 0 and (has_scores or (value and term.lower() in _TERM_COLUMN_NAMES)):
            continue  # the header
        elif has_scores:
            raise TextmillError(f"{path}, line {line_number}: '{term}' has no number as its score.")
        elif value.lower() in POLARITY:
            yield term, None, POLARITY[value.lower()]
        else:
            yield term, value.lower() or None, 1.0


def _detect_delimiter(lines: list[str]) -> str:
    """Return the first delimiter that occurs in most `lines`, or "" for whitespace."""
    for delimiter in "\t;,":
        if 2 * sum(delimiter in line for line in lines) > len(lines):
            return delimiter
    return ""


def _split_line(line: str, delimiter: str) -> list[str]:
    """Return the stripped cells of `line` and an empty one, so that there are at least two."""
    if delimiter == "\t":
        is_escaped = line[:1] == "'" and _FORMULA_PREFIX.match(line)
        cells = (line[1:] if is_escaped else line).split(delimiter)
    elif delimiter:
        cells = next(csv.reader([line], delimiter=delimiter))
    else:
        cells = line.rsplit(None, 1)
        if not (_is_number(cells[-1]) and len(cells) == 2):
            cells = [line]
    return [*(cell.strip() for cell in cells), ""]


def read_vader(paths: list[Path]) -> Entries:
    """Read VADER's ratings. An emoji's score is the sum of the ratings in its description."""
    ratings = {row[0]: float(row[1]) for row in _read_tsv_rows(paths[0])}
    yield from ((term, None, score) for term, score in ratings.items())
    for emoji, description in _read_tsv_rows(paths[1]):
        if score := sum(ratings.get(word, 0) for word in re.findall(r"\w+", description)):
            yield emoji, None, score


def read_score_first(paths: list[Path]) -> Entries:
    """Read `score<tab>term` lines."""
    return ((row[1], None, float(row[0])) for row in _read_tsv_rows(paths[0]))


def read_word_lists(paths: list[Path]) -> Entries:
    """Read a file of positive words and a file of negative words. Comments start with `;`."""
    for path, score in zip(paths, (1.0, -1.0), strict=True):
        yield from ((row[0], None, score) for row in _read_tsv_rows(path) if row[0][0] != ";")


def read_nrc_emotion(paths: list[Path]) -> Entries:
    """Read `term<tab>category<tab>flag` lines."""
    for row in _read_tsv_rows(paths[0]):
        if len(row) == 3 and row[2].strip() == "1":
            yield from _make_category_entries(row[0], row[1], 1.0)


def read_nrc_emotion_wide(paths: list[Path]) -> Entries:
    """Read a table with one flag column per category, and the term in the last column."""
    header, *rows = _read_tsv_rows(paths[0])
    for row in rows:
        for category, flag in zip(header[1:-1], row[1:-1], strict=True):
            yield from _make_category_entries(row[-1], category, float(flag))


def read_nrc_hashtag_emotion(paths: list[Path]) -> Entries:
    """Read `category<tab>term<tab>score` lines."""
    for row in _read_tsv_rows(paths[0]):
        if len(row) == 3 and (score := parse_number(row[2], ".")) is not None:
            yield row[1], row[0], score


def read_mpqa(paths: list[Path]) -> Entries:
    """Read MPQA's `key=value` records. A strongly subjective word has twice the score."""
    for line in read_lines(paths[0]):
        fields = dict(re.findall(r"(\w+)=(\S+)", line))
        sign = {"pos": 1, "neg": -1, "wea": -1}.get(fields.get("priorpolarity", "")[:3])
        if sign:
            yield fields["word1"], None, sign * (2.0 if fields["type"] == "strongsubj" else 1.0)


def read_sentiwordnet(paths: list[Path]) -> Entries:
    """Read positive minus negative scores, averaged over a word's senses with weights 1 / rank."""
    senses_by_word: dict[str, list[tuple[float, float]]] = {}
    for row in _read_tsv_rows(paths[0]):
        if row[0] and not row[0].startswith("#"):
            for word, _, rank in (sense.rpartition("#") for sense in row[4].split()):
                score = float(row[2]) - float(row[3])
                senses_by_word.setdefault(word, []).append((score, 1 / int(rank)))
    for word, senses in senses_by_word.items():
        weighted_sum = sum(score * weight for score, weight in senses)
        if mean_score := weighted_sum / sum(weight for _, weight in senses):
            yield word.replace("_", " "), None, mean_score


def read_sentistrength(paths: list[Path]) -> Entries:
    """Read lines with a term, whitespace, an integer score and an optional comment."""
    for path in paths:
        for line in read_lines(path):
            if match := re.match(r"([^\t]+?)\s+([+-]?\d)(?:\s|$)", line):
                yield match[1], None, float(match[2])


def read_emoji_ranking(paths: list[Path]) -> Entries:
    """Read the Emoji Sentiment Ranking. Laplace smoothing shrinks the scores of rare emoji."""
    for row in csv.DictReader(read_lines(paths[0])):
        net_positive_count = int(row["Positive"]) - int(row["Negative"])
        yield row["Emoji"], None, net_positive_count / (int(row["Occurrences"]) + 3)


def read_inquirer(paths: list[Path]) -> Entries:
    """Read the General Inquirer's table: an entry, its source, then one column per category."""
    lines = read_lines(paths[0])
    header, *rows = csv.reader(lines, delimiter="\t" if "\t" in lines[0] else ",")
    polarity_names = {"Positiv": "positive", "Negativ": "negative"}
    for row in filter(None, rows):
        term = row[0].partition("#")[0]
        for column, cell in zip(header[2:], row[2:], strict=False):
            if cell.strip() and column not in ("Othtags", "Defined"):
                yield from _make_category_entries(term, polarity_names.get(column, column), 1.0)


def read_liwc(paths: list[Path]) -> Entries:
    """Read category IDs and names between two `%` lines, then terms with their category IDs."""
    lines = [line.strip() for line in read_lines(paths[0]) if line.strip()]
    header_end = lines.index("%", 1)
    names_by_id = dict(line.split()[:2] for line in lines[1:header_end])
    for line in lines[header_end + 1 :]:
        term, *category_ids = re.split(r"\t+| +(?=\d)", line)
        for category in filter(None, map(names_by_id.get, category_ids)):
            yield term, category, 1.0
            if category in ("posemo", "negemo"):
                yield term, None, POLARITY[category[:3]]


# The keys are the `format` values in users' catalogues.
FORMATS: dict[str, Callable[[list[Path]], Entries]] = {
    "table": read_term_table,
    "vader": read_vader,
    "score_first": read_score_first,
    "word_lists": read_word_lists,
    "nrc_emotion": read_nrc_emotion,
    "nrc_emotion_wide": read_nrc_emotion_wide,
    "nrc_hashtag_emotion": read_nrc_hashtag_emotion,
    "mpqa": read_mpqa,
    "sentiwordnet": read_sentiwordnet,
    "sentistrength": read_sentistrength,
    "emoji_ranking": read_emoji_ranking,
    "inquirer": read_inquirer,
    "liwc": read_liwc,
}
FORMATS_BY_SUFFIX = {".dic": "liwc", ".tff": "mpqa"}
