"""Each docs page's `sh` and `python` blocks run with a copy of examples/, and its links resolve."""

import re
import shutil
import sys

import pytest
from support import ROOT, run_program

PAGES = {
    path.name: path
    for pattern in ("README.md", "CONTRIBUTING.md", "docs/*.md")
    for path in sorted(ROOT.glob(pattern))
}


def extract_code(page, language):
    """Return the page's code blocks whose language matches the regex `language`, concatenated."""
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page].read_text()))


@pytest.mark.parametrize("page", [page for page in PAGES if extract_code(page, "(?:sh|python)")])
def test_examples_run(page, fork_server):
    shutil.copytree(ROOT / "examples", "examples")
    output = run_program("bash", "-eo", "pipefail", "-c", extract_code(page, "sh"))
    output += run_program(sys.executable, "-c", extract_code(page, "python"))
    assert output and "Traceback" not in output
    if page == "sweeps.md":
        assert re.search(r"cv\.macro_f1[\s\S]*\[c-1\]", output)


@pytest.mark.parametrize("page", PAGES)
def test_link_targets_and_anchors_exist(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]+)#?([\w-]*)\)", PAGES[page].read_text()):
        target_text = (PAGES[page].parent / file).read_text(errors="replace")
        headings = re.findall(r"(?m)^#+ (.*)", target_text)
        anchors = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors
