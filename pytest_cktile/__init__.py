"""cktile's pytest plugin: the `ck_backend` fixture.

pytest loads this in every run of every project, so it stands outside `cktile`, which it imports
only when a test asks for the fixture.
"""

from __future__ import annotations

import functools
from typing import Any

import pytest

_EVERY_KIND = ("emulator", "compiled", "hip", "cuda")
_HELP = (
    "backends for the ck_backend fixture, such as emulator:gfx90a, compiled or hip:0. One that is "
    "named must work. By default, every kind is tried, and those that are missing are skipped"
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cktile")
    group.addoption("--ck-backend", action="append", metavar="NAME[,NAME...]", help=_HELP)
    parser.addini("ck_backends", _HELP, type="args")


def _chosen(config: pytest.Config) -> list[str]:
    given = config.getoption("--ck-backend") or config.getini("ck_backends")
    names = (name.strip() for entry in given for name in entry.split(","))
    return list(dict.fromkeys(filter(None, names)))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # A project's own fixture or parameter of this name is left alone.
    if "_ck_backend_name" in metafunc.fixturenames:
        metafunc.parametrize("_ck_backend_name", _chosen(metafunc.config) or _EVERY_KIND)


@functools.cache
def _tried(name: str) -> Any:
    """The backend, once it has run an empty kernel, or why it cannot."""
    import cktile as ck
    from cktile._launch.backends import as_backend

    @ck.kernel(block_size=64)
    def nothing() -> None:
        pass

    try:
        backend = as_backend(name)
        nothing.launch(on=backend)
    except ck.Error as error:
        return f"{name} is not available: {error}"
    return backend


@pytest.fixture
def ck_backend(request: pytest.FixtureRequest, _ck_backend_name: str) -> Any:
    """Each cktile backend in turn, to pass as `on=`. Choose them with --ck-backend."""
    backend = _tried(_ck_backend_name)
    if isinstance(backend, str):
        if _chosen(request.config):
            pytest.fail(backend, pytrace=False)
        pytest.skip(backend)
    return backend
