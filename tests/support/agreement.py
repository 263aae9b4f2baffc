"""Comparing what two backends make of one generated program."""

import numpy as np

from cktile_common.hardware.dtypes import as_dtype
from cktile_common.oracle.random_programs import fresh_copy


def same_bits(a, b):
    """Per element, with all NaNs as one class."""
    same = a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")
    if as_dtype(a.dtype).is_float:
        with np.errstate(invalid="ignore"):
            same |= np.isnan(a) & np.isnan(b)
    return same


def tensors_after(backend, launch):
    launch = fresh_copy(launch)
    assert not backend.execute(launch).findings
    return launch.tensors


def differences(found, expected):
    """A line for each tensor that differs."""
    lines = []
    for name, array in expected.items():
        wrong = np.argwhere(~same_bits(found[name], array))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            lines.append(f"{name}{at} is {found[name][at]}, not {array[at]} ({len(wrong)} differ)")
    return lines
