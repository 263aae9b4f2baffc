import re

import numpy as np
import pytest

from cktile_common.base.errors import CheckWarning, InputError, KernelError
from cktile_common.layout.encoding import TileDistributionEncoding
from tests.support.pastes import (
    BLOCK_GEMM,
    BRANCHING,
    COPY,
    MADE_BY_CK,
    NAMED,
    PLAIN,
    READABLE,
    REFUSED,
    with_m0,
)

EXPECTED = TileDistributionEncoding(*COPY)
read_encoding = TileDistributionEncoding.from_cpp


@pytest.mark.parametrize("name", READABLE)
def test_reads(name):
    assert read_encoding(READABLE[name]) == EXPECTED


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_with_the_cause(name):
    text, message = REFUSED[name]
    with pytest.raises(InputError, match=re.escape(message)):
        read_encoding(text)


def test_constants_fill_in_and_override():
    assert read_encoding(NAMED, {"M0": 2, "M1": np.int32(4), "M2": 8, "K0": 8, "K1": 8}) == EXPECTED
    assert read_encoding(with_m0("M", "int M = Problem::kM;"), {"M": 2}) == EXPECTED
    assert read_encoding(with_m0("16 / sizeof(T)"), {"sizeof( T )": 8}) == EXPECTED
    with pytest.raises(InputError, match="M must be an integer"):
        read_encoding(with_m0("M"), {"M": 2.0})


def test_two_different_encodings_are_not_guessed_between():
    assert read_encoding(f"{PLAIN};\n{PLAIN}") == EXPECTED
    with pytest.raises(InputError, match=r"2 different encodings \(lines 1, 8\)"):
        read_encoding(PLAIN + ";\n" + with_m0("4"))


def test_embedded_raked_and_warp_gemm_encodings_are_cks():
    assert len(MADE_BY_CK) > 40
    for text, constants, expected in MADE_BY_CK:
        assert read_encoding(text, constants) == TileDistributionEncoding(*expected), text


def test_a_warp_gemm_gives_its_lengths_and_its_layout():
    named_in_the_text = f"{BLOCK_GEMM}\nWarpGemm = fp16_16x16x16"
    assert read_encoding(named_in_the_text).hs_lengthss == ((4, 2, 1, 4, 4), (4, 2, 16))
    with pytest.raises(InputError, match=r"constants=\{'WarpGemm': 'fp16_32x32x8'\}"):
        read_encoding(BLOCK_GEMM)
    with pytest.raises(InputError, match=r"must be a warp GEMM.* not 'fp16_3x3x3'"):
        read_encoding(BLOCK_GEMM, {"WarpGemm": "fp16_3x3x3"})


def first_factor(constants, **options):
    return read_encoding(BRANCHING, constants, **options).hs_lengthss[0][0]


def test_known_conditions_are_followed():
    is_row = "is_same_v<Layout, Row>"
    assert first_factor({"Problem::kM": 6, is_row: 1}) == 6
    assert first_factor({"Problem::kM": 6, is_row: 0}) == 3
    assert first_factor({"Problem::kM": 4, is_row: 0}) == 16


def test_open_conditions_are_offered_by_name_once_the_numbers_are_there():
    with pytest.raises(InputError, match=r"^no value for Problem::kM"):
        first_factor({})
    with pytest.raises(InputError) as refusal:
        first_factor({"Problem::kM": 6})
    assert str(refusal.value).splitlines()[1:] == [
        "  7: MakeTile, if is_same_v<Layout, Row>",
        "  8: MakeTile, if not (is_same_v<Layout, Row>) and M > 4",
    ]
    assert first_factor({"Problem::kM": 6}, choose=8) == 3
    assert read_encoding(f"{BRANCHING} auto Other() {{ {PLAIN} }}", choose="Other") == EXPECTED


def test_a_variable_belongs_to_the_branch_that_returns_it():
    text = f"auto f() {{ auto d = {with_m0('4')}{{}}; if (0) return d; else return {PLAIN}{{}}; }}"
    assert read_encoding(text) == EXPECTED


def test_what_the_compiler_would_not_accept_is_told():
    with pytest.warns(CheckWarning, match=r"line 6: static_assert\(M % 2 == 0\) is false"):
        assert first_factor({"Problem::kM": 3}, choose=7) == 3
    with pytest.warns(CheckWarning, match="line 8: this branch is not taken, since M > 4 is false"):
        assert first_factor({"Problem::kM": 4}, choose=8) == 2
    with pytest.raises(KernelError, match=r"static_assert\(M > 1\) is false; so .* positive"):
        first_factor({"Problem::kM": 0}, choose=12)
