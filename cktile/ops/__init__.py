"""Ready kernels. Each returns new arrays, and has a `.bind` that gives the call instead."""

from cktile.ops._fmha import fmha_fwd
from cktile.ops._gemm import gemm

__all__ = [
    "fmha_fwd",
    "gemm",
]
