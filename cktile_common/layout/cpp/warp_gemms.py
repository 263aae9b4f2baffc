"""What the reader of C++ needs to know of warp GEMMs, which `tile/` builds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from cktile_common.base.ports import Port
from cktile_common.layout.encoding import TileDistributionEncoding

GEMM_LENGTHS = ("kM", "kN", "kK")
GEMM_ENCODINGS = ("AWarpDstrEncoding", "BWarpDstrEncoding", "CWarpDstrEncoding")


class WarpGemmFacts(NamedTuple):
    """In the order of `GEMM_LENGTHS` and `GEMM_ENCODINGS`."""

    lengths: tuple[int, ...]
    encodings: tuple[TileDistributionEncoding, ...]


by_name: Port[Mapping[str, WarpGemmFacts]] = Port()
"""By names such as `fp16_32x32x8_transposed`."""
