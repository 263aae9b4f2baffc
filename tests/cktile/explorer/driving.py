"""What a user's hands do to the explorer."""

VIEWS = ("distribution", "window", "lds", "mfma", "mask")


def point(page, grid, row, column, rows, columns, click=False):
    """Moves the mouse to a cell. The axes take 34 and 16 pixels."""
    box = page.locator(f"#{grid} .viewport").bounding_box()
    x = box["x"] + 34 + (box["width"] - 36) * (column + 0.5) / columns
    y = box["y"] + 16 + (box["height"] - 18) * (row + 0.5) / rows
    (page.mouse.click if click else page.mouse.move)(x, y)


def copied(page, what):
    page.click(f"#copy-{what}")
    page.wait_for_selector("#toast:not(:empty)")
    return page.evaluate("navigator.clipboard.readText()")


def paste(page, text):
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.focus("#cpp")
    page.keyboard.press("Control+End")
    page.keyboard.press("Control+V")


def answer(page, name):
    return page.locator("#constants label").filter(has_text=name).locator("input, select")


def heading(page):
    return page.inner_text("#view-distribution h2").replace("\N{MULTIPLICATION SIGN}", "x")
