"""Saved models: the modules that prediction imports, and the validation of model files."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import textmill
from support import ROOT, generate_reviews, read_json, run_program
from textmill.core.archive import read_archive, write_archive

ARCHIVED_MODELS = ["cascade", "coarsen", "ensemble", "powerset", "propagation", "rules", "scalers"]
FORBIDDEN_PACKAGES = [
    *(f"textmill.{name}" for name in ("learners", "training", "config", "analysis", "reporting")),
    *("dvc", "liblinear", "pandas"),
]
# Importing a module also imports its parent packages, so it suffices to look for the packages.
PREDICTION_SCRIPT = """
import json
import sys
from pathlib import Path

import textmill

inputs_by_model, forbidden_packages = json.loads(sys.argv[1])
results = {}
for name, inputs in inputs_by_model.items():
    classifier = textmill.load(f"{name}.textmill")
    predictions = classifier.predict(inputs).tolist()
    classifier.predict_proba(inputs)
    classifier.review(inputs)
    imports = [package for package in forbidden_packages if package in sys.modules]
    results[name] = {"predictions": predictions, "imports": imports}
Path("results.json").write_text(json.dumps(results))
"""


def test_loading_and_predicting_import_no_training_code():
    shutil.unpack_archive(ROOT / "tests/released/format-2.zip")
    released, rows = read_json("expected.json"), generate_reviews(90)
    classifier = textmill.Classifier("default")
    classifier.fit([row["text"] for row in rows], [row["label"] for row in rows])
    classifier.save("default.textmill")
    inputs_by_model = {"default": ["love it", "awful"]}
    inputs_by_model |= dict.fromkeys(ARCHIVED_MODELS, released["probes"])
    if find_spec("onnxruntime"):  # from the extra `encoder`
        inputs_by_model["tuned"] = released["probes"]

    arguments = json.dumps([inputs_by_model, FORBIDDEN_PACKAGES])
    run_program(sys.executable, "-c", PREDICTION_SCRIPT, arguments)

    results = read_json("results.json")
    actual = {name: result["imports"] for name, result in results.items()}
    expected = {name: [] for name in inputs_by_model}
    assert actual == expected
    assert results["default"]["predictions"] == ["positive", "negative"]


def test_a_task_state_that_violates_its_schema_is_rejected(model):
    state = read_archive(model / "model.textmill")
    write_archive(Path("invalid.textmill"), state | {"task": {"classes": "positive"}})
    with pytest.raises(textmill.TextmillError, match="is damaged"):
        textmill.load("invalid.textmill")


def test_a_model_file_has_no_training_text_and_is_rejected_if_corrupt_or_newer(
    cli, model, train_csv
):
    file = model / "model.textmill"
    content = file.read_bytes()
    assert not any(row["text"].encode() in content for row in generate_reviews(300))
    write_archive(Path("newer.textmill"), read_archive(file) | {"format": 99})
    assert "format 99" in cli("predict", "newer.textmill", train_csv, status=2).err
    middle = len(content) // 2
    bit_flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    for corrupt_content in (content[:middle], bit_flipped, b""):
        file.write_bytes(corrupt_content)
        assert "is damaged" in cli("predict", model, train_csv, status=2).err
