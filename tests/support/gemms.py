"""What the tests of `ck.ops.gemm` on each backend share."""

PIPELINES = ("basic", "mem", "compv3", "async")
