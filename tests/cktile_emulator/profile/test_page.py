"""The profile's page, in Chromium."""

import pytest

from tests.cktile_emulator.profile import ladder
from tests.support.browser import browser, tab  # noqa: F401


@pytest.fixture
def page(tab, tmp_path):  # noqa: F811
    errors = []
    tab.on("pageerror", lambda error: errors.append(error))
    ladder.profile("swizzled").save(tmp_path / "profile.html")
    tab.set_viewport_size({"width": 1400, "height": 900})
    tab.goto((tmp_path / "profile.html").as_uri())
    yield tab
    assert errors == []


def test_a_line_and_its_instructions_find_each_other(page):
    page.locator("#source tr", has_text="narrow read").click()
    assert any("ds_read" in text for text in page.locator("#code .chosen").all_inner_texts())
    page.locator("#code tr", has_text="v_mfma").first.click()
    assert "amdgcn_mfma" in page.locator("#source .chosen").inner_text()


def test_a_bar_of_the_timeline_leads_to_its_instruction(page):
    page.locator('.lane a[data-kind="mfma"]').nth(10).click()
    assert "amdgcn_mfma" in page.locator("#source .chosen").inner_text()
    assert page.locator("#code").bounding_box()["y"] < 900


@pytest.mark.parametrize("width", [390, 1024])
def test_it_fits_the_window(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
