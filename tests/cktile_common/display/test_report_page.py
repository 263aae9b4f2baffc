"""The HTML report in Chromium."""

import pytest

from tests.cktile_common.display.reported import NAME, faulty_run
from tests.support.browser import browser as package_browser

browser = pytest.fixture(scope="module")(package_browser.__wrapped__)


@pytest.fixture(scope="module")
def page(browser, tmp_path_factory):
    """A script error or a request for anything else fails the tests."""
    path, problems = tmp_path_factory.mktemp("report") / "report.html", []
    faulty_run().report().save(path)
    tab = browser.new_context(offline=True, viewport={"width": 1400, "height": 1000}).new_page()
    tab.on("pageerror", problems.append)
    tab.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    tab.goto(path.as_uri())
    yield tab
    assert problems == []


def test_names_stay_text(page):
    assert page.locator("b").count() == 0
    for part in ("article", "figcaption", "table"):
        assert NAME in page.inner_text(part)


def test_a_finding_stands_beside_its_lines_and_links_to_them(page):
    card, table = (page.locator(part).bounding_box() for part in ("article", "table"))
    assert card["x"] + card["width"] <= table["x"] and table["y"] < card["y"] + card["height"]
    page.locator("dt:text('write') + dd a").first.click()
    row = page.inner_text("tr:target")
    assert "stage[t * 32] = value" in row and "32-way" in row and "1 write" in row


@pytest.mark.parametrize(
    "row, column, value, color",
    [
        (0, 0, "0", "440154"),
        (1, 35, "99", "fde725"),
        (0, 1, "NaN", "e4002b"),
        (1, 63, "no value", "ececec"),
    ],
)
def test_a_heat_map_shows_and_reads_out_each_element(page, row, column, value, color):
    image = page.locator("figure img")
    cell = image.bounding_box()["width"] / 64
    image.hover(position={"x": (column + 0.5) * cell, "y": (row + 0.5) * cell})
    assert page.inner_text("output") == f"[{row}, {column}] = {value}"
    pixel = """(image, [x, y]) => {
        const context = new OffscreenCanvas(64, 2).getContext("2d");
        context.drawImage(image, 0, 0);
        return [...context.getImageData(x, y, 1, 1).data];
    }"""
    assert bytes(image.evaluate(pixel, [column, row])[:3]).hex() == color


def test_a_heat_map_can_be_read_by_keyboard(page):
    page.locator("figure img").hover(position={"x": 1, "y": 1})
    page.focus("figure img")
    for key in ("ArrowDown", *["Shift+ArrowRight"] * 4, *["ArrowRight"] * 3):
        page.keyboard.press(key)
    assert page.inner_text("output") == "[1, 35] = 99"
    assert page.is_visible(".cursor")


def test_a_narrow_window_does_not_scroll_sideways(page):
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    page.set_viewport_size({"width": 1400, "height": 1000})
