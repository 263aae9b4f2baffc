"""GEMM against CK's: compv3 at 4096^3 in fp16 for gfx942, by one clang. No GPU timed either"""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import cktile as ck
from benchmarks.measure import Figure, normal, require_close, rounded
from cktile_common.code_object import read_code_object
from scripts.ck_examples.building import CKTILE, fetch

SIZE, DEPTH, THREADS = 4096, 64, 256
SOURCE = Path(__file__).with_name("compv3.hip")
TILES = ((128, 16, 32, 2), (256, 32, 16, 1), (128, 32, 8, 2))
"""Block side, warp side, warp K and blocks per CU: two of CK's example, and our default."""
WITHIN = 1.1


def _build(folder: Path, side: int, warp_side: int, warp_k: int, blocks_per_cu: int) -> bytes:
    """CK's code object. One that was built before in `folder` is kept."""
    image = folder / f"compv3_{side}_{warp_side}_{warp_k}.co"
    if not image.exists():
        macros = dict(TILE_M=side, TILE_N=side, TILE_K=DEPTH, WARP_SIDE=warp_side, WARP_K=warp_k)
        macros |= dict(BLOCKS_PER_CU=blocks_per_cu, CK_TILE_USE_WMMA=0, NDEBUG=1)
        flags = ["-std=c++20", "-w", f"-I{fetch(folder) / 'include'}"]
        flags += [f"-D{name}={value}" for name, value in macros.items()]
        subprocess.run([*CKTILE, "cc", "--genco", *flags, SOURCE, "-o", image], check=True)
    return image.read_bytes()


def _compare(image: bytes, side: int, warp_side: int, warp_k: int) -> Iterator[Figure]:
    tiles = dict(block_tile=(side, side, DEPTH), warp_tile=(warp_side, warp_side, warp_k))
    kernel = ck.load_code_object(image)["compv3"]

    def calls(m: int, k: int) -> Iterator[tuple[Any, ...]]:
        a, b = normal(ck.fp16, m, k), normal(ck.fp16, m, k, seed=1)
        ours, theirs = np.zeros((2, m, m), np.float16)
        yield a, b, ours, ck.ops.gemm.bind(a, b.T, out=ours, pipeline="compv3", **tiles)
        grid = (m // side) ** 2
        yield a, b, theirs, kernel.bind(a, b, theirs, m, m, k, 1, grid=grid, block=THREADS)

    for a, b, c, call in calls(side, 4 * DEPTH):
        call.run(ck.CompiledEmulator())
        require_close(c, a.astype("f8") @ b.astype("f8").T, 0.01)
    ours, theirs = (call for *_, call in calls(SIZE, SIZE))
    profiles = ours.profile(), theirs.profile()
    name = ", ".join("x".join(map(str, tile)) for tile in tiles.values())

    def ratio(what: str, values: list[float], **limits: float) -> Figure:
        detail = f"{rounded(values[0])}, and CK {rounded(values[1])}"
        value = (values[0] or 0.5) / (values[1] or 0.5)  # No spills in either count as a tie.
        return Figure(f"{name}: {what}", value, "x CK", detail=detail, **limits)

    yield ratio("cycles a block", [each.cycles for each in profiles], at_most=WITHIN)
    loops = [each.loops[0].instructions for each in profiles]
    yield ratio("loop instructions", loops, at_most=WITHIN)
    yield ratio("waves a SIMD", [each.waves_per_simd for each in profiles], at_least=1)
    spills = read_code_object(image).kernel("compv3").vgpr_spill_count
    yield ratio("spilled VGPRs", [ours.resources().vgpr_spills, spills], at_most=1)


def figures() -> Iterator[Figure]:
    if not (folder := os.environ.get("CKTILE_CK_FOLDER")):
        yield Figure("all", None, detail="set CKTILE_CK_FOLDER to a folder for AMD's wheel")
        return
    for *tile, blocks_per_cu in TILES:
        yield from _compare(_build(Path(folder), *tile, blocks_per_cu), *tile)
