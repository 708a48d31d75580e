"""Text classification as a cached pipeline. Exports are imported lazily, on first access."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from textmill.api.classifier import Classifier, load
    from textmill.api.comparison import compare
    from textmill.api.documents import documents_of, load_lexicon
    from textmill.api.studies import ablate, audit, select, suggest
    from textmill.components.registry import named, register
    from textmill.core.errors import TextmillError
    from textmill.features.blocks import Dense
    from textmill.features.extraction import columnar, feature
    from textmill.features.selection import Hits, Selection
    from textmill.inference.predictor import Predictor
    from textmill.learners.protocol import Method
    from textmill.measures.base import Formula
    from textmill.preprocess.documents.views import Document, Paragraph, Sentence, Token
    from textmill.resources.lexicon import Lexicon
    from textmill.resources.text_files import TextFile

__all__ = [
    "Classifier", "Dense", "Document", "Formula", "Hits", "Lexicon", "Method", "Paragraph",
    "Predictor", "Selection", "Sentence", "TextFile", "TextmillError", "Token", "ablate",
    "audit", "columnar", "compare", "documents_of", "feature", "load", "load_lexicon", "named",
    "register", "select", "suggest",
]  # fmt: skip

_EXPORTS_BY_MODULE = {
    "api.classifier": ("Classifier", "load"),
    "api.documents": ("documents_of", "load_lexicon"),
    "api.comparison": ("compare",),
    "api.studies": ("ablate", "audit", "select", "suggest"),
    "components.registry": ("named", "register"),
    "core.errors": ("TextmillError",),
    "preprocess.documents.views": ("Document", "Paragraph", "Sentence", "Token"),
    "features.blocks": ("Dense",),
    "features.extraction": ("columnar", "feature"),
    "features.selection": ("Hits", "Selection"),
    "learners.protocol": ("Method",),
    "measures.base": ("Formula",),
    "inference.predictor": ("Predictor",),
    "resources.lexicon": ("Lexicon",),
    "resources.text_files": ("TextFile",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'textmill' has no attribute '{name}'")
