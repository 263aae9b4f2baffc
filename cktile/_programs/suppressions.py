"""A file of findings that are known and accepted. docs/programs.md has its format."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from cktile_common.base.errors import InputError
from cktile_common.base.source import Location
from cktile_common.base.symbols import demangle, short_name
from cktile_common.runtime.results import FINDING_KINDS, Finding

VERSION = "1"
_KEYS = ("kind", "kernel", "line")
_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Suppression:
    """A finding must match all that it gives. `kernel` and `file` are patterns of the shell."""

    origin: str
    kind: str | None = None
    kernel: str | None = None
    file: str | None = None
    line: int | None = None

    def _names(self, symbol: str) -> bool:
        names = symbol, demangle(symbol), short_name(symbol), short_name(symbol).partition("<")[0]
        return any(fnmatchcase(name, self.kernel or "*") for name in names)

    def _covers(self, at: Location) -> bool:
        is_file = fnmatchcase(at.file, f"{self.file}") or fnmatchcase(at.file, f"*/{self.file}")
        return is_file and self.line in (None, at.line)

    def matches(self, kernel: str, finding: Finding) -> bool:
        return (
            self.kind in (None, finding.kind)
            and self._names(kernel)
            and (self.file is None or any(map(self._covers, finding.locations)))
        )


def _fields(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for word in shlex.split(text, comments=True):
        key, _, value = word.partition("=")
        if key not in (*_KEYS, "version") or not value:
            raise ValueError(f"{word!r} is none of kind=KIND, kernel=NAME and line=FILE:LINE")
        if key in fields:
            raise ValueError(f"{key} is given twice: write a line for each")
        fields[key] = value
    if fields.pop("version", VERSION) != VERSION:
        raise ValueError(f"this cktile reads suppressions of version {VERSION}. Upgrade cktile")
    return fields


def _suppression(origin: str, fields: dict[str, str]) -> Suppression:
    kind, file, line = fields.get("kind"), fields.get("line"), None
    if kind not in (None, *FINDING_KINDS):
        raise ValueError(f"no finding is of the kind {kind!r}: {', '.join(FINDING_KINDS)}")
    if file and ":" in file:
        file, _, number = file.rpartition(":")
        if not number.isdecimal():
            raise ValueError(f"{number!r} is no line number")
        line = int(number)
    return Suppression(origin, kind, fields.get("kernel"), file, line)


def read_suppressions(path: Path) -> list[Suppression]:
    with path.open("rb") as file:
        content = file.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise InputError(f"{path} is over 1 MiB, the limit for suppressions")
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as that") from None
    found = []
    for number, text in enumerate(lines, 1):
        try:
            if fields := _fields(text):
                found.append(_suppression(f"{path}:{number}", fields))
        except ValueError as error:
            raise InputError(f"{path}:{number}: {error}") from None
    return found
