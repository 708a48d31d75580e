"""Unused columns that could hold a group or a time. Training decides by the labels and texts."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from textmill.corpus.datasets import Columns
from textmill.corpus.nested_columns import find_nested_paths
from textmill.io.tables import Table, format_cell

CANDIDATE_PREFIX = "candidate:"  # of the corpus columns that hold such columns' cells
MIN_GROUP_COUNT, MIN_TIME_COUNT = 10, 3  # distinct values
_MAX_CANDIDATES = 16
_SAMPLE_SIZE = 200
_MAX_UNIQUE_LENGTH = 64  # characters; longer cells that never repeat are prose
_ENTITY_NAME = re.compile(
    r"(.* )?(\w*(user|customer|client|author|sender|account|patient|speaker|thread|session)(id)?"
    r"|writer|reviewer|conversation|ticket|order|case|document|doc|article|email|screen|username"
    r"|group)( (name|no|nr|number))?|.+ (id|uuid|guid|key)"
)
_TAXONOMY_NAME = re.compile(
    r"\b((sub)?(label|class|category|intent|tag|type|reason|queue)s?|prediction|predicted"
    r"|country|state|region|language|lang|locale|currency)\b"
)
_TIME_NAME = re.compile(
    r"\b(date|datetime|timestamp|ts|epoch|unix|utc|year|created|posted|published)\b|ed at$"
)
_DATE = re.compile(r"\d+[-/.]\w+[-/.]\d+|^\d{4}-\d\d$|[A-Za-z]{3}.*\b(19|20)\d\d\b")
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")


def split_name_words(name: str) -> str:
    """Return a column name as lower-case words with spaces: `customerId` gives "customer id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def is_entity_name(name: str) -> bool:
    """Return whether `name` suggests a column of which new rows bring new values."""
    return bool(_ENTITY_NAME.fullmatch(split_name_words(name)))


def is_taxonomy_name(name: str) -> bool:
    """Return whether `name` suggests a fixed list of values, which new rows will have too."""
    return bool(_TAXONOMY_NAME.search(split_name_words(name)))


def is_time_name(name: str) -> bool:
    """Return whether `name` suggests a point in time, and not a duration."""
    return bool(_TIME_NAME.search(split_name_words(name)))


def is_date_like(cell: str) -> bool:
    """Return whether `cell` could be a date. This is cheaper than parsing it."""
    return len(cell) < 40 and bool(_DATE.search(cell))


def find_split_candidates(table: Table, roles: Columns) -> list[str]:
    """Return the columns of `table` that have no role and could hold a group or a time."""
    used_names = set(roles.list_names())
    if roles.id and len(set(table.get_texts(roles.id))) < len(table):
        used_names.remove(roles.id)
    names = [name for name in (*table.columns, *find_nested_paths(table)) if name not in used_names]
    if not (names and len(table)):
        return []

    def get_rank(name: str) -> tuple[bool, bool]:
        first_cell = format_cell(table.get_cells(name)[0])
        return not (is_entity_name(name) or is_time_name(name)), first_cell.isdigit()

    step = len(table) // _SAMPLE_SIZE + 1
    ranked_names = sorted(dict.fromkeys(names), key=get_rank)
    candidates = (
        name for name in ranked_names if _is_candidate(name, table.get_cells(name)[::step])
    )
    return list(islice(candidates, _MAX_CANDIDATES))


def _is_candidate(name: str, cells: Sequence[Any]) -> bool:
    if not {dict, list}.isdisjoint(map(type, cells)):
        return False
    texts = [text for text in map(format_cell, cells) if text]
    if (distinct_count := len(set(texts))) < MIN_TIME_COUNT:
        return False
    if is_time_name(name) or any(map(is_date_like, texts[:3])):
        return True
    if distinct_count < MIN_GROUP_COUNT or any(map(_DECIMAL.fullmatch, texts[:3])):
        return False
    return distinct_count < len(texts) or sum(map(len, texts)) <= _MAX_UNIQUE_LENGTH * len(texts)
