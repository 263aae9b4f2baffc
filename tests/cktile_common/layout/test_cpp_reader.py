import re

import numpy as np
import pytest

from cktile_common.base.errors import InputError
from cktile_common.layout.cpp.reader import read_encoding
from cktile_common.layout.encoding import TileDistributionEncoding
from tests.support.pastes import COPY, NAMED, PLAIN, READABLE, REFUSED, with_m0

EXPECTED = TileDistributionEncoding(*COPY)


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
