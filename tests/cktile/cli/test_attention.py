"""`cktile attention`, and the demo's attention."""

import json

import numpy as np
import pytest

from cktile._cli import main
from tests.cktile.kernels import reference


@pytest.fixture
def attend(tmp_path):
    def run(arrays, options=""):
        names = [str(tmp_path / f"{name}.npy") for name in "qkvo"]
        for name, array in zip(names, arrays, strict=False):
            np.save(name, array)
        status = main(["attention", *names[:3], "-o", names[3], *options.split()])
        return np.load(names[3]) if status == 0 else status

    return run


def test_gpt2(attend, capsys):
    *arrays, expected = reference.gpt2()
    assert abs(attend(arrays, "--causal --json") - expected).max() <= 2e-3
    assert json.loads(capsys.readouterr().out)["shape"] == [1, 4, 227, 64]


@pytest.mark.parametrize(
    ("form", "layout"),
    [
        (lambda x: x.swapaxes(1, 2), "BSHD"),
        (lambda x: x[0].swapaxes(0, 1), "bshd"),
        (lambda x: x[0], "bhsd"),
        (lambda x: x[0, 0], "bshd"),
    ],
)
def test_layouts(attend, form, layout):
    *arrays, expected = map(form, reference.gpt2())
    found = attend(arrays, f"--causal --layout {layout}")
    assert found.shape == expected.shape and abs(found - expected).max() <= 2e-3


@pytest.mark.parametrize(
    ("options", "meaning"),
    [
        ("--window 9,2", dict(window=(9, 2))),
        ("--window -1 3 --top-left", dict(window=(-1, 3), top_left=True)),
        ("--window=9,-1 --causal --scale 0.1", dict(window=(9, 0), scale=0.1)),
    ],
)
def test_windows(attend, options, meaning):
    q, k, v = (
        x[:, :1, :tokens] for x, tokens in zip(reference.gpt2()[:3], (20, 50, 50), strict=True)
    )
    expected, bound = reference.attention(q, k, v, **meaning)[0], reference.error_bound
    reference.assert_within(attend((q, k, v), options), expected, bound(q, k, v, "f2", **meaning))


@pytest.mark.parametrize(
    ("q", "options", "message"),
    [
        (np.zeros((4, 8)), "", "--dtype fp16"),
        (np.zeros(8, "f2"), "", "must be BHSD"),
        (np.zeros((4, 9), "f2"), "", "agree in dim"),
        (np.zeros((4, 8), "f2"), "--window 5", "LEFT,RIGHT"),
        (np.zeros((4, 8), "f2"), "--window 5,5 --causal", "hides all later keys"),
        (np.zeros((4, 8), "f2"), "--scale nan", "finite"),
    ],
)
def test_bad_input_gives_status_2(attend, capsys, q, options, message):
    assert attend((q, *np.zeros((2, 4, 8), "f2")), options) == 2
    assert message in capsys.readouterr().err


def test_the_demo_shows_attention(capsys):
    assert main(["demo", "--json"]) == 0
    assert 0 < json.loads(capsys.readouterr().out)["attention_error"] < 2e-3
