"""The core on the Python after .python-version's, which the `encoder` extra does not support."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, generate_reviews, run_program, write_csv

OTHER_PYTHON = "python3.15"
PLUGIN = """
import textmill

@textmill.feature
def size(doc):
    return {"tokens": len(doc.tokens)}
"""


@pytest.mark.extended
@pytest.mark.skipif(not shutil.which(OTHER_PYTHON), reason=f"{OTHER_PYTHON} is not on the PATH")
def test_a_git_url_installs_and_models_move_between_pythons(repository_template):
    run_program(OTHER_PYTHON, "-m", "venv", "other")
    url, constraints = f"git+file://{repository_template}", ROOT / "constraints.txt"
    run_program("other/bin/pip", "install", "--quiet", "--constraint", constraints, url)
    Path("plugin.py").write_text(PLUGIN)
    data, plugin = write_csv("t.csv", generate_reviews(150)), ["--plugin", "plugin.py"]
    commands = [[python, "-m", "textmill"] for python in (sys.executable, "other/bin/python")]
    for trainer in commands:
        run_program(*trainer, "train", data, *plugin, "-S", "features.size=true", "--out", "model")
        expected, actual = (
            run_program(*each, "predict", "model", data, *plugin) for each in commands
        )
        assert actual == expected and expected.count("\n") == 151
