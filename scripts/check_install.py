"""Installs cktile as a user would, and runs it from outside the checkout.

Usage: check_install.py [wheel] [sdist] [git]. With no argument it tries all three.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SHIPPED = """
import importlib.metadata, importlib.resources, pathlib, sys
import cktile as ck
assert pathlib.Path(ck.__file__).is_relative_to(pathlib.Path(sys.prefix).resolve()), ck.__file__
assert (importlib.resources.files("cktile") / "py.typed").is_file()
installed = {file.parts[0] for file in importlib.metadata.files("cktile")} - {".."}  # ../bin
assert all(name.startswith(("cktile", "pytest_cktile")) for name in installed), installed
a = __import__("numpy").ones((32, 32), "float16")
assert "mfma" in ck.ops.gemm.bind(a, a).hip_source("gfx942")
"""


def requirement(kind: str, folder: Path) -> str:
    if kind == "git":
        return f"git+{ROOT.as_uri()}"
    command = [sys.executable, "-m", "build", f"--{kind}", "--outdir", folder / "dist", ROOT]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return str(next((folder / "dist").iterdir()))


def check(kind: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        venv.create(folder / "venv", with_pip=True)
        tools = folder / "venv" / "bin"
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        for command in (
            [tools / "python", "-m", "pip", "install", "--quiet", requirement(kind, folder)],
            [tools / "cktile", "demo"],
            [tools / "cktile", "explore", "-o", "explorer.html"],
            [tools / "python", "-c", SHIPPED],
        ):
            subprocess.run(command, check=True, cwd=folder, env=environment)
        print(f"{kind}: installs and runs")


if __name__ == "__main__":
    for kind in sys.argv[1:] or ("wheel", "sdist", "git"):
        check(kind)
