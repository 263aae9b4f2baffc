"""CUDA C++ to cubins, through a disk cache. It needs no GPU and no driver."""

from __future__ import annotations

from typing import Any

from cktile_common.base.cache import Cache, announce_compile, digest
from cktile_common.base.errors import BackendError
from cktile_hip.nvidia import INSTALL_HINT
from cktile_hip.nvidia.bindings import open_bindings

_CACHE = Cache("cuda")
_OPTIONS = ("--std=c++17", "--fmad=false", "--disable-warnings")
_MOST_LOG_CHARACTERS = 4000


def _bindings() -> Any:
    return open_bindings("nvrtc", "nvrtcVersion", f"NVRTC could not be loaded: {INSTALL_HINT}")


def _call(name: str, *arguments: Any) -> list[Any]:
    status, *results = getattr(_bindings(), name)(*arguments)
    if int(status):
        raise BackendError(f"{name} failed with {status.name} ({int(status)})")
    return results


def version() -> str:
    return "NVRTC {}.{}".format(*_call("nvrtcVersion"))


def _fetch(what: str, program: Any) -> bytes:
    data = bytearray(*_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, data)
    return bytes(data)


def _compile(source: str, options: tuple[str, ...]) -> bytes:
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        _call("nvrtcCompileProgram", program, len(options), [text.encode() for text in options])
        return _fetch("CUBIN", program)
    except BackendError as error:
        log = _fetch("ProgramLog", program).rstrip(b"\0").decode(errors="replace")
        raise BackendError(f"{error}:\n{log[:_MOST_LOG_CHARACTERS]}") from None
    finally:
        _call("nvrtcDestroyProgram", program)


def compile_cuda(source: str, capability: int) -> bytes:
    """A cubin for GPUs of this compute capability, such as 90, with contraction off."""
    options = (f"--gpu-architecture=sm_{capability}", *_OPTIONS)
    key = digest(version(), *options, source)
    if (image := _CACHE.get(key)) is None:
        (known,) = _call("nvrtcGetSupportedArchs")
        if capability not in known:
            raise BackendError(
                f"{version()} compiles for sm_{min(known)} to sm_{max(known)}, and this GPU is "
                f"sm_{capability}. Use another GPU or NVRTC, or ck.Emulator"
            )
        announce_compile(f"CUDA C++ for sm_{capability}")
        image = _compile(source, options)
        _CACHE.put(key, image)
    return image
