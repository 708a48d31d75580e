"""Sentence vectors from a frozen transformer."""

import html
import re
from typing import Annotated

from msgspec import Meta

from textmill.components.registry import named
from textmill.features.blocks import Dense
from textmill.features.extraction import columnar
from textmill.features.selection import Selection
from textmill.features.vectors import build_dimension_names
from textmill.preprocess.patterns import TAG
from textmill.resources.encoder import Encoder


def clean_text(text: str) -> str:
    """Return `text` without HTML markup, and with placeholders for mentions and URLs."""
    text = re.sub(r"(?<!\w)@\w+", "@user", re.sub(r"https?://\S+", "http", re.sub(TAG, " ", text)))
    return " ".join(html.unescape(text).split())


@columnar(
    "encoder",
    dense=True,
    tokens=False,
    per_text=True,
    threads=True,
    scaling=("standardise", "by_width"),
)
def embed_texts(
    selection: Selection,
    *,
    source: Encoder = named("Xenova/all-MiniLM-L6-v2"),
    layers: Annotated[int, Meta(ge=1)] | None = None,
    piece: Annotated[int, Meta(ge=8, le=510)] = 126,
    pieces: Annotated[int, Meta(ge=1)] = 2,
    skip_over: int | None = None,
    prefix: str | None = None,
) -> Dense:
    """The text's embedding from a frozen transformer, or from its first `layers` layers. A long
    text is split into at most `pieces` windows of `piece` subwords; one of more than `skip_over`
    subwords gets zeros. `prefix` sets the prompt of a model whose files do not specify it."""
    texts = list(map(clean_text, selection.texts))
    vectors = source.encode_texts(
        texts, layers, piece, pieces, skip_over, selection.workers, prefix
    )
    return Dense(build_dimension_names("dimension", vectors.shape[1]), vectors)
