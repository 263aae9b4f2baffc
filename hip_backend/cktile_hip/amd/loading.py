"""Opens hip-python on the HIP runtime that the process already has, if it has one.

torch's wheels bring their own libamdhip64. A second copy would know nothing of the first one's
memory and streams, and hip-python opens the one under ROCM_PATH.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cktile_common.base.errors import BackendError
from cktile_hip import INSTALL_HINT

WITHOUT_A_GPU = "ck.CompiledEmulator runs the same code object without a GPU"
_RUNTIME = re.compile(rb" (/.*/libamdhip64[^/\s]*)(?: \(deleted\))?$", re.MULTILINE)


def loaded_runtimes() -> list[str]:
    """The path of each HIP runtime in this process."""
    try:
        maps = Path("/proc/self/maps").read_bytes()
    except OSError:
        return []
    return sorted(map(os.fsdecode, set(_RUNTIME.findall(maps))))


@contextlib.contextmanager
def _opening(runtime: str) -> Iterator[None]:
    """hip-python has no setting for this, but it asks this function at its first call."""
    from rocm.bindings.util import paths

    usual = paths.get_library_path
    paths.get_library_path = lambda name, *rest: (
        os.fsencode(runtime) if name == "amdhip64" else usual(name, *rest)
    )
    try:
        yield
    finally:
        paths.get_library_path = usual


@functools.cache
def bindings() -> Any:
    try:
        from hip import hip
    except ImportError:
        cure = INSTALL_HINT if sys.platform == "linux" else "it exists only for x86-64 Linux"
        raise BackendError(f"hip-python is not installed: {cure}") from None
    loaded = loaded_runtimes()
    try:
        with _opening(loaded[0]) if loaded else contextlib.nullcontext():
            hip.hipGetDeviceCount()  # The first call opens the library.
    except RuntimeError as error:
        reason = re.split("b['\"]", str(error))[-1].strip("'\"")
        raise BackendError(
            f"the HIP runtime could not be loaded ({reason}). Install ROCm 6 or later, or set "
            f"ROCM_PATH to it. {WITHOUT_A_GPU}"
        ) from None
    return hip
