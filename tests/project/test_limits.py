"""Past each limit there is a refusal, which comes before memory or time runs out."""

import sys

import pytest

from tests.support.children import python

if sys.platform != "linux":
    pytest.skip("only Linux enforces a cap on address space", allow_module_level=True)

from tests.project.capped import CASES


@pytest.mark.parametrize("name", CASES)
def test_under_a_cap_of_4_gib(name):
    assert CASES[name][1] in python("-m", "tests.project.capped", name)
