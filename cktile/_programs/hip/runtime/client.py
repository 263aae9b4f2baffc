"""The process at the other end: its requests, its memory, and the errands that it runs for us.

library/client.c has the same layouts.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from cktile._programs.hip.runtime.errors import HipError, Status

_REQUEST = struct.Struct("<112s3Q128s128s")
_WORDS = struct.Struct("<16Q")
_ERRAND = struct.Struct("<6Q")
_LONGEST_TEXT = 1 << 20
_TEXT_PIECE = 256
_GRACE_MILLISECONDS = 500


class Errand(IntEnum):
    RETURN = 0
    MAP = 1
    UNMAP = 2
    CALL = 3
    PRINT = 4
    KEEP_TEXT = 5


class Request(NamedTuple):
    name: str
    thread: int
    registrations: int
    registration_count: int
    words: tuple[int, ...]
    frames: bytes
    """The return addresses of the caller's stack, innermost first."""


class Client:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._texts: dict[str, int] = {}
        _, files, _, _ = socket.recv_fds(connection, 1, 1, socket.MSG_CMSG_CLOEXEC)
        if not files:
            raise ConnectionError
        self._memory = files[0]
        # The system kills the process when our end of this pipe closes, however we end.
        theirs, self._lifeline = os.pipe()
        with contextlib.suppress(ConnectionError):  # The first request will notice.
            socket.send_fds(connection, [b"\0"], [theirs])
        os.close(theirs)

    def close(self) -> None:
        """A process that has hung up to `exec` must first get to close its end of the pipe."""
        poll = select.poll()
        poll.register(self._lifeline, select.POLLERR)
        poll.poll(_GRACE_MILLISECONDS)
        os.close(self._lifeline)
        os.close(self._memory)

    @property
    def is_gone(self) -> bool:
        """While it waits for an answer, nothing but the end of the stream can come from it."""
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        return bool(poll.poll(0))

    def _receive(self, size: int) -> bytes:
        data = self._connection.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            raise ConnectionError
        return data

    def request(self) -> Request:
        name, thread, table, count, words, frames = _REQUEST.unpack(self._receive(_REQUEST.size))
        name = name.rstrip(b"\0").decode(errors="replace")
        return Request(name, thread, table, count, _WORDS.unpack(words), frames)

    def answer(self, value: int) -> None:
        self._connection.sendall(_ERRAND.pack(Errand.RETURN, value, 0, 0, 0, 0))

    def ask(self, errand: Errand, *operands: int, text: bytes = b"", file: int = -1) -> int:
        padded = (*operands, 0, 0, 0, 0)[:4]
        self._connection.sendall(_ERRAND.pack(errand, *padded, len(text)) + text)
        if file >= 0:
            socket.send_fds(self._connection, [b"\0"], [file])
        return int.from_bytes(self._receive(8), "little")

    def keep_text(self, text: str) -> int:
        """The address of a C string that lasts."""
        if text not in self._texts:
            self._texts[text] = self.ask(Errand.KEEP_TEXT, text=text.encode())
        return self._texts[text]

    def _move(self, move: Callable[..., int], address: int, buffer: Any) -> None:
        view, done = memoryview(buffer).cast("B"), 0
        try:
            while done < len(view) and (moved := move(self._memory, [view[done:]], address + done)):
                done += moved
        except (OSError, OverflowError):
            pass
        if done < len(view):
            reason = f"the host has no memory at {address + done:#x}" if address else ""
            raise HipError(Status.InvalidValue, reason)

    def read_into(self, buffer: Any, address: int) -> None:
        self._move(os.preadv, address, buffer)

    def write(self, address: int, buffer: Any) -> None:
        self._move(os.pwritev, address, buffer)

    def read(self, address: int, size: int) -> bytes:
        self.read_into(data := bytearray(size), address)
        return bytes(data)

    def read_up_to(self, address: int, size: int) -> bytes:
        """Less, where the memory ends."""
        self.read(address, 1)
        return os.pread(self._memory, size, address)

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        """`layout` is one of `struct`, with C's alignment."""
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)))

    def put(self, address: int, layout: str, *values: Any) -> None:
        self.write(address, struct.pack(layout, *values))

    def put_if_wanted(self, address: int, layout: str, *values: Any) -> None:
        if address:
            self.put(address, layout, *values)

    def text(self, address: int) -> str:
        data = bytearray()
        while len(data) < _LONGEST_TEXT:
            piece, end, _ = self.read_up_to(address + len(data), _TEXT_PIECE).partition(b"\0")
            data += piece
            if end:
                return os.fsdecode(bytes(data))
        raise HipError(Status.InvalidValue, f"the text at {address:#x} has no end")
