"""Reading arrays from .npy and .npz files, and writing files without ever damaging an old one."""

from __future__ import annotations

import contextlib
import io
import math
import os
import secrets
import shutil
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import DTYPES, DType
from cktile_common.lang.host_casts import convert

_HEADER_LIMIT = 1 << 16
_DAMAGE = (
    ValueError,
    TypeError,
    EOFError,
    SyntaxError,
    OverflowError,
    RuntimeError,  # Encrypted members, unknown compression, a header nested too deeply.
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def read_array(name: str, dtype: DType | None = None) -> NDArray[Any]:
    """The array in a .npy file, an .npz with one array, or `FILE.npz:KEY`, in native byte order.

    Numbers are converted to `dtype`. Raw bytes, which is how numpy saves bf16 and the 8-bit
    floats, are read as `dtype`.
    """
    path, key = name, None
    if not os.path.exists(name) and os.path.exists(name.rpartition(":")[0]):
        path, _, key = name.rpartition(":")
    try:
        with open(path, "rb") as file:
            array = _read_file(file if file.seekable() else io.BytesIO(file.read()), key)
        return _as_type(array, dtype)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror or error}") from None
    except _DAMAGE as error:
        reason = " ".join(str(error).split())[:120]
        raise InputError(f"{name}: the file is damaged ({reason})") from None


def _read_file(file: IO[bytes], key: str | None) -> NDArray[Any]:
    is_archive = file.read(2) == b"PK"
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    if not is_archive:
        if key is not None:
            raise InputError("only an .npz file has named arrays")
        return _read_npy(file, size)
    with zipfile.ZipFile(file) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }
        if not members:
            raise InputError("the archive holds no arrays")
        if key is None and len(members) == 1:
            (key,) = members
        if key not in members:
            raise InputError(f"choose an array with FILE:NAME; it holds {', '.join(members)}")
        with archive.open(members[key]) as stream:
            return _read_npy(stream, members[key].file_size)


def _read_npy(stream: IO[bytes], size: int) -> NDArray[Any]:
    start = stream.read(_HEADER_LIMIT)
    if not start.startswith(npy.MAGIC_PREFIX):
        raise InputError("not a .npy or .npz file; write one with numpy.save")
    # numpy saves ml_dtypes' float8_e5m2 as "f1", which it then refuses to read.
    header = io.BytesIO(start.replace(b"f1'", b"V1'", 1))
    first_version = npy.read_magic(header) == (1, 0)
    with warnings.catch_warnings(action="ignore"):
        read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran_order, stored = read(header)
    if stored.kind not in "biufV" or stored.names or stored.shape or not stored.itemsize:
        raise InputError(f"its elements are {stored}, not real numbers")
    needed = math.prod(shape) * stored.itemsize
    if min(shape, default=0) < 0 or needed > size - header.tell():
        raise InputError(f"the file is cut short: it is too small for its shape {shape}")
    stream.seek(header.tell())
    array = np.frombuffer(bytearray(stream.read(needed)), stored)
    array = array.reshape(shape, order="F" if fortran_order else "C")
    return array.astype(stored.newbyteorder("="), copy=False)


def _as_type(array: NDArray[Any], dtype: DType | None) -> NDArray[Any]:
    if array.dtype.kind == "V":
        if dtype is None or dtype.itemsize != array.itemsize:
            cure = {1: "fp8, bf8 or a flavour such as fp8_ocp", 2: "bf16"}.get(array.itemsize)
            raise InputError(
                f"it holds raw {array.itemsize}-byte elements"
                + (f", which cannot be {dtype}" if dtype else "")
                + (f"; name their type with --dtype {cure}" if cure else "")
            )
        return array.view(dtype.dtype)
    if dtype is None:
        if not any(array.dtype == known.dtype for known in DTYPES):
            raise InputError(f"its type {array.dtype} is not supported; convert it with --dtype")
        return array
    if array.dtype == dtype.dtype:
        return array
    with np.errstate(all="ignore"):
        converted = np.asarray(convert(array, dtype))
        lost = (
            np.isfinite(array) & ~np.isfinite(converted) if dtype.is_float else converted != array
        )
    if lost.any():
        index = [int(i) for i in np.argwhere(lost)[0]]
        raise InputError(
            f"element {index} is {array[tuple(index)]}, which {dtype} cannot hold; "
            "scale the data or choose a wider --dtype"
        )
    return converted


def check_writable(name: str | os.PathLike[str]) -> None:
    """Refuse an output path now rather than after a long run."""
    path = Path(os.path.realpath(name))
    if path.is_dir() or os.fspath(name).endswith(os.sep):
        raise InputError(f"cannot write {name}: it is a directory")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {name}: there is no directory {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"cannot write {name}: permission denied")


@contextlib.contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `name` once it is complete, and otherwise vanishes."""
    check_writable(name)
    path = Path(os.path.realpath(name))
    draft = path.with_name(f".cktile-{secrets.token_hex(8)}.tmp")
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # A device or a pipe must stay one.
            buffer = io.BytesIO()
            yield buffer
            Path(name).write_bytes(buffer.getvalue())
            return
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_array(name: str, array: NDArray[Any], key: str = "arr_0") -> None:
    """Save `array` as .npy, or under `key` if `name` ends in .npz."""
    if array.dtype.type.__module__ != "numpy":
        array = array.view(f"V{array.itemsize}")
    with replacing(name) as file:
        if name.endswith(".npz"):
            np.savez(file, allow_pickle=False, **{key: array})
        else:
            np.save(file, array, allow_pickle=False)
