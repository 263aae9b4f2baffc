"""Cache keys: everything that the code generated from a Python function depends on."""

from __future__ import annotations

import dataclasses
import functools
import glob
import marshal
import os
import sys
from types import FunctionType
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from cktile_common.base.cache import digest
from cktile_common.base.packages import COMMON, EMULATOR, folder_of
from cktile_emulator.native.cpu import target_cpu


@functools.cache
def toolchain() -> str:
    return repr((llvmlite.__version__, llvm.get_process_triple(), target_cpu()))


@functools.cache
def file_digest(file: str) -> str:
    try:
        with open(file, "rb", buffering=0) as source:
            return digest(source.read())
    except (OSError, ValueError):  # With no source to go by, trust no earlier process.
        return os.urandom(16).hex()


@functools.cache
def our_sources() -> str:
    """A digest of every file in the packages that generated code can depend on.

    Following imports instead would miss relative and deferred ones, and leave stale code cached.
    """
    parts = [sys.version]
    for package in (COMMON, EMULATOR):
        top = folder_of(package)
        names = sorted(glob.glob("**/*.py", root_dir=top, recursive=True))
        # An installation may hold bytecode alone.
        for name in names or ["__init__.py"]:
            parts += [name, file_digest(top + name)]
    return digest(*parts)


def describe(value: Any) -> str:
    """Text that tells `value` from any other compile-time parameter, in every process."""
    if isinstance(value, FunctionType):
        code = value.__code__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        bound = [x for x in cells if x is not value], value.__defaults__, value.__kwdefaults__
        # The positions tell apart lambdas that share a line.
        place = digest(marshal.dumps(list(code.co_positions()), 0))
        return f"{value.__qualname__}:{file_digest(code.co_filename)}:{place}{describe(bound)}"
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
