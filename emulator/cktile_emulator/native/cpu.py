"""The CPU to compile for: the one that numba targets, found without the cost of importing it."""

from __future__ import annotations

import functools
import os

from llvmlite import binding as llvm


@functools.cache
def target_cpu() -> tuple[str, str]:
    """LLVM's name for the CPU, and its feature string."""
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        try:
            generic = str(name).lower() == "generic"
            features = "" if generic else llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every platform.
            features = ""
    return llvm.get_host_cpu_name() if name is None else name, features


def architecture() -> str:
    return str(llvm.get_process_triple()).partition("-")[0]


def has_feature(name: str) -> bool:
    """Whether code may use an LLVM feature such as `avx2`. Always keep a portable form too."""
    return f"+{name}" in target_cpu()[1].split(",")
