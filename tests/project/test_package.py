"""A model as a wheel."""

import re
import sys
import zipfile
from pathlib import Path

import pytest
import textmill
from support import run_program

PLUGIN = """
import textmill
from helper import LONG

@textmill.feature
def length(doc: textmill.Document):
    return {"long": len(doc.text) > LONG}
"""
# Blocks the import of textmill, and of libraries that the wheel does not require.
PROGRAM = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import My_Tickets
model = My_Tickets.load()
print(model.predict_proba(["love it", "awful, 真的 😀"] * 2).tolist(), model.explain("love").label)
"""


def test_the_wheel_predicts_with_few_libraries_and_beside_textmill(cli, train_csv):
    Path("code").mkdir()
    Path("code/mine.py").write_text(PLUGIN)
    Path("code/helper.py").write_text("LONG = 30")
    plugin = ["--plugin", "code/mine.py"]
    run_program("textmill", "train", train_csv, *plugin, "-S", "features.length=true", "--out", "m")
    packaged = cli("package", "m", *plugin, "--name", "My-Tickets", "--out", "dist")
    wheel = packaged.out.strip()
    assert "import My_Tickets; My_Tickets.load()" in packaged.err
    expected = textmill.load("m").predict_proba(["love it", "awful, 真的 😀"] * 2).tolist()
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read("my_tickets-0.1.0.dist-info/METADATA").decode()
    requirements = set(re.findall(r"(?m)^Requires-Dist: ([\w-]+)[^;\n]*$", metadata))
    assert requirements == {
        "msgspec",
        "numpy",
        "platformdirs",
        "regex",
        "scipy",
        "threadpoolctl",
        "tokenizers",
        "xxhash",
    }
    assert "Requires-Python: >=3.14" in metadata
    assert re.search(r'fastapi.*; extra == "serve"', metadata)
    run_program(
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-compile",
        "--target",
        "site",
        wheel,
    )
    Path("code").rename("gone")
    hidden = "textmill pyarrow polars dvc liblinear wordllama vaderSentiment psutil ruamel jinja2"
    assert (
        run_program(sys.executable, "-c", PROGRAM, *hidden.split(), cwd="site")
        == f"{expected} positive\n"
    )
    run_program(
        sys.executable,
        "-c",
        f"import textmill; textmill.Classifier('fast').fit(['a', 'b'], [0, 1]){PROGRAM}",
        cwd="site",
    )


@pytest.mark.parametrize("name", ["9lives", "a b", "json", "numpy", "textmill", "../up"])
def test_a_name_that_cannot_be_imported_is_refused(cli, model, name):
    assert "--name" in cli("package", model, "--name", name, status=2).err
