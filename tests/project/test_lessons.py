"""Each lesson runs in a real notebook kernel. Its check fails the stub and passes the solution."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.paths import ROOT

LESSONS = sorted((ROOT / "course").glob("*.ipynb"))


def tagged(notebook, tag):
    (cell,) = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson(path):
    notebook = nbformat.read(path, as_version=4)
    check = tagged(notebook, "check")
    solution = re.search(r"```python\n(.*)```", tagged(notebook, "solution").source, re.DOTALL)[1]
    notebook.cells += [nbformat.v4.new_code_cell(text) for text in (solution, check.source)]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT}}).execute()
    assert printed(check).startswith("Not yet")
    assert printed(notebook.cells[-1]) == "Correct.\n"
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output for output in outputs if output.get("name") == "stderr"] == []


def test_the_course_page_lists_every_lesson():
    listed = re.findall(r"`(\S+\.ipynb)`", (ROOT / "docs" / "course.md").read_text())
    assert listed == [path.name for path in LESSONS]
