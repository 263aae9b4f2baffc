"""`cktile show` reads an encoding in the forms that Python prints."""

import pytest

import cktile as ck
from cktile._cli._encodings import load_encoding

ENCODING = ck.tile_distribution_encoding(
    (2,), ((4,), (32, 2)), ((0, 2),), ((0, 0),), (1, 2), (0, 1)
)
SOURCE = """
dstr = make(ck.tile_distribution_encoding.from_names(
    r={"R": 2}, x=[dict(M=ROWS // 2), dict(N0=32, N1=V)],  # 1) rows
    p=["R N0"], y="M N1"))
raise SystemExit
"""


@pytest.mark.parametrize("text", [str(ENCODING), repr(ENCODING), f"<fp32 tile of {ENCODING}>"])
def test_printed_forms(text):
    assert load_encoding(text, ()).encoding == ENCODING


def test_a_file_is_read_and_not_run(tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text(SOURCE)
    assert load_encoding(str(path), ("ROWS // 2=4", "V=2")).encoding == ENCODING
    with pytest.raises(ck.InputError, match="-D 'ROWS // 2=4'"):
        load_encoding(str(path), ())


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("(x=[", "not closed"),
        ("(x=,)", "cannot read"),
        ("(z=1)", "cannot read"),
        ("(x=[dict(M=64)], p=['N'])", "names N"),
        (f"(x=[dict(M=64)], p=['M']) {ENCODING}", "2 different"),
        ("(x=" + "-" * 3000 + "1)", "cannot read"),
    ],
    ids=range(6),
)
def test_refusals(rest, message):
    with pytest.raises(ck.InputError, match=message):
        load_encoding(f"tile_distribution_encoding.from_names{rest}", ())
