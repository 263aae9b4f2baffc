import re
from xml.etree import ElementTree

import numpy as np
import pytest

import cktile as ck
from tests.support import ck_tables as golden
from tests.support.pastes import COPY

SVG = "{http://www.w3.org/2000/svg}"
DSTR = ck.make_static_tile_distribution(ck.tile_distribution_encoding(*COPY))
PACKED = ck.make_naive_tensor_descriptor_packed((64, 64))
named = ck.tile_distribution_encoding.from_names


def hints(picture):
    return [title.text for title in ElementTree.fromstring(picture.to_svg()).iter(f"{SVG}title")]


def test_every_cell_shows_a_lane_that_holds_it_in_the_real_ck():
    cases, tables = golden.load("distributions")
    for case in cases:
        (grid,) = ck.tile_distribution_encoding(**case["encoding"]).show().grids
        x = tables[f"{case['name']}.x"]
        expected = np.full(case["x_lengths"], 64)
        np.minimum.at(expected, tuple(np.moveaxis(x, -1, 0)), np.indices(x.shape[:3])[1])
        assert np.array_equal(grid.labels.ravel(), expected.ravel()), case["name"]
        covered = np.zeros(grid.shades.shape, int)
        for top, left, height, width in grid.patches():
            covered[top : top + height, left : left + width] += 1
        assert (covered == 1).all()


def test_hints_name_the_owners():
    assert "[41, 16:24]: warp 1, lane 10, registers 8-15" in hints(DSTR.show())
    copies = named(r=dict(R=2), x=[dict(M=32)], p=["R M"])
    assert "[5]: warp 0, lanes 5, 37, register 0" in hints(copies.show())


def test_text_grid_and_picked_threads():
    assert re.search(r"^41 \| +b8 +b9 +b10 ", str(DSTR), re.MULTILINE)
    picked = DSTR.show(warp=1, lane=10).to_text()
    assert re.search(r"^41 \|( +\.){16} +8 +9 +10 +11 ", picked, re.MULTILINE)


def test_colour_only_where_it_is_wanted(monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[" in DSTR.show().to_text(color=True)
    assert "\x1b[" not in str(DSTR)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b[" not in DSTR.show().to_text(color=True)


def test_notebooks_get_a_plain_image():
    gemm = ck.WarpGemmDispatcher(ck.fp16, ck.fp16, ck.fp32, 32, 32, 8)
    mask = ck.make_generic_attention_mask_from_lr_window(-1, 0, 4096, 4096)
    for subject in (DSTR, DSTR.encoding, PACKED, gemm, mask, ck.diff(DSTR, DSTR)):
        tags = {each.tag for each in ElementTree.fromstring(subject._repr_svg_()).iter()}
        assert tags <= {SVG + tag for tag in ("svg", "g", "rect", "path", "text", "title")}


def test_a_large_tile_gets_an_overview_and_a_corner():
    large = named(x=[dict(A=8, B=4, C=8), dict(D=32, E=8)], p=["B", "C E"], y="A D")
    image = large.show().to_svg()
    assert "top left corner" in image and len(image) < 500_000


def test_an_oversized_tile_is_refused_but_still_prints():
    huge = named(x=[dict(A=64), dict(B=1 << 24)], p=["A"], y="B")
    with pytest.raises(ck.Error, match="at most 1,048,576 cells"):
        huge.show()
    assert huge._repr_svg_() is None
    assert "16777216" in str(ck.make_static_tile_distribution(huge))


def test_markup_and_control_codes_in_a_name_stay_text(tmp_path):
    name = "</script><b>\x1b[2J"
    picture = named(x=[{name: 64}], p=[[name]]).show()
    assert "</script><b>" in "".join(ElementTree.fromstring(picture.to_svg()).itertext())
    for suffix in ("svg", "html"):
        picture.save(tmp_path / f"a.{suffix}")
        assert "<b>" not in (tmp_path / f"a.{suffix}").read_text()
    assert "\x1b" not in picture.to_text()


def test_descriptor_offsets_padding_and_banks():
    desc = ck.transform_tensor_descriptor(
        ck.make_naive_tensor_descriptor((2, 3), (10, 1)),
        (ck.make_pass_through_transform(2), ck.make_right_pad_transform(3, 1)),
        ((0,), (1,)),
        ((0,), (1,)),
    )
    assert desc.show().to_text().splitlines()[-1].split() == ["1", "|", "10", "11", "12", "."]
    assert desc.show(color="bank").grids[0].labels.tolist() == [[0, 0, 1, -1], [5, 5, 6, -1]]


@pytest.mark.parametrize(
    ("stride", "target", "verdict"),
    [(32, "gfx942", "32-way"), (32, "gfx950", "16-way"), (33, "gfx942", "no conflict")],
)
def test_bank_conflicts_of_a_column(stride, target, verdict):
    column = named(x=[dict(M=32), dict(N=1)], p=["M"], y="N")
    desc = ck.make_naive_tensor_descriptor((32, 1), (stride, 1))
    picture = desc.show(distribution=column, dtype=ck.fp32, lds="read", target=target)
    assert verdict in picture.to_text()
    assert picture.grids[0].labels.max() == {"32": 32, "16": 16, "no": 1}[verdict[:2]]


def test_a_run_draws_its_bank_conflicts():
    @ck.kernel(block_size=32)
    def column(*, stride):
        ck.shared(ck.fp32, 32 * stride)[ck.get_thread_id() * stride] = 1.0

    picture = column.launch(grid=1, stride=32).bank_conflicts.show()
    assert re.search(r"test_pictures.py:\d+: ds_write_b32 .* 32-way", picture.to_text())
    assert picture.grids[0].labels[0, :2].tolist() == [32, -1]
    assert str(column.launch(grid=1, stride=33).bank_conflicts.show()) == "No LDS bank conflicts"


def test_windows_draw_themselves_while_tracing():
    texts = []

    @ck.kernel(block_size=256)
    def kernel(x: ck.Tensor):
        lds = ck.make_tensor_view(ck.shared(ck.fp16, 4096), PACKED)
        dram = ck.make_naive_tensor_view(x.data, x.lengths, x.strides, vector_length=4)
        for view, dstr in ((dram, DSTR), (lds, DSTR), (lds, None)):
            texts.append(ck.make_tile_window(view, (64, 64), (0, 0), dstr).show().to_text())

    kernel.bind(np.zeros((64, 64), np.float16), grid=1).ir()
    assert "4 x 4 fp16 (8 bytes) per lane" in texts[0]
    assert "ds_read_b128 on gfx942" in texts[1]
    assert "4095" in texts[2]


def test_a_warp_gemm_shows_what_feeds_an_element():
    a, b, c = ck.WarpGemmDispatcher(ck.fp16, ck.fp16, ck.fp32, 32, 32, 8).show(element=(6, 9)).grids
    assert [set(grid.labels[grid.labels >= 0]) for grid in (a, b, c)] == [{6, 38}, {9, 41}, {41}]


def test_bad_options_are_explained(tmp_path):
    with pytest.raises(ck.Error, match="color must be one of warp, lane, register"):
        DSTR.show(color="thread")
    with pytest.raises(ck.Error, match="warp must be from 0 to 3"):
        DSTR.show(warp=4)
    with pytest.raises(ck.Error, match=r"end it in \.svg"):
        DSTR.show().save(tmp_path / "a.png")
