"""Clang's offload bundles, which hold one code object for each target."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Mapping

from cktile_common.base.errors import InputError

MAX_OBJECT_BYTES = 1 << 30

_PLAIN = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED = b"CCOB"
# By version: method, total size (absent at first), size once unpacked, and a hash.
_COMPRESSED_HEADERS = {1: "<6xH0sI8x", 2: "<6xHII8x", 3: "<6xHQQ8x"}
_ZLIB = 0
_ALIGNMENT = 4096


def is_bundle(data: bytes) -> bool:
    return data.startswith((_PLAIN, _COMPRESSED))


def write_bundle(objects: Mapping[str, bytes]) -> bytes:
    """The plain bundle of these code objects, each under its `--offload-arch`."""
    entries = {b"host-x86_64-unknown-linux-gnu-": b""}
    entries |= {f"hipv4-amdgcn-amd-amdhsa--{name}".encode(): elf for name, elf in objects.items()}
    header, body = _PLAIN + struct.pack("<Q", len(entries)), b""
    for name, elf in entries.items():
        header += struct.pack("<QQQ", _ALIGNMENT + len(body), len(elf), len(name)) + name
        body += elf + bytes(-len(elf) % _ALIGNMENT)
    return header.ljust(_ALIGNMENT, b"\0") + body


def _decompress(data: bytes, start: int) -> tuple[bytes, int]:
    """The plain bundle, and where the compressed one ends."""
    (version,) = struct.unpack_from("<H", data, start + 4)
    if version not in _COMPRESSED_HEADERS:
        raise InputError(f"it is a compressed bundle of version {version}; 1 to 3 are known")
    header = struct.Struct(_COMPRESSED_HEADERS[version])
    method, total, size = header.unpack_from(data, start)
    if not 0 < size <= MAX_OBJECT_BYTES:
        raise InputError(f"it unpacks to {size} bytes, and the limit is {MAX_OBJECT_BYTES}")
    end = start + total if total else len(data)
    packed = data[start + header.size : end]
    if method == _ZLIB:
        return zlib.decompressobj().decompress(packed, size), end
    try:
        import zstandard
    except ImportError:
        raise InputError(
            "it is compressed with Zstandard: `pip install zstandard`, or compile with "
            "--no-offload-compress"
        ) from None
    return zstandard.ZstdDecompressor().stream_reader(packed).read(size), end


def _entries(data: bytes, start: int, is_whole: bool = True) -> Iterator[tuple[str, int, int]]:
    (count,) = struct.unpack_from("<Q", data, start + len(_PLAIN))
    position = start + len(_PLAIN) + 8
    for _ in range(count):
        offset, size, name_length = struct.unpack_from("<QQQ", data, position)
        position += 24 + name_length
        if max(start + offset + size if is_whole else 0, position) > len(data):
            raise InputError("the offload bundle is cut short")
        name = data[position - name_length : position].decode(errors="replace")
        yield name, start + offset, start + offset + size


def bundle_size(start: bytes) -> int:
    """From its first pages. A compressed one of version 1 does not say, and this is a bound."""
    if start.startswith(_PLAIN):
        return max((stop for _, _, stop in _entries(start, 0, is_whole=False)), default=0)
    (version,) = struct.unpack_from("<H", start, 4)
    _, total, size = struct.unpack_from(_COMPRESSED_HEADERS.get(version, "<6xH0sI"), start)
    return int(total or size + _ALIGNMENT)


def bundled_objects(data: bytes) -> Iterator[tuple[str, memoryview]]:
    """(processor, ELF) of each GPU entry. A host program has one bundle for each source file."""
    start = 0
    while start >= 0:
        if data.startswith(_COMPRESSED, start):
            plain, end = _decompress(data, start)
            entries = list(_entries(plain, 0))
        else:
            plain, entries = data, list(_entries(data, start))
            end = max((stop for _, _, stop in entries), default=0)
        for name, first, stop in entries:
            # As in "hipv4-amdgcn-amd-amdhsa--gfx942:xnack-".
            _, found, rest = name.partition("amdhsa-")
            if found and stop > first:
                yield rest.lstrip("-").partition(":")[0], memoryview(plain)[first:stop]
        following = (data.find(magic, max(end, start + 1)) for magic in (_PLAIN, _COMPRESSED))
        start = min((place for place in following if place >= 0), default=-1)
