import itertools
import json

import numpy as np
import pytest

import cktile as ck
from cktile_common.display.pictures.mask import tile_kinds
from tests.support.paths import DATA

CK_DATA = DATA / "ck"
CASES = json.loads((CK_DATA / "masks.json").read_text())["cases"]
OUT_OF_BOUND = np.load(CK_DATA / "masks.npz")["oob"]
TYPES = {"generic": ck.GenericAttentionMask, "simplified": ck.SimplifiedGenericAttentionMask}
from_window = ck.make_generic_attention_mask_from_lr_window


def build(case):
    mask_type = TYPES[case["kind"]]
    flags = {key: case[key] for key in ("is_masking", "is_local") if key in case}
    totals = case["y_total"], case["x_total"]
    if case["ctor"] == "lr_window":
        window = case["left"], case["right"], *totals, case["top_left"]
        coordinates = ck.make_generic_attention_mask_coordinates_from_lr_window(*window)
        assert list(coordinates) == case["coords"]
        return from_window(*window, mask_type=mask_type, **flags)
    if case["ctor"] == "totals":
        return mask_type(*totals, **flags)
    four = case["y"], case["x"], *totals
    return mask_type(four, **flags) if case["ctor"] == "coords" else mask_type(*four, **flags)


@pytest.mark.parametrize("name", sorted({case["name"] for case in CASES}))
def test_matches_the_real_ck(name):
    for case in (case for case in CASES if case["name"] == name):
        mask, rows, columns = build(case), case["y_total"], case["x_total"]
        assert mask.name == name
        hidden = mask.is_out_of_bound(*np.indices((rows + 2, columns + 2), sparse=True))
        expected = OUT_OF_BOUND[case["oob_start"] :][: hidden.size].reshape(rows + 2, columns + 2)
        assert np.array_equal(hidden, expected), case["id"]
        assert mask.is_out_of_bound(rows - 1, 0) is bool(expected[rows - 1, 0])
        for table in case["tiles"]:
            tile = height, width = table["tile"]
            tops, lefts = range(0, rows, height), range(0, columns, width)
            assert [list(mask.get_tile_range_along_x(i, *tile)) for i in tops] == table["range_x"]
            assert [list(mask.get_tile_range_along_y(j, *tile)) for j in lefts] == table["range_y"]
            edges = mask.is_edge_tile(*np.ix_(tops, lefts), *tile)
            assert ["".join(map(str, row)) for row in edges.astype(int)] == table["edge"]
            for top, splits in zip(tops, table.get("range_x_3_splits", ()), strict=False):
                found = [list(mask.get_tile_range_along_x(top, *tile, 3, n)) for n in range(3)]
                assert found == splits


def test_a_window_hides_what_its_definition_says():
    sizes = itertools.product((-1, 0, 2, 9), (-1, 0, 3), (1, 5, 8), (0, 5, 11), (True, False))
    for left, right, rows, columns, top_left in sizes:
        i, j = np.indices((rows, columns))
        ahead = j - i - (0 if top_left else columns - rows)
        expected = ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))
        mask = from_window(left, right, rows, columns, top_left)
        assert np.array_equal(mask.to_numpy(), expected)
        for (row, column), kind in np.ndenumerate(tile_kinds(mask, 2, 3)):
            visible = expected[2 * row : 2 * row + 2, 3 * column : 3 * column + 3]
            assert (not visible.any(), True, visible.all())[kind]


def test_text_picture():
    lines = str(from_window(-1, 0, 4, 2, top_left=False)).splitlines()
    assert lines[-4:] == ["0 | . .", "1 | . .", "2 | # .", "3 | # #"]


def test_small_numpy_integers_do_not_wrap():
    mask = from_window(-1, 0, 1000, 1000)
    assert mask.get_tile_range_along_x(np.uint8(200), np.uint8(128), 64) == (0, 384)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ck.GenericAttentionMask(1, 2, 3), "a mask takes"),
        (lambda: ck.GenericAttentionMask(4, -1), "x_total must be at least 0"),
        (lambda: ck.GenericAttentionMask(4, 2.5), "x_total must be an integer"),
        (lambda: ck.GenericAttentionMask(4, 4).get_tile_range_along_x(0, 4, 0), "tile width"),
    ],
)
def test_refusals(mistake, message):
    with pytest.raises(ck.KernelError, match=message):
        mistake()


@ck.kernel(block_size=64)
def ask(out: ck.Tensor, left: ck.int32, right: ck.int32, corner: ck.int32, *, variant):
    mask = from_window(left, right, 7, 5, corner == 0, **dict(variant))
    i, j = ck.get_lane_id() // 8, ck.get_lane_id() % 8
    for n, answer in enumerate(answers(mask, i, j)):
        out[n, ck.get_lane_id()] = ck.int32(answer)


def answers(mask, i, j):
    ranges = *mask.get_tile_range_along_x(i, 2, 3), *mask.get_tile_range_along_y(j, 2, 3)
    return mask.is_out_of_bound(i, j), mask.is_edge_tile(i, j, 2, 3), *ranges


@pytest.mark.parametrize(
    "variant",
    [
        {"is_masking": False},
        {"is_local": False},
        {"is_local": True},
        {"mask_type": ck.SimplifiedGenericAttentionMask},
    ],
)
def test_a_kernel_gets_the_host_s_answers(variant):
    for left, right, corner in itertools.product((-1, 2), (-1, 0), (0, 1)):
        out = np.zeros((6, 64), np.int32)
        ask.launch(out, left, right, corner, grid=1, variant=tuple(variant.items()))
        mask = from_window(left, right, 7, 5, corner == 0, **variant)
        assert np.array_equal(
            out, np.broadcast_arrays(*answers(mask, *np.divmod(np.arange(64), 8)))
        )
