"""Compiles three Triton kernels for gfx942, with no GPU: `python triton_kernels.py FOLDER`."""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(x, y, columns, WIDTH: tl.constexpr):
    places = tl.program_id(0) * columns + tl.arange(0, WIDTH)
    inside = tl.arange(0, WIDTH) < columns
    row = tl.load(x + places, inside, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + places, weights / tl.sum(weights), inside)  # softmax: store


@triton.jit
def gemm(a, b, c, m, n, k, SIDE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    columns = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for start in range(0, k, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0)
        total += tl.dot(left, right)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def attention(q, k, v, o, tokens, scale, DIM: tl.constexpr, STEP: tl.constexpr):
    queries = tl.program_id(0) * STEP + tl.arange(0, STEP)[:, None]
    dims = tl.arange(0, DIM)[None, :]
    query = tl.load(q + queries * DIM + dims)
    peak = tl.full((STEP,), -float("inf"), tl.float32)
    denominator, output = tl.zeros((STEP,), tl.float32), tl.zeros((STEP, DIM), tl.float32)
    for start in range(0, tokens, STEP):
        keys = start + tl.arange(0, STEP)
        places = keys[:, None] * DIM + dims
        scores = tl.dot(query, tl.trans(tl.load(k + places))) * scale
        scores = tl.where(keys[None, :] <= queries, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        denominator = denominator * decay + tl.sum(weights, 1)
        output = output * decay[:, None] + tl.dot(weights.to(tl.float16), tl.load(v + places))
        peak = higher
    tl.store(o + queries * DIM + dims, (output / denominator[:, None]).to(tl.float16))


def save(folder, name, kernel, types, aligned=False, **constants):
    signature = dict(
        zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True)
    )
    # With these promises Triton uses wide buffer loads.
    promises = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    attributes = {
        (index,): promises if type[0] == "*" else promises[:1]
        for index, type in enumerate(types.split())
        if aligned and type != "fp32"
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, attributes)
    compiled = triton.compile(source, target=GPUTarget("hip", "gfx942", 64))
    (folder / f"{name}.hsaco").write_bytes(compiled.asm["hsaco"])
    launch = {"block": 64 * compiled.metadata.num_warps, "lds_bytes": compiled.metadata.shared}
    (folder / f"{name}.json").write_text(json.dumps(launch))


if __name__ == "__main__":
    out = Path(sys.argv[1])
    save(out, "softmax", softmax, "*fp32 *fp32 i32", WIDTH=1024)
    save(out, "gemm", gemm, "*fp16 *fp16 *fp32 i32 i32 i32", SIDE=64, DEPTH=32)
    save(out, "gemm_aligned", gemm, "*bf16 *bf16 *fp32 i32 i32 i32", True, SIDE=128, DEPTH=64)
    save(out, "attention", attention, "*fp16 *fp16 *fp16 *fp16 i32 fp32", True, DIM=64, STEP=64)
