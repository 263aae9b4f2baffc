import json
import webbrowser
from pathlib import Path

import pytest

from cktile._cli import main
from tests.support.pastes import BLOCK_GEMM, BRANCHING, PLAIN, POLICY, encoding_in_cpp, with_m0


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "cp1252"])
def test_show_reads_a_file(codec, capsys):
    Path("policy.hpp").write_text("// café\n" + POLICY, encoding=codec)
    assert main(["show", "policy.hpp"]) == 0
    assert capsys.readouterr().out.startswith("64 x 64 tile: 4 warps x 64 lanes x 16 registers")


@pytest.mark.parametrize(
    ("name", "start"), [("a.html", "<!doctype html>"), ("a.svg", "<svg"), ("a.txt", "128 x 64")]
)
def test_show_writes_each_format(name, start, capsys):
    assert main(["show", with_m0("M"), "-D", "M=4", "-o", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lengths"] == [128, 64]
    assert Path(name).read_text(encoding="utf-8").startswith(start)


def test_the_page_starts_on_the_encoding(page):
    assert main(["show", with_m0("4"), "-o", "a.html"]) == 0
    page.goto(Path("a.html").resolve().as_uri())
    assert page.inner_text("#view-distribution h2").startswith("128 ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.hpp"], "neither a file nor"),
        (["."], "directory"),
        ([with_m0("M")], "-D 'M=4'"),
        ([PLAIN, "-D", "M"], "NAME=INTEGER"),
        ([PLAIN, "-o", "a.png"], "end it in .html"),
        ([PLAIN, "-o", "nowhere/a.svg"], "no directory"),
        ([PLAIN.replace("<0, 1>", "<1, 1>")], "used twice"),
        ([with_m0("100000"), "-o", "a.html"], "at most"),
    ],
)
def test_bad_input(arguments, message, capsys):
    assert main(["show", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


@pytest.mark.parametrize("has_browser", [True, False])
def test_explore_opens_the_page_or_says_where_it_is(has_browser, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr("cktile._cli.explore.cache_root", Path.cwd)
    monkeypatch.setattr(webbrowser, "open", lambda address: opened.append(address) or has_browser)
    assert main(["explore"]) == 0
    (path,) = Path.cwd().rglob("*.html")
    assert opened == [path.as_uri()]
    assert capsys.readouterr().out.startswith("Opened" if has_browser else "Open this")


def test_a_warp_gemm_and_a_branch_are_chosen_on_the_command_line(capsys):
    assert main(["show", BLOCK_GEMM]) == 2
    assert "-D 'WarpGemm=fp16_32x32x8'" in capsys.readouterr().err
    assert main(["show", BLOCK_GEMM, "-D", "WarpGemm=fp16_32x32x8"]) == 0
    assert capsys.readouterr().out.startswith("128 x 128 tile: 4 warps x 64 lanes x 64 registers")
    assert main(["show", BRANCHING, "-D", "Problem::kM=3", "--choose", "7"]) == 0
    assert "warning: line 6: static_assert(M % 2 == 0) is false" in capsys.readouterr().err


def test_an_outer_part_alone_is_not_taken_for_a_tile(capsys):
    outer = encoding_in_cpp(((), ((2, 2), (2, 2)), ((1, 2),), ((1, 1),), (1, 2), (0, 0)))
    assert main(["show", outer]) == 0
    assert "multiply to 4, not 64" in capsys.readouterr().err


def test_the_page_keeps_the_text_its_names_and_its_constants(page):
    assert main(["show", POLICY, "-D", "kMPerBlock=128", "-o", "a.html"]) == 0
    page.goto(Path("a.html").resolve().as_uri())
    assert page.inner_text("#view-distribution h2").startswith("128 ")
    assert (page.input_value("#cpp"), page.input_value("#name-2-1")) == (POLICY, "K1")
    assert page.get_by_label("kMPerBlock").input_value() == "128"


def test_explore_leaves_open_questions_to_the_page(page):
    assert main(["explore", BLOCK_GEMM, "-o", "a.html"]) == 0
    page.goto(Path("a.html").resolve().as_uri())
    assert "no value for WarpGemm" in page.inner_text("#cpp-fault")
