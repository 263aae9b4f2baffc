"""Formats the message that a lane's `printf` sends: its format, then its arguments, in words."""

from __future__ import annotations

import ctypes
import functools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

WORD = 8
_CONVERSION = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\*|\d{0,6})(?:\.(?P<precision>\*|\d{0,6}))?"
    rb"(?P<length>hh|h|ll|l|j|z|t|L)?(?P<kind>[diouxXfFeEgGaAcspn%])"
)
_WIDEST = 1 << 20
_INTEGER_BITS = {b"hh": 8, b"h": 16, None: 32}


@dataclass(frozen=True)
class Printed:
    text: bytes
    format: bytes
    arguments: tuple[Any, ...]


@functools.cache
def _snprintf() -> Any:
    function = ctypes.CDLL(None).snprintf
    function.argtypes = ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p
    return function


def _by_c(conversion: bytes, value: Any) -> bytes:
    buffer = ctypes.create_string_buffer(_snprintf()(None, 0, conversion, value) + 1)
    _snprintf()(buffer, len(buffer), conversion, value)
    return buffer.raw[:-1]


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def word(self) -> int:
        self._position += WORD
        return int(struct.unpack_from("<Q", self._data, self._position - WORD)[0])

    def integer(self, bits: int, is_signed: bool) -> int:
        low = self.word().to_bytes(WORD, "little")[: bits // 8]
        return int.from_bytes(low, "little", signed=is_signed)

    def string(self) -> bytes:
        """It is sent whole, padded to words."""
        text = self._data[self._position :].partition(b"\0")[0]
        self._position += (len(text) // WORD + 1) * WORD
        return text


def _pieces(template: bytes, reader: _Reader, arguments: list[Any]) -> Iterator[bytes]:
    done = 0
    for found in _CONVERSION.finditer(template):
        yield template[done : found.start()]
        done, kind, conversion = found.end(), found["kind"], b"%" + found["flags"]
        for lead, size in ((b"", found["width"]), (b".", found["precision"])):
            if size == b"*":
                number = max(min(reader.integer(32, True), _WIDEST), -_WIDEST)
                size = None if lead and number < 0 else b"%d" % number
            conversion += b"" if size is None else lead + size
        value: Any
        if kind == b"%":
            yield kind
            continue
        if kind == b"s":
            value = ctypes.c_char_p(reader.string())
        elif kind in b"fFeEgGaA":
            value = ctypes.c_double.from_buffer_copy(reader.word().to_bytes(WORD, "little"))
        elif kind in b"cpn":
            value = ctypes.c_uint64(reader.word())
        else:
            bits = _INTEGER_BITS.get(found["length"], 64)
            value, kind = ctypes.c_int64(reader.integer(bits, kind in b"di")), b"ll" + kind
        arguments.append(value.value)
        yield b"" if kind == b"n" else _by_c(conversion + kind, value)
    yield template[done:]


def format_message(data: bytes) -> Printed:
    """Where the arguments run out the text ends, as it does in HIP's runtime."""
    reader, text, arguments = _Reader(data), bytearray(), list[Any]()
    template = reader.string()
    try:
        for piece in _pieces(template, reader, arguments):
            text += piece
    except struct.error:
        pass
    return Printed(bytes(text), template, tuple(arguments))
