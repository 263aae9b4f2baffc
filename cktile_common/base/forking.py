"""What a forked child must do before it can launch."""

from __future__ import annotations

import functools
import os
import sys
import threading

from cktile_common.base.packages import is_library_module


def _release_cached_properties() -> None:
    """Before Python 3.12 each has a lock, which a thread that the child lacks may have held."""
    for name, module in sys.modules.copy().items():
        if is_library_module(name):
            for kind in (item for item in vars(module).values() if isinstance(item, type)):
                for member in vars(kind).values():
                    if isinstance(member, functools.cached_property):
                        vars(member)["lock"] = threading.RLock()


def prepare_for_forks() -> None:
    if hasattr(os, "register_at_fork") and sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_release_cached_properties)
