"""Giving the elements of an array file their type, and saying so where that is a guess."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from cktile_common.base.errors import InputError
from cktile_common.hardware.dtypes import DTYPES, DType, as_dtype, bf16
from cktile_common.hardware.targets import Target
from cktile_common.lang.host_casts import convert

bits_option = click.option(
    "--bits",
    is_flag=True,
    help="Integers in the files are the bit patterns of --dtype, not numbers to convert.",
)
_AS_BITS = "If they are bit patterns, as torch's .view() gives, add --bits"


@dataclass(frozen=True)
class Wanted:
    """What the command line says about the type of an input."""

    dtype: DType | None = None
    is_flavour_implied: bool = False
    """Whether it said `fp8` or `bf8`, and left the flavour to the target."""
    as_bits: bool = False

    @classmethod
    def parse(cls, name: str | None, target: Target, as_bits: bool) -> Wanted:
        if name is None:
            if as_bits:
                raise InputError("--bits needs --dtype, to say whose bit patterns they are")
            return cls()
        return cls(as_dtype(name, target), name in ("fp8", "bf8"), as_bits)


def typed(array: NDArray[Any], wanted: Wanted, warn: Callable[[str], None]) -> NDArray[Any]:
    """Raw bytes are read as the wanted type, and numbers are converted to it."""
    dtype = wanted.dtype
    if array.dtype.type is np.void or (wanted.as_bits and array.dtype.kind in "iu"):
        return _from_bytes(array, wanted, warn)
    if dtype is None:
        if not any(array.dtype == known.dtype for known in DTYPES):
            raise InputError(f"its type {array.dtype} is not supported; convert it with --dtype")
        return array
    if array.dtype == dtype.dtype:
        return array
    # numpy has no narrow floats of its own, so people keep them in integers of the same size.
    may_be_bits = array.dtype.kind in "iu" and dtype.is_float and array.itemsize == dtype.itemsize
    may_be_bits &= array.itemsize <= 2
    with np.errstate(all="ignore"):
        converted = np.asarray(convert(array, dtype))
        lost = (
            np.isfinite(array) & ~np.isfinite(converted) if dtype.is_float else converted != array
        )
    if lost.any():
        index = [int(i) for i in np.argwhere(lost)[0]]
        raise InputError(
            f"element {index} is {array[tuple(index)]}, which {dtype} cannot hold; "
            "scale the data or choose a wider --dtype" + f". {_AS_BITS}" * may_be_bits
        )
    if may_be_bits:
        warn(f"its {array.dtype} elements were converted to {dtype} as numbers. {_AS_BITS}")
    return converted


def _from_bytes(array: NDArray[Any], wanted: Wanted, warn: Callable[[str], None]) -> NDArray[Any]:
    dtype = wanted.dtype
    if dtype is None or dtype.itemsize != array.itemsize:
        cure = {1: "fp8_ocp, fp8_fnuz, bf8_ocp or bf8_fnuz", 2: "bf16"}.get(array.itemsize)
        raise InputError(
            f"it holds raw {array.itemsize}-byte elements"
            + (f", which cannot be {dtype}" if dtype else "")
            + (f"; name their type with --dtype {cure}" if cure else "")
        )
    if wanted.is_flavour_implied:
        kind = dtype.name.partition("_")[0]
        warn(
            f"the file does not say which {kind} it holds, and was read as {dtype}, the target's. "
            f"The same byte is twice as large in {kind}_ocp (e4m3fn and e5m2, for gfx950) as in "
            f"{kind}_fnuz (for gfx942). Name the flavour in --dtype, or use a .safetensors file"
        )
    elif dtype.itemsize <= 2 and not (dtype is bf16 or dtype.is_float8 or wanted.as_bits):
        warn(
            f"its raw bytes were read as {dtype}, but numpy saves only bf16 and 8-bit floats that "
            f"way. If they are {dtype}, add --bits"
        )
    return array.view(dtype.dtype)
