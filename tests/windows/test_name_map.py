"""The pages that map CK to cktile name only what exists."""

import operator
import re
from pathlib import Path

import pytest

import cktile as ck


@pytest.mark.parametrize("page", ["ck-names.md", "differences.md"])
def test_every_name_on_the_page_exists(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    names = set(re.findall(r"\bck\.((?:ops\.)?\w+)", text))
    assert names
    for name in names:
        operator.attrgetter(name)(ck)
