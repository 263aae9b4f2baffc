"""The pages that map CK to cktile name only what exists."""

import operator
import re

import pytest

import cktile as ck
from tests.support.paths import ROOT


@pytest.mark.parametrize("page", ["ck-names.md", "differences.md"])
def test_every_name_on_the_page_exists(page):
    text = (ROOT / "docs" / page).read_text()
    names = set(re.findall(r"\bck\.((?:ops\.)?\w+)", text))
    assert names
    for name in names:
        operator.attrgetter(name)(ck)
