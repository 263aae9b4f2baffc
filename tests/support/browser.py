import shutil

import pytest

from cktile._explorer import build_page


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs Chromium: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    path = tmp_path_factory.mktemp("explorer") / "explorer.html"
    path.write_text(build_page(), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def tab(browser):
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    return context.new_page()


@pytest.fixture
def page(tab, address):
    """A freshly opened explorer. A script error, a dialog or a request fails the test."""
    problems = []
    handlers = {
        "pageerror": lambda error: problems.append(error.stack),
        "dialog": lambda dialog: problems.append(dialog.message) or dialog.dismiss(),
        "request": lambda request: request.url.startswith("file:") or problems.append(request.url),
    }
    for event, handler in handlers.items():
        tab.on(event, handler)
    tab.set_viewport_size({"width": 1400, "height": 1000})
    tab.goto(address)
    yield tab
    tab.evaluate("location.protocol === 'file:' && localStorage.clear()")
    tab.goto("about:blank")
    for event, handler in handlers.items():
        tab.remove_listener(event, handler)
    assert problems == []
