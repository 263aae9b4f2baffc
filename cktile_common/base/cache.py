"""The on-disk cache of compiled code. It only ever saves time: no failure of it is an error."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY_NAME = re.compile("[0-9a-f]{40}")
_compile_listeners: list[Callable[[str], None]] = []


def _private_temporary_folder() -> Path | None:
    """Entries are executed, so a folder that another user could fill is of no use."""
    if not hasattr(os, "getuid"):
        return None
    folder = Path(tempfile.gettempdir(), f"cktile-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o077 else None


def cache_root() -> Path | None:
    """`CKTILE_CACHE_DIR`, else the user's cache folder, else a temporary one, else None."""
    if chosen := os.environ.get("CKTILE_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    with contextlib.suppress(OSError, RuntimeError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "cktile")
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    with contextlib.suppress(OSError):
        return _private_temporary_folder()
    return None


def digest(*parts: str | bytes) -> str:
    """A cache key that changes with every part, and with the boundaries between them."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()[:40]


class Cache:
    """Bytes by key, in one subfolder of the root. Safe to share between threads and processes."""

    def __init__(self, name: str, *, most_bytes: int = 512 << 20) -> None:
        self.name, self._most_bytes = name, most_bytes
        self._is_trimmed = False

    def get(self, key: str) -> bytes | None:
        """What was put under this `digest`, or None if it is absent or damaged."""
        root = cache_root()
        try:
            stored = (root / self.name / key).read_bytes() if root else b""
        except OSError:
            return None
        checksum, data = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return data if checksum == _checksum(key, data) else None

    def put(self, key: str, data: bytes) -> None:
        """Store `data` atomically, if the folder can be written."""
        if (root := cache_root()) is None:
            return
        folder = root / self.name
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if not self._is_trimmed:  # Once a process is enough, and listing the folder is slow.
                self._is_trimmed = True
                _trim(folder, self._most_bytes)
            draft = folder / f".{os.urandom(12).hex()}"
            try:
                draft.write_bytes(_checksum(key, data) + data)
                draft.replace(folder / key)
            finally:
                draft.unlink(missing_ok=True)


def _trim(folder: Path, most_bytes: int) -> None:
    """If the entries take more than `most_bytes`, keep only the newest that fill half of it."""
    entries = []
    for file in folder.iterdir():
        with contextlib.suppress(OSError):  # Another process may be trimming too.
            if _ENTRY_NAME.fullmatch(file.name):
                status = file.stat()
                entries.append((status.st_mtime, status.st_size, file))
    total = sum(size for _, size, _ in entries)
    for _, size, file in sorted(entries) if total > most_bytes else ():
        if total > most_bytes // 2:
            total -= size
            with contextlib.suppress(OSError):
                file.unlink()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


@contextlib.contextmanager
def on_compile(listener: Callable[[str], None]) -> Iterator[None]:
    """Call `listener(what)` before each compilation that the cache could not spare."""
    _compile_listeners.append(listener)
    try:
        yield
    finally:
        _compile_listeners.remove(listener)


def announce_compile(what: str) -> None:
    for listener in tuple(_compile_listeners):
        listener(what)
