"""Triton's wrapper of hipBLASLt, which its tutorials take as a reference. It needs ROCm."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from unittest import mock

from torch import Tensor
from triton._C.libtriton import amd


class HipblasLt:
    """It computes in fp32 with torch. `b` is (N, K)."""

    def __init__(self, workspace: Tensor) -> None:
        pass

    def matmul(self, a: Tensor, b: Tensor, c: Tensor) -> None:
        c.copy_(a.float() @ b.float().T)

    def gemm(self, a: Tensor, b: Tensor, c: Tensor, d: Tensor, alpha: float, beta: float) -> None:
        d.copy_(c.float().addmm(a.float(), b.float().T, beta=beta, alpha=alpha))


@contextlib.contextmanager
def blas_in_torch() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if hasattr(amd, "hipblas"):  # Older Tritons lack it.
            stack.enter_context(mock.patch.object(amd.hipblas, "HipblasLt", HipblasLt))
        yield
