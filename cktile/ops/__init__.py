"""Ready kernels. Each returns new arrays, and has a `.bind` that gives the call instead."""

from cktile.ops._gemm import gemm

__all__ = [
    "gemm",
]
