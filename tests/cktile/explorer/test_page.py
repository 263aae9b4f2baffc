"""Drives the explorer as a user does."""

import pytest

import cktile as ck
from cktile._explorer import build_page
from tests.cktile.explorer.driving import VIEWS, copied, point
from tests.support.pastes import PLAIN, POLICY

MARKUP = "</script><b>x</b><!--"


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


def test_a_click_pins_and_the_link_keeps_the_pin(page):
    point(page, "tile", 3, 5, 32, 32, click=True)
    point(page, "tile", 9, 9, 32, 32)
    page.reload()
    assert "Element [3, 5]" in page.inner_text("#inspector")
    point(page, "threads", 1, 10, 2, 64, click=True)
    page.reload()
    assert "Warp 1, lane 10" in page.inner_text("#inspector")
    page.click("#unpin")
    point(page, "tile", 9, 9, 32, 32)
    assert "Element [9, 9]" in page.inner_text("#inspector")


def test_coordinates_can_be_typed(page):
    page.fill("#at-element", "[30, 7]")
    assert "Element [30, 7]" in page.inner_text("#inspector")
    page.fill("#at-element", "32, 7")
    assert page.get_attribute("#at-element", "aria-invalid") == "true"
    page.click("#tab-mfma")
    page.fill("#at-result", "6 9")
    assert "lands in lane 41, register 2" in page.inner_text("#mfma-inspector")


def test_a_lanes_elements_are_listed_to_the_end(page):
    page.fill("#cpp", PLAIN.replace("<2, 4", "<16, 4"))
    page.fill("#at-thread", "0, 0")
    assert "registers 120-127: [480, 0] to [480, 7]" in page.inner_text("#inspector")


@pytest.mark.parametrize("size", [(1024, 768), (390, 844)])
def test_the_answer_is_in_the_window(page, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    page.reload()
    for view in VIEWS:
        page.click(f"#tab-{view}")
        box = page.locator(f"#view-{view} .answer").bounding_box()
        assert box["y"] + min(box["height"], 120) <= size[1] + 1, view


def test_lanes_are_numbered_on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 844})
    page.evaluate("""() => {
        window.drawn = new Set();
        CanvasRenderingContext2D.prototype.fillText = function (text) {
            if (this.canvas.closest("#mfma-c")) drawn.add(String(text));
        };
    }""")
    page.click("#tab-mfma")
    assert page.evaluate("drawn.has('41')")  # No axis goes as far as that.


def test_no_button_drops_the_keyboard(page):
    def press(button):
        button.focus()
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.checkVisibility()"), button
        assert page.evaluate("document.activeElement.tagName") != "BODY", button

    page.fill("#cpp", PLAIN.replace("<2, 4", "<8, 4"))
    for _ in range(6):
        press(page.locator("#view-distribution").get_by_text("Zoom in"))
    page.fill("#at-element", "1, 1")
    for button in (
        "#unpin",
        "[aria-label='Remove M0']",
        "#tab-lds",
        "#layout-true-off",
        "#tab-mfma",
    ):
        press(page.locator(button))
    press(page.get_by_text("Explore A"))


def test_copied_python_keeps_the_windows_settings(page, capsys):
    page.click("#tab-window")
    page.select_option("#segment", "32")
    for control in ("access", "warp"):
        page.fill(f"#{control}", "1")
    exec(copied(page, "python"), {})
    printed = capsys.readouterr().out
    assert "Warp 1." in printed
    assert "Access 1 uses 512 bytes of 16 x 32" in printed


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ("S<>, tuple<S<64, 8>>, tuple<S<1>>, tuple<S<0>>, S<1>, S<1>", "has no conflict"),
        ("S<>, tuple<S<8>, S<8>, S<64>>, tuple<S<1, 2>>, tuple<S<0, 0>>, S<3>, S<0>", "8-way"),
    ],
)
def test_copied_python_shows_the_banks_of_any_rank(page, capsys, arguments, verdict):
    page.fill("#cpp", f"tile_distribution_encoding<{arguments}>")
    page.click("#tab-lds")
    assert verdict.removeprefix("has ") in page.inner_text("#lds-verdict")
    exec(copied(page, "python"), {})
    assert verdict in capsys.readouterr().out


def test_copied_python_runs_when_two_factors_share_a_name(page, capsys):
    page.fill("#name-1-0", "N1")
    exec(copied(page, "python"), {})
    assert "32 x 32 tile" in capsys.readouterr().out


def test_a_layout_too_large_for_lds_says_so(page):
    page.fill("#cpp", PLAIN.replace("<2, 4", "<32, 4"))
    page.click("#tab-lds")
    assert "131,072 bytes, and a block on gfx942 has 65,536" in page.inner_text("#lds-overflow")
    page.select_option("#target", "gfx950")
    assert not page.is_visible("#lds-overflow")
