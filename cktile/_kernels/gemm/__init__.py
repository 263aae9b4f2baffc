"""The GEMM kernel."""
