"""Cache keys: everything that the code generated from a Python function depends on."""

from __future__ import annotations

import dataclasses
import functools
import marshal
import os
import re
import sys
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from cktile_common.cache import digest
from emulator.native.cpu import target_cpu

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("emulator", "cktile_common")
_IMPORT = re.compile(r"^(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))", re.MULTILINE)


@functools.cache
def toolchain() -> str:
    return repr((llvmlite.__version__, llvm.get_process_triple(), target_cpu()))


@functools.cache
def _file_of(module: str) -> Path | None:
    if module.partition(".")[0] not in _PACKAGES:
        return None
    stem = _ROOT.joinpath(*module.split("."))
    return next((f for f in (stem.with_suffix(".py"), stem / "__init__.py") if f.is_file()), None)


@functools.cache
def _read(file: Path) -> tuple[str, frozenset[Path]]:
    """The file's digest, and the files of ours that it imports at its top level."""
    try:
        text = file.read_text(encoding="utf-8")
    except (OSError, ValueError):  # With no source to go by, trust no earlier process.
        return os.urandom(16).hex(), frozenset()
    files = set()
    for plain, package, names in _IMPORT.findall(text):
        files.add(_file_of(plain or package))
        if (found := _file_of(package)) and found.name == "__init__.py":
            files.update(_file_of(f"{package}.{name}") for name in re.findall(r"\w+", names))
    return digest(text), frozenset(found for found in files if found)


def file_digest(file: str) -> str:
    return _read(Path(file))[0]


@functools.cache
def sources(file: str) -> str:
    """A digest of a file and of all that it imports, directly or not, from our packages."""
    seen, pending = {Path(file)}, [Path(file)]
    while pending:
        found = _read(pending.pop())[1] - seen
        seen |= found
        pending += found
    return digest(sys.version, *sorted(_read(each)[0] for each in seen))


def describe(value: Any) -> str:
    """Text that tells `value` from any other compile-time parameter, in every process."""
    if isinstance(value, FunctionType):
        code = value.__code__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        bound = [x for x in cells if x is not value], value.__defaults__, value.__kwdefaults__
        # The positions tell apart lambdas that share a line.
        place = digest(marshal.dumps(list(code.co_positions()), 0))
        return f"{value.__qualname__}:{sources(code.co_filename)}:{place}{describe(bound)}"
    if isinstance(value, functools.partial):
        return describe((value.func, value.args, value.keywords))
    if isinstance(value, dict):
        return describe(sorted(map(describe, value.items())))
    if isinstance(value, (set, frozenset)):
        return describe(sorted(map(describe, value)))
    if isinstance(value, (tuple, list)):
        return f"({','.join(map(describe, value))})"
    text = repr(value)
    if " at 0x" not in text:
        return text
    if dataclasses.is_dataclass(value):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
        return type(value).__qualname__ + describe(fields)
    raise TypeError(f"{text} cannot be part of a cache key: give it a repr that states its value")
