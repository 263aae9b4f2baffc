"""What was promised is still there, and nothing is promised by accident."""

import inspect

import pytest

import cktile as ck
from scripts.write_reference import DOCS, PAGES
from tests.project import surface

PROMISED = set(surface.SNAPSHOT.read_text().splitlines())


def test_every_promise_is_kept():
    """A line may be edited only to add an optional parameter at its end."""
    assert sorted(PROMISED - set(surface.lines())) == []


def test_every_public_name_is_promised():
    assert sorted(set(surface.lines()) - PROMISED) == [], "run `make reference`, or hide it"


def test_the_package_shows_only_its_exports():
    shown = {f"ck.{name}" for name in vars(ck) if name[0] != "_"}
    exported = {name for things in surface.areas().values() for name in things}
    assert shown - exported == {"ck.debug", "ck.ops", "ck.triton"}


def test_every_function_is_documented():
    things = {name: thing for area in surface.areas().values() for name, thing in area.items()}
    assert [name for name, x in things.items() if inspect.isfunction(x) and not x.__doc__] == []


@pytest.mark.parametrize("name", PAGES)
def test_reference_page_is_current(name):
    assert (DOCS / name).read_text(encoding="utf-8") == PAGES[name](), "run `make reference`"
