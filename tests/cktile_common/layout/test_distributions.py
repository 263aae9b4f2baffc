import itertools
import re

import numpy as np
import pytest

import cktile as ck
from tests.support.tile_tables import (
    arrays,
    distribution,
    from_names,
    name_of,
    named_distribution,
    table,
)

CASES = table("distributions")["cases"]
SKETCH = ((1,), ((2, 4, 8), (8, 8)), ((1,), (1, 2)), ((1,), (2, 0)), (1, 2), (0, 1))
Encoding = ck.tile_distribution_encoding


def cases_of(op):
    return pytest.mark.parametrize("case", [c for c in CASES if c.get("op") == op], ids=name_of)


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_coordinates_spans_and_owners_match_ck(case):
    dstr = distribution(case["encoding"])
    expected = arrays("distributions")[case["name"] + ".x"]
    np.testing.assert_array_equal(dstr.coordinates(), expected, strict=False)
    assert dstr.coordinates().shape == expected.shape
    assert list(dstr.get_lengths()) == case["x_lengths"]
    assert list(dstr.y_lengths) == case["y_lengths"]
    assert list(map(list, dstr.get_distributed_spans())) == case["spans"]
    assert dstr.num_warps == case["warps"]
    for index in expected.reshape(-1, expected.shape[-1])[::397]:
        assert dstr.owners(*index) == list(map(tuple, np.argwhere((expected == index).all(-1))))
    if dstr.encoding.rs_lengths:
        replicas = arrays("distributions")[case["name"] + ".r"]
        for thread in np.ndindex(replicas.shape[:2]):
            ps = thread[-dstr.get_num_of_dimension_p() :]
            assert dstr.calculate_rs_index_from_ps_index(ps) == tuple(replicas[thread])
    for text in (repr(dstr.encoding), str(dstr.encoding)):
        assert eval(text, vars(ck)) == dstr.encoding


@cases_of("embed")
def test_embed_matches_ck(case):
    outer, inner = Encoding(**case["outer"]), Encoding(**case["inner"])
    assert ck.make_embed_tile_distribution_encoding(outer, inner) == Encoding(**case["encoding"])


@cases_of("reduce")
def test_reduce_matches_ck(case):
    assert named_distribution(case["of"]).reduce(case["dims"]) == distribution(case["encoding"])


def assert_selects(parent, found, begins):
    box = tuple(slice(o, o + n) for o, n in zip(found.y_origins, found.y_lengths, strict=True))
    selected = parent.coordinates()[:, :, parent.slots[box].ravel()]
    own = ck.make_static_tile_distribution(found.encoding).coordinates()
    np.testing.assert_array_equal(selected, own + begins)


@cases_of("slice")
def test_slice_matches_ck_where_ck_is_right(case):
    parent = named_distribution(case["of"])
    found = ck.slice_distribution_from_x(parent.encoding, case["begins"], case["ends"])
    assert found.encoding == Encoding(**case["encoding"])
    assert_selects(parent, found, case["begins"])
    box = [list(found.y_origins), list(found.y_lengths)]
    assert (box == [case["y_origins"], case["y_slice_lengths"]]) == case["consistent"]


def test_every_slice_is_right_or_refused():
    parent = from_names(x=[dict(A=2, B=3, L=2, C=2)], r=dict(R=32), p=["R L"], y="C A B")
    accepted = []
    for begin, end in itertools.combinations(range(25), 2):
        try:
            found = ck.slice_distribution_from_x(parent.encoding, (begin,), (end,))
        except ck.KernelError:
            continue
        assert found.encoding.x_lengths == (end - begin,)
        assert_selects(parent, found, (begin,))
        accepted.append((begin, end))
    halves = [itertools.combinations(range(at, at + 13, 4), 2) for at in (0, 12)]
    assert sorted(accepted) == sorted([(0, 24), *itertools.chain(*halves)])


def test_a_slice_through_a_warp_factor_names_it():
    dstr = from_names(
        x=[dict(M0=1, M1=4, M2=16), dict(N0=2, N1=2, N2=1, N3=4, N4=4)],
        p=["M1 N1", "N3 M2"],
        y="M0 N0 N2 N4",
    )
    with pytest.raises(ck.KernelError, match=r"N1 \(H1\[1\].*belongs to the warp"):
        dstr.slice((0, 0), (64, 16))


@pytest.mark.parametrize("case", [c for c in CASES if "raked" in c["name"]], ids=name_of)
def test_raked_patterns_match_ck(case):
    name, shuffled, *sizes = re.fullmatch(
        r"gemm_(\w+_raked)(_shuffled)?_b(\d+)_(\d+)x(\d+)_v(\d+)", case["name"]
    ).groups()
    pattern = ck.tile_distribution_encoding_pattern_2d(*map(int, sizes), name)
    if shuffled:
        assert pattern.make_shuffled_2d_static_tile_distribution() == distribution(case["encoding"])
    else:
        assert pattern.make_2d_static_tile_distribution() == distribution(case["encoding"])


def test_one_element_both_ways():
    encoding = Encoding(*SKETCH)
    dstr = ck.make_static_tile_distribution(encoding)
    assert encoding == Encoding.from_names(
        r=dict(R=1), x=[dict(M0=2, M1=4, M2=8), dict(N0=8, N1=8)], p=["M1", "M2 N0"], y="M0 N1"
    )
    assert dstr.get_lengths() == (64, 64)
    assert dstr.calculate_index(ps=(1, 10), ys=(1, 3)) == (41, 19)
    assert dstr.owners(41, 19) == [ck.Owner(warp=1, lane=10, register=11)]
    assert dstr.explain(41, 19) == "row 41 = M0:1*32 + M1:1*8 + M2:1 ; col 19 = N0:2*8 + N1:3"
    with pytest.raises(ck.KernelError, match="outside"):
        dstr.owners(64, 0)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (5, (0, 0), r"N0 \(H1\[0\].*twice.*nothing names N1"),
        (5, (0, 2), r"Y1 .*no H1\[2\]"),
        (5, (0, -1), r"no H1\[-1\]"),
        (4, (0, 2), "Y0 names the replication factor R0"),
        (4, (1, 3), "majors run from 0"),
        (4, (1,), "equally long"),
        (3, ((1,), (2,)), "same shape"),
        (1, ((2, 4, 8), (8, 8, 2)), r"N2 .*no owner"),
        (1, ((2, 0, 8), (8, 8)), r"M1 .*positive"),
        (1, ((2, 4, 8), (8, 2**40)), r"N1 .*int32"),
        (1, ((2, 4.0, 8), (8, 8)), r"hs_lengthss\[0\]"),
        (0, (2,), r"R0 .*no owner"),
        (0, 1, "rs_lengths"),
    ],
)
def test_an_invalid_encoding_names_the_fault(position, value, message):
    with pytest.raises(ck.KernelError, match=message):
        Encoding(*SKETCH[:position], value, *SKETCH[position + 1 :])


def test_a_misspelt_name_lists_the_factors():
    with pytest.raises(ck.KernelError, match="names M9, but the factors are M0, M1"):
        Encoding.from_names(x=[dict(M0=2, M1=64)], p=["M1"], y="M9")
