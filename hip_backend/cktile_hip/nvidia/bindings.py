"""The modules of cuda-bindings, which open their libraries at the first call."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from cktile_common.base.errors import BackendError
from cktile_hip.nvidia import INSTALL_HINT


@functools.cache
def open_bindings(name: str, first_call: str, if_no_library: str) -> Any:
    try:
        module = importlib.import_module(f"cuda.bindings.{name}")
    except ImportError:
        raise BackendError(f"cuda-bindings is not installed: {INSTALL_HINT}") from None
    try:
        getattr(module, first_call)()
    except RuntimeError:
        raise BackendError(if_no_library) from None
    return module
