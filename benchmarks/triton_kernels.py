"""Everyday Triton kernels, timed under cktile's driver or, with TRITON_INTERPRET=1, without it."""

import os

import torch
import triton
import triton.language as tl

import cktile as ck
from benchmarks.measure import best_seconds, normal, require_close

SMALL_LAUNCHES = 200


@triton.jit
def add(x, y, out, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * columns + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < columns
    row = tl.load(x + at, inside, -float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), inside)


@triton.jit
def layer_norm(x, gain, bias, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, inside = tl.program_id(0) * columns + column, column < columns
    row = tl.load(x + at, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row, 0) / columns, 0.0)
    scaled = centred / tl.sqrt(tl.sum(centred * centred, 0) / columns + 1e-5)
    result = scaled * tl.load(gain + column, inside) + tl.load(bias + column, inside)
    tl.store(out + at, result, inside)


@triton.jit
def cumsum(x, out, columns, BLOCK: tl.constexpr):
    at, inside = tl.program_id(0) * columns + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < columns
    tl.store(out + at, tl.cumsum(tl.load(x + at, inside, 0.0), 0), inside)


def seconds(side):
    """For each kernel on a square of fp32, with a program for each row."""
    if "TRITON_INTERPRET" not in os.environ:
        ck.triton.install(threads=1)
    x, y, out = (torch.tensor(square) for square in normal("f4", 3, side, side))
    gain, bias, grid = y[0].clone(), y[1].clone(), (side,)
    cases = {
        "add": (lambda: add[grid](x, y, out, side * side, side), x + y),
        "softmax": (lambda: softmax[grid](x, out, side, side), x.softmax(1)),
        "layer norm": (
            lambda: layer_norm[grid](x, gain, bias, out, side, side),
            torch.nn.functional.layer_norm(x, [side], gain, bias),
        ),
        "cumsum": (lambda: cumsum[grid](x, out, side, side), x.cumsum(1)),
    }
    times = {}
    for name, (launch, expected) in cases.items():
        (times[name],) = best_seconds(launch, rounds=2 if "TRITON_INTERPRET" in os.environ else 6)
        require_close(out, expected, 1e-5)

    small = [torch.zeros(64) for _ in range(3)]
    (many,) = best_seconds(lambda: [add[(1,)](*small, 64, 64) for _ in range(SMALL_LAUNCHES)])
    return times, many / SMALL_LAUNCHES
