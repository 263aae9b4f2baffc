import json
import webbrowser
from pathlib import Path

import pytest

from cktile._cli import main
from tests.support.pastes import PLAIN, POLICY, with_m0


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
