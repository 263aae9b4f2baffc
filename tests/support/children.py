"""Fresh processes, for what must not be tried in the one that runs the tests."""

import os
import subprocess
import sys

from tests.support.paths import ROOT

SOURCE_PATH = os.pathsep.join(str(ROOT / folder) for folder in (".", "emulator", "hip_backend"))


def python(*arguments, cwd=ROOT, prefix=(), **variables):
    """What the process prints. It must succeed. A variable that is None is unset."""
    env = {**os.environ, "PYTHONPATH": SOURCE_PATH, **variables}
    env = {name: str(value) for name, value in env.items() if value is not None}
    command = [*prefix, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
