"""Results with an HTML representation for notebooks."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from textmill.core.files import write_file
from textmill.inference.explanation import Explanation
from textmill.inference.persistence import Model
from textmill.reporting.glossary import describe_blocks
from textmill.reporting.pages import render_explanation_page, wrap_in_iframe

_MAX_DISPLAYED_FEATURES = 10


class NotebookExplanation(Explanation):
    _block_descriptions: Mapping[str, str] = {}  # not a dataclass field, so `asdict` omits it

    @classmethod
    def from_explanation(cls, explanation: Explanation, model: Model) -> NotebookExplanation:
        result = cls(**vars(explanation))
        result._block_descriptions = describe_blocks(model.plan, model.learner)
        return result

    def _repr_html_(self) -> str:
        html = render_explanation_page([self], _MAX_DISPLAYED_FEATURES, self._block_descriptions)
        return wrap_in_iframe(html, 640)


@dataclass(repr=False)
class Page:
    """A report. `html` is a complete document, and contains some of the evaluated texts."""

    html: str
    summary: str

    def save(self, path: str | Path) -> None:
        """Write the HTML document to `path`."""
        write_file(Path(path), self.html)

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return wrap_in_iframe(self.html, 800)
