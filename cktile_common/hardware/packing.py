"""Host arrays of small codes, to and from the little-endian bit strings that hardware reads."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray


def pack_codes(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """The low `bits` of each code, end to end along the last axis. The last byte ends in zeros."""
    fields = np.unpackbits(codes[..., None], axis=-1, count=bits, bitorder="little")
    strings = fields.reshape(*codes.shape[:-1], codes.shape[-1] * bits)
    return np.packbits(strings, axis=-1, bitorder="little")


def unpack_codes(packed: NDArray[np.uint8], bits: int, count: int) -> NDArray[np.uint8]:
    """The first `count` codes of each bit string along the last axis, a byte each."""
    strings = np.unpackbits(packed, axis=-1, count=count * bits, bitorder="little")
    fields = strings.reshape(*packed.shape[:-1], count, bits)
    return np.packbits(fields, axis=-1, bitorder="little")[..., 0]
