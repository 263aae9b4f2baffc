"""Against the first release: kernels with no fence, as CPU time on one thread with checks on"""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import ROOT, Figure, rounded

COMMIT = "7019e6f"
TIMER = Path(__file__).with_name("timed_kernels.py")
ROUNDS = 7
NOISE = 1.05


def _start(checkout: Path | str) -> subprocess.Popen[str]:
    environment = {**os.environ, "PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return subprocess.Popen([sys.executable, "-P", TIMER], env=environment, **pipes)


def _ask(child: subprocess.Popen[str], case: str = "") -> object:
    print(case, file=child.stdin, flush=True)
    return json.loads(child.stdout.readline())


def figures() -> Iterator[Figure]:
    archive = subprocess.run(["git", "archive", COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        yield Figure("all", None, detail=f"needs a clone that has commit {COMMIT}")
        return
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
            tar.extractall(folder, filter="data")
        with _start(folder) as old, _start(ROOT) as new:
            for case in _ask(new):
                # They take turns, so that a busy spell slows both alike.
                times = [(_ask(old, case), _ask(new, case)) for _ in range(ROUNDS)]
                then, now = map(min, zip(*times, strict=True))
                detail = f"{rounded(now * 1e3)} ms, and {rounded(then * 1e3)} ms then"
                yield Figure(case, now / then, "x", NOISE, detail=detail)
