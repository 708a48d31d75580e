"""Plugins across Python versions: their identity in a model, and their annotations."""

import ast
import pickle
from pathlib import Path

import pytest
import textmill
from support import generate_reviews
from textmill.components.fingerprint import compute_file_fingerprint
from textmill.components.plugins import load_plugins, pack_components
from textmill.components.registry import find_component
from textmill.core.archive import read_archive, write_archive

PLUGIN = """
import textmill
from math import log

@textmill.feature
def size(doc):
    return {"tokens": log(1 + len(doc.tokens)), "zero": 0, "empty": len("")}
"""
# PLUGIN's identity, as stored in format 2 models, by the Python version that saved them.
FORMAT_2_IDENTITIES = {
    "3.14": "38aacad1745016e26ccf18eb6d43f2ba",
    "3.15": "3ebd3d4dd89099a996f46ce9a3d7ee3d",
}
FORWARD_REFERENCES = """
from typing import TYPE_CHECKING, Annotated
import msgspec
import textmill

if TYPE_CHECKING:
    from textmill import Document

@textmill.feature
def long_words(doc: Document, *, size: Size = 4, unit: "list[Size]" = (1,)) -> Counts:
    return count_words(doc, size)

def count_words(doc: Document, size):
    return {"count": sum(len(token.norm) > size for token in doc.tokens)}

Size = Annotated[int, msgspec.Meta(ge=1)]
"""


def fit_with_feature(name, options=True):
    rows = generate_reviews(30)
    model = textmill.Classifier({"features": {"word_ngrams": True, name: options}})
    return model.fit([row["text"] for row in rows], [row["label"] for row in rows])


def compute_identity(path):
    return compute_file_fingerprint(Path(path).absolute()).user_code_hash


def test_identity_ignores_a_new_ast_field_unless_it_is_set(monkeypatch):
    Path("plugin.py").write_text(PLUGIN)
    monkeypatch.setattr(ast.Import, "_fields", (*ast.Import._fields, "is_future"))
    monkeypatch.setattr(ast.Import, "is_future", 0, raising=False)
    expected = FORMAT_2_IDENTITIES["3.14"]
    assert compute_identity("plugin.py") == expected
    monkeypatch.setattr(ast.Import, "is_future", 1)
    assert compute_identity("plugin.py") != expected


@pytest.mark.parametrize("identity", FORMAT_2_IDENTITIES.values())
def test_model_from_any_python_version_loads_unless_its_plugin_changed(identity):
    Path("plugin.py").write_text(PLUGIN)
    load_plugins(["plugin.py"])
    fit_with_feature("size").save("model.textmill")
    state = read_archive(Path("model.textmill"))
    state["components"] = [["feature", "size", identity]]
    write_archive(Path("model.textmill"), state)
    assert textmill.load("model.textmill", ["plugin.py"]).predict(["love"]).tolist() == ["positive"]
    Path("plugin.py").write_text(PLUGIN.replace('"zero": 0', '"zero": None'))
    with pytest.raises(textmill.TextmillError, match="has changed"):
        textmill.load("model.textmill", ["plugin.py"])


def test_forward_references_resolve_locally_and_after_pickling():
    Path("plugin.py").write_text(FORWARD_REFERENCES)
    load_plugins(["plugin.py"])
    assert "long_words" in fit_with_feature("long_words", {"size": 5}).model_.plan.blocks
    unpickled = pickle.loads(pickle.loads(pack_components())[-1])["feature", "long_words"]
    for component in (find_component("feature", "long_words"), unpickled):
        assert component.convert_options({"size": 2, "unit": [3]}) == {"size": 2, "unit": [3]}
        with pytest.raises(textmill.TextmillError, match="size"):
            component.convert_options({"size": 0})


def test_undefined_option_type_error_names_the_option():
    Path("plugin.py").write_text(FORWARD_REFERENCES.replace("size: Size", "size: list[Document]"))
    load_plugins(["plugin.py"])
    with pytest.raises(textmill.TextmillError, match="option 'size'.*'Document' is not defined"):
        fit_with_feature("long_words")
