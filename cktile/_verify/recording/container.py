"""The outer layer of a `.ckrun` file. Its layout is fixed for good; see docs/recordings.md."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
import struct
import zlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from cktile_common.base.errors import InputError

MAGIC = b"\x89CKRUN\r\n"
VERSION = 1
MAX_HEADER_BYTES = 1 << 26
MAX_PAYLOAD_BYTES = 1 << 31
MAX_NESTING = 256
PREFIX = struct.Struct("<8sI4Q")
"""Magic and version; then the stored and the inflated size of the header, and of the payload."""
_CHECKSUM_BYTES = 32
_MAX_FILE_BYTES = MAX_HEADER_BYTES + MAX_PAYLOAD_BYTES + (1 << 24)


def _check_sizes(header: int, payload: int) -> None:
    for what, size, most in (
        ("IR", header, MAX_HEADER_BYTES),
        ("data", payload, MAX_PAYLOAD_BYTES),
    ):
        if size > most:
            raise InputError(
                f"a recording holds at most {most >> 20} MiB of {what}, and this one has "
                f"{size >> 20}. Record a smaller problem"
            )


def pack(header: Any, payload: Sequence[Any]) -> list[bytes]:
    """The file's parts. `payload` holds buffers of bytes."""
    text, size = json.dumps(header, separators=(",", ":")).encode(), sum(map(len, payload))
    _check_sizes(len(text), size)
    deflate, stored = zlib.compressobj(), zlib.compress(text)
    data = [*map(deflate.compress, payload), deflate.flush()]
    parts = [PREFIX.pack(MAGIC, VERSION, len(stored), len(text), sum(map(len, data)), size)]
    parts += [stored, *data]
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return [*parts, checksum.digest()]


def _inflate(stored: memoryview, size: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(stored, size + 1)
    except zlib.error:
        raise InputError("it is damaged: its compressed data is invalid") from None
    if len(data) != size or not inflater.eof or inflater.unused_data:
        raise InputError("it is damaged: a part does not have its stated size")
    return data


def _parse(text: bytes) -> Any:
    outside_strings = b"".join(re.sub(rb"\\.", b"", text).split(b'"')[::2])
    signs = np.frombuffer(re.sub(rb"[^\[\]{}]+", b"", outside_strings), np.uint8)
    steps = np.where(np.isin(signs, list(b"[{")), np.int8(1), np.int8(-1))
    if np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_NESTING:
        raise InputError(f"its header nests more than {MAX_NESTING} deep")
    try:
        return json.loads(text.decode("ascii"))
    except ValueError:
        raise InputError("it is damaged: its header is not JSON") from None


def unpack(file: IO[bytes]) -> tuple[Any, bytes]:
    """The header and the payload. Sizes are checked before anything large is read."""
    prefix = file.read(PREFIX.size)
    if not prefix.startswith(MAGIC):
        raise InputError("it is not a cktile recording")
    if len(prefix) < PREFIX.size:
        raise InputError("it is cut short")
    _, version, stored_header, header, stored_payload, payload = PREFIX.unpack(prefix)
    if version != VERSION:
        raise InputError(
            f"it has format version {version}, and this cktile reads version {VERSION}. It is "
            "damaged, or needs a newer cktile"
        )
    _check_sizes(header, payload)
    total, status = (
        PREFIX.size + stored_header + stored_payload + _CHECKSUM_BYTES,
        os.fstat(file.fileno()),
    )
    if total > _MAX_FILE_BYTES:
        raise InputError(f"it claims {total} bytes, and a recording has at most {_MAX_FILE_BYTES}")
    if stat.S_ISREG(status.st_mode) and status.st_size != total:
        fault = "is cut short" if status.st_size < total else "is too long"
        raise InputError(f"it {fault}: it has {status.st_size} bytes and should have {total}")
    rest = memoryview(file.read(total - PREFIX.size))
    body, checksum = rest[:-_CHECKSUM_BYTES], hashlib.sha256(prefix)
    checksum.update(body)
    if checksum.digest() != rest[-_CHECKSUM_BYTES:]:
        raise InputError("it is damaged: its checksum does not match")
    text = _inflate(body[:stored_header], header)
    return _parse(text), _inflate(body[stored_header:], payload)
