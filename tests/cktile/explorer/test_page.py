"""Drives the explorer as a user does."""

import pytest

import cktile as ck
from cktile._explorer import build_page
from tests.support.pastes import COPY, NAMED, PLAIN, POLICY, with_m0

VIEWS = ("distribution", "window", "lds", "mfma", "mask")
MARKUP = "</script><b>x</b><!--"


def point(page, grid, row, column, rows, columns):
    """Moves the mouse to a cell. The axes take 34 and 16 pixels."""
    box = page.locator(f"#{grid} .viewport").bounding_box()
    x = box["x"] + 34 + (box["width"] - 36) * (column + 0.5) / columns
    page.mouse.move(x, box["y"] + 16 + (box["height"] - 18) * (row + 0.5) / rows)


def copied(page, what):
    page.click(f"#copy-{what}")
    page.wait_for_selector("#toast:not(:empty)")
    return page.evaluate("navigator.clipboard.readText()")


def test_pointing_at_an_element_and_at_a_lane(page):
    page.fill("#cpp", POLICY)
    point(page, "tile", 41, 19, 64, 64)
    text = page.inner_text("#inspector")
    assert "warp 1, lane 10, register 11" in text
    assert "row 41 = M0:1×32 + M1:1×8 + M2:1" in text  # noqa: RUF001
    assert "K13 [8]" in page.text_content("#diagram")
    point(page, "threads", 1, 10, 4, 64)
    assert "registers 8-15: [41, 16] to [41, 23]" in page.inner_text("#inspector")


def test_replication_is_visible(page):
    page.select_option("#preset", label="5. Copies in two warps")
    assert "warps 2-3, lane 38" in page.inner_text("#inspector")
    assert page.locator("#diagram .copy").count() == 1


def test_a_mistake_is_explained_beside_its_factor_and_can_be_mended(page):
    page.fill("#cpp", PLAIN.replace("sequence<0, 1>>", "sequence<1, 1>>"))
    assert "used twice, by the warp and the register" in page.inner_text("#factor-1-1")
    assert "no owner" in page.inner_text("#factor-1-0")
    assert page.locator(".stale").count() == 1
    page.select_option("#owner-1-1", "warp")
    page.select_option("#owner-1-0", "register")
    page.click("#order-1-0")
    assert page.locator(".stale, .faulty").count() == 0
    assert ck.tile_distribution_encoding.from_cpp(copied(page, "cpp")).ys_to_rhs_major == (1, 2)


def test_typing_a_length_keeps_the_keyboard(page):
    page.fill("#length-1-0", "")
    assert "whole length" in page.inner_text("#factor-1-0")
    page.keyboard.type("16")
    assert page.inner_text("#view-distribution h2").startswith("256 ")


def test_adding_and_removing_factors(page):
    page.click("#add-0")
    assert "4 warps" in page.inner_text("#view-distribution h2")
    page.get_by_label("Remove M0").click()
    page.get_by_label("Remove N0").click()
    assert ck.tile_distribution_encoding.from_cpp(page.input_value("#cpp")).x_lengths == (16, 4)
    assert "multiply to 8" in page.inner_text("#encoding-warning")


def test_unknown_names_are_asked_for(page):
    page.fill("#cpp", NAMED)
    assert "no value for M0, M1, M2, K0, K1" in page.inner_text("#cpp-fault")
    for name, value in dict(M0=2, M1=4, M2=8, K0=8, K1=8).items():
        page.locator("#constants").get_by_label(name).fill(str(value))
    found = ck.tile_distribution_encoding.from_cpp(copied(page, "cpp"))
    assert found == ck.tile_distribution_encoding(*COPY)


def test_choosing_among_several_encodings(page):
    page.fill("#cpp", PLAIN + with_m0("4"))
    page.select_option("#which", "1")
    assert page.inner_text("#view-distribution h2").startswith("128 ")


def test_stepping_through_a_window(page):
    page.fill("#cpp", PLAIN)
    page.click("#tab-window")
    page.get_by_label("Next access").click()
    assert "registers 8-15 and touches 8 segments: 1024 of their 1024" in page.inner_text(
        "#window-summary"
    )
    page.select_option("#order", "column")
    assert "16 accesses of 1 element" in page.inner_text("#view-window h2")


def test_padding_and_swizzle_mend_a_conflict(page):
    page.select_option("#preset", label="6. A row per lane: bank conflicts")
    page.click("#tab-lds")
    assert "ds_read_b128: 8-way conflict" in page.inner_text("#lds-verdict")
    for remedy in ("pad 8", "xor"):
        page.get_by_role("button", name=remedy).click()
        assert "no conflict" in page.inner_text("#lds-verdict")


def test_mfma_and_mask_views(page):
    page.click("#tab-mfma")
    point(page, "mfma-c", 6, 9, 32, 32)
    text = " ".join(page.inner_text("#mfma-inspector").split())
    assert "lands in lane 41, register 2" in text
    assert "4-7 lane 38, regs 0-3 lane 41, regs 0-3" in text
    page.click("#tab-mask")
    assert page.inner_text("#mask-verdict") == "128 tiles: 56 skipped, 16 edge, 56 full"


def test_the_keyboard_reaches_elements_and_views(page):
    point(page, "tile", 0, 0, 32, 32)
    page.focus("#tile")
    for key in ("Shift+ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    assert "Element [8, 1]" in page.inner_text("#inspector")
    page.focus("#tab-distribution")
    page.keyboard.press("ArrowLeft")
    assert page.is_visible("#view-mask")


@pytest.mark.parametrize(
    ("view", "choices", "expected"),
    [
        ("distribution", {}, "32 x 32 tile: 2 warps"),
        ("window", {}, "uses 512 bytes of 8 x 128"),
        ("window", {"order": "column"}, "8 x 1 fp16"),
        ("lds", {"swizzle": "on", "target": "gfx950"}, "ds_read_b64 on gfx950 has no conflict"),
        ("mfma", {"gemmVariant": "transposed C"}, "transposed C"),
        ("mask", {}, "e edge (16)"),
    ],
)
def test_copied_python_runs(page, capsys, view, choices, expected):
    page.click(f"#tab-{view}")
    for key, value in choices.items():
        page.select_option(f"#{key}", value)
    exec(copied(page, "python"), {})
    assert expected in capsys.readouterr().out


def test_a_link_restores_the_state(page):
    page.fill("#cpp", POLICY)
    page.click("#tab-lds")
    page.fill("#pad", "4")
    before, link = page.inner_text("main"), copied(page, "link")
    page.wait_for_url(link)
    page.goto("about:blank")
    page.goto(link)
    assert (page.inner_text("main"), page.input_value("#name-2-1")) == (before, "K1")


def test_a_version_1_link_opens(page, address):
    page.goto(f"{address}#v=1&view=window&encoding=[[],[[64,2]],[[1]],[[0]],[1],[1]]&bytes=4")
    page.get_by_text("1 access of 2 elements (8 bytes) per lane").wait_for()


@pytest.mark.parametrize("fragment", ["encoding=[[1],[[2", "encoding=[1,2]", "v=2"])
def test_a_damaged_link_says_so(page, address, fragment):
    page.goto(f"{address}#{fragment}")
    page.get_by_text("This link cannot be opened").wait_for()
    assert "is in warp" in page.inner_text("#inspector")


def test_markup_in_a_name_stays_text(page, tmp_path):
    encoding = ck.tile_distribution_encoding.from_names(x=[{MARKUP: 64}], p=[[MARKUP]])
    path = tmp_path / "named.html"
    path.write_text(build_page(encoding), encoding="utf-8")
    page.goto(path.as_uri())
    for _ in range(2):  # From the page's data, and then from a link.
        assert f"{MARKUP}:38" in page.inner_text("#inspector")
        assert page.locator("b:text-is('x')").count() == 0
        link = copied(page, "link")
        page.goto("about:blank")
        page.goto(link)


def test_odd_encodings_draw_in_every_view(page):
    odd = (
        "S<>, tuple<S<64, 3>>, tuple<S<1>>, tuple<S<0>>, S<1>, S<1>",
        "S<64>, tuple<>, tuple<S<0>>, tuple<S<0>>, S<>, S<>",
        "S<>, tuple<S<3>, S<5>, S<7>>, tuple<S<2>>, tuple<S<0>>, S<1, 3>, S<0, 0>",
        "S<>, tuple<S<128>, S<>>, tuple<S<1>>, tuple<S<0>>, S<>, S<>",
    )
    for arguments in odd:
        page.fill("#cpp", f"tile_distribution_encoding<{arguments}>")
        for view in VIEWS[2::-1]:
            page.click(f"#tab-{view}")
            text = page.inner_text("main")
            assert not any(word in text for word in ("NaN", "undefined", "last valid", "Infinity"))


def test_narrow_and_dark(page):
    page.set_viewport_size({"width": 380, "height": 700})
    page.click("#theme")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    for view in VIEWS:
        page.click(f"#tab-{view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380, view
