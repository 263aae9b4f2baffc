"""`ck.ops.gemm`."""
