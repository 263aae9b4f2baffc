"""The GEMM kernel, and the parts that it is built from."""
