"""Ready kernels. Each returns new arrays, and has a `.bind` that gives the call instead."""

from cktile.ops._fmha import fmha_fwd
from cktile.ops._gemm import gemm
from cktile.ops._naive_attention import naive_attention

__all__ = [
    "fmha_fwd",
    "gemm",
    "naive_attention",
]
