"""Real C++ in the explorer, and that nothing a user has entered is lost."""

import cktile as ck
from tests.cktile.explorer.driving import answer, copied, heading, paste
from tests.support.pastes import BLOCK_GEMM, BRANCHING, COPY, NAMED, PLAIN, POLICY, with_m0

SHAPED = with_m0("S::Repeat_M", "using S = typename Problem::BlockShape;")


def test_unknown_names_are_asked_for(page):
    page.fill("#cpp", NAMED)
    assert "no value for M0, M1, M2, K0, K1" in page.inner_text("#cpp-fault")
    for name, value in dict(M0=2, M1=4, M2=8, K0=8, K1=8).items():
        answer(page, name).fill(str(value))
    found = ck.tile_distribution_encoding.from_cpp(copied(page, "cpp"))
    assert found == ck.tile_distribution_encoding(*COPY)


def test_an_embedded_encoding_waits_for_its_warp_gemm(page):
    page.fill("#cpp", BLOCK_GEMM)
    assert page.locator(".stale").count() == 1
    assert not page.is_visible("#which")
    answer(page, "WarpGemm").select_option("fp16_32x32x8")
    assert heading(page) == "128 x 128 tile: 4 warps x 64 lanes x 64 registers"


def test_branches_are_named_and_a_chosen_one_stays_chosen(page):
    page.fill("#cpp", BRANCHING)
    title = "MakeTile, if not (is_same_v<Layout, Row>) and M > 4"
    page.select_option("#which", label=f"{title} (line 8)")
    for m, rows, warning in ((6, 96, ""), (4, 64, "not taken"), (7, 96, "static_assert(M % 2")):
        answer(page, "Problem::kM").fill(str(m))
        assert (page.inner_text("#which-title"), heading(page).split()[0]) == (title, str(rows))
        assert warning in page.text_content("#encoding-warning")
        assert bool(warning) == page.is_visible("#encoding-warning")


def test_a_known_condition_is_followed(page):
    page.fill("#cpp", BRANCHING.replace("std::is_same_v<Layout, Row>", "false"))
    for m, rows in ((6, 96), (4, 512)):
        answer(page, "Problem::kM").fill(str(m))
        assert heading(page).startswith(f"{rows} ")


def test_equal_encodings_stay_two_choices(page):
    page.fill("#cpp", f"auto f() {{ {PLAIN} }} auto g() {{ {with_m0('M')} }}")
    page.select_option("#which", index=1)
    for m in (2, 4):
        answer(page, "M").fill(str(m))
        assert heading(page).startswith(f"{32 * m} ")


def test_constants_outlast_typing_editing_and_reloading(page):
    page.fill("#cpp", SHAPED)
    answer(page, "S::Repeat_M").fill("4")
    page.focus("#cpp")
    page.keyboard.press("Control+End")
    page.keyboard.type(";")
    assert heading(page).startswith("128 ")
    page.fill("#length-1-0", "8")
    page.reload()
    assert (heading(page).split()[0], page.input_value("#cpp")) == ("256", f"{SHAPED};")
    page.click("#cpp-again")
    assert (heading(page).split()[0], page.input_value("#name-1-0")) == ("128", "Repeat_M")


def test_an_answer_never_overrides_the_next_text(page):
    page.fill("#cpp", with_m0("M"))
    answer(page, "M").fill("8")
    page.fill("#cpp", with_m0("M", "constexpr int M = 4;"))
    assert heading(page).startswith("128 ")
    assert page.locator("#constants label").count() == 0


def test_a_second_paste_replaces_the_first_and_back_undoes_it(page):
    first = heading(page)
    paste(page, POLICY)
    paste(page, with_m0("4"))
    assert (heading(page).split()[0], page.input_value("#cpp")) == ("128", with_m0("4"))
    page.go_back()
    page.wait_for_function("(text) => document.getElementById('cpp').value === text", arg=POLICY)
    page.go_back()
    page.wait_for_function("!document.getElementById('cpp').value.includes('Problem')")
    assert heading(page) == first


def test_a_paste_with_no_encoding_says_so(page):
    paste(page, ";\nint main() {}")
    assert "found no tile_distribution_encoding<...> in what you pasted" in page.inner_text("aside")


def test_the_theme_outlasts_a_reload(page):
    page.click("#theme")
    page.reload()
    assert page.evaluate("document.documentElement.dataset.theme") == "dark"


def test_the_boxes_for_constants_are_in_the_window(page):
    page.set_viewport_size({"width": 1280, "height": 800})
    page.fill("#cpp", NAMED)
    box = page.locator("#constants").bounding_box()
    assert box["y"] + box["height"] < 800
