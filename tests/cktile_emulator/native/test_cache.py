"""Compiled code is reused when it may be, never when it may not, whatever the folder's state."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cktile_common.base.cache import Cache, cache_root, digest
from cktile_emulator.native import i32, native
from cktile_emulator.native.cpu import target_cpu
from cktile_emulator.native.fingerprint import describe
from tests.support.paths import ROOT

PROGRAM = """
from cktile_common.base.cache import on_compile
from cktile_emulator.native import i32, native
from cktile_emulator.helper import step

compiled = []
with on_compile(compiled.append):
    print(native(i32, i32)(lambda x: step(x)).callable()(40), len(compiled))
"""


class Install:
    """A private copy of the native package, with a helper that tests edit."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        for name in ("emulator/cktile_emulator/native", "cktile_common"):
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, folder / name.removeprefix("emulator/"), ignore=skipped)
        (folder / "cktile_emulator/__init__.py").touch()
        (folder / "main.py").write_text(PROGRAM)
        (folder / "cktile_emulator/helper.py").write_text(
            # Following top-level imports by name would miss this one.
            "def step(x):\n    from . import amounts\n    return x + amounts.STEP\n"
        )
        self.write_amounts("STEP = 1")

    def write_amounts(self, text):
        (self.folder / "cktile_emulator/amounts.py").write_text(text)

    def start(self, **env):
        env = {**os.environ, "PYTHONPATH": "", "CKTILE_CACHE_DIR": str(self.cache), **env}
        command = [sys.executable, "-B", "main.py"]
        return subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.PIPE)

    def run(self, **env):
        """The program's result, and how many functions it compiled."""
        return tuple(map(int, self.start(**env).communicate(timeout=120)[0].split()))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


def test_only_a_change_of_code_or_cpu_recompiles(install):
    assert [install.run(), install.run()] == [(41, 1), (41, 0)]
    install.write_amounts("STEP = 2")
    assert install.run() == (42, 1)
    install.write_amounts("STEP = 2  # The same code.")
    assert install.run() == (42, 0)
    assert install.run(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=",") == (42, 1)


@pytest.mark.parametrize("damage", [lambda x: x[:-9], lambda x: x[:99] + b"\xff" * 9 + x[108:]])
def test_damage_is_mended(install, damage):
    install.run()
    for entry in (install.cache / "native").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [install.run(), install.run()] == [(41, 1), (41, 0)]


def test_processes_may_start_together_on_a_cold_cache(install):
    started = [install.start() for _ in range(4)]
    assert [process.communicate(timeout=120)[0].split()[0] for process in started] == [b"41"] * 4
    assert install.run() == (41, 0)


def test_a_folder_that_cannot_be_written_only_costs_time(install):
    install.cache.write_text("a file is in the way")
    assert [install.run(), install.run()] == [(41, 1), (41, 1)]


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")
def test_without_a_home_only_a_private_temporary_folder_will_do(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.delenv("CKTILE_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cache = Cache("test")
    cache.put(digest("key"), b"data")
    assert cache.get(digest("key")) == b"data" and cache_root().parent == tmp_path
    cache_root().chmod(0o777)
    assert cache.get(digest("key")) is None


def test_an_entry_under_another_key_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTILE_CACHE_DIR", str(tmp_path))
    cache, first, second = Cache("test"), digest("a", "b"), digest("ab", "")
    cache.put(first, b"")
    shutil.copy(tmp_path / "test" / first, tmp_path / "test" / second)
    assert (cache.get(first), cache.get(second)) == (b"", None)


def test_an_overfull_folder_loses_its_oldest_entries_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTILE_CACHE_DIR", str(tmp_path))
    cache, keys = Cache("test"), [digest(str(age)) for age in range(6)]
    for age, key in enumerate(keys):
        cache.put(key, bytes(1000))
        os.utime(tmp_path / "test" / key, (0, 100 - age))
    (notes := tmp_path / "test/notes").write_bytes(bytes(9000))
    os.utime(notes, (0, 0))
    Cache("test", most_bytes=5000).put(digest("new"), b"")
    assert [key for key in keys if cache.get(key)] == keys[:2] and notes.exists()


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_compile_together_and_a_fork_among_them_works(tmp_path, monkeypatch):
    monkeypatch.setenv("CKTILE_CACHE_DIR", str(tmp_path))
    scale = native(i32, i32)(lambda x, *, factor: x * factor)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: scale.callable(factor=n // 2)(3), range(40))
        if (child := os.fork()) == 0:
            try:
                os._exit(scale.callable(factor=33)(3))
            finally:
                os._exit(1)
        assert list(results) == [n // 2 * 3 for n in range(40)]
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 99


def test_parameters_are_told_apart_by_value():
    def adding(n):
        return lambda x: x + n

    values = [1, True, 1.0, "1", (1,), {1: 2}, adding(1), adding(2), lambda: 1, lambda: 2]
    assert len({describe(value) for value in values}) == len(values)
    assert describe(adding(1)) == describe(adding(1))
    with pytest.raises(TypeError, match="cannot be part of a cache key"):
        describe(object())


def test_the_cpu_is_numbas():
    from numba.core.registry import cpu_target

    assert target_cpu() == cpu_target.target_context.codegen().magic_tuple()[1:]
