"""A whole device: many allocations and many waiting blocks, with checks on"""

from __future__ import annotations

import statistics
import struct
import time
from collections.abc import Callable, Iterator

import numpy as np

import cktile as ck
from benchmarks.measure import Figure, in_child, rounded, seconds
from benchmarks.memory import STATUS
from benchmarks.scaling import LIMIT, NOISE_MB, peak_growth
from cktile_common.code_object import read_code_object
from cktile_emulator.launch.device import Device
from cktile_hip.amd.compilers import compile_hip

INCREMENT = """
extern "C" __attribute__((global)) void increment(int* x) { x[__builtin_amdgcn_workitem_id_x()]++; }
"""
BLOCKS = 1000, 10_000


@ck.kernel(block_size=64)
def chain(ranks: ck.Tensor, awaited: ck.Tensor) -> None:
    block, rank = ck.get_block_id(), 0
    if ck.get_thread_id() == 0:
        while awaited[block] >= 0 and rank == 0:
            rank = ranks.data.atomic_load(awaited[block])
        ranks.data.atomic_store(block, rank + 1)


@ck.kernel(block_size=64)
def meet(arrived: ck.Tensor, blocks: ck.int32) -> None:
    if ck.get_thread_id() == 0:
        arrived.data.atomic_add(0, 1, order="release")
        while arrived.data.atomic_load(0, order="acquire") < blocks:
            pass


def _all_resident(blocks: int) -> ck.Emulator:
    return ck.Emulator(resident_blocks=blocks)


def _chain(order: np.ndarray) -> None:
    ranks, awaited = np.zeros(len(order), np.int32), np.full(len(order), -1, np.int32)
    awaited[order[1:]] = order[:-1]
    chain.launch(ranks, awaited, grid=len(order), on=_all_resident(len(order)))
    np.testing.assert_array_equal(ranks[order], np.arange(len(order)) + 1)


def _meet(blocks: int) -> None:
    meet.launch(np.zeros(1, np.int32), blocks, grid=blocks, on=_all_resident(blocks))


WAITS: dict[str, Callable[[int], None]] = {
    "each block waits for the next": lambda blocks: _chain(np.arange(blocks)[::-1]),
    "a chain in random order": lambda blocks: _chain(np.random.default_rng(0).permutation(blocks)),
    "a grid barrier with release and acquire": _meet,
}


def cost(case: str, blocks: int) -> tuple[float, float]:
    """CPU seconds, and the megabytes by which the process grew at its peak."""
    WAITS[case](4)
    spent: list[float] = []
    grown = peak_growth(lambda: spent.append(seconds(lambda: WAITS[case](blocks))))
    return spent[0], grown


def _launch_ms(allocations: int) -> float:
    device = Device("gfx942")
    module = device.load(read_code_object(compile_hip(INCREMENT, "gfx942")))
    target = [device.allocate(4096) for _ in range(allocations)][allocations // 2]
    device.fill(target.address, b"\0", target.size)
    arguments = struct.pack("<Q", target.address)

    def launch() -> None:
        device.launch(module, "increment", (1, 1, 1), (64, 1, 1), arguments)

    times = [seconds(launch, time.process_time) for _ in range(201)]
    np.testing.assert_array_equal(target.bytes.view(np.int32)[:64], len(times))
    return 1e3 * statistics.median(times)


def figures() -> Iterator[Figure]:
    name = "a launch with 10,000 live allocations"
    try:
        few, many = _launch_ms(2), _launch_ms(10_000)
        yield Figure(name, many, "ms", 1, detail=f"with 2: {rounded(few)} ms")
    except ck.BackendError as error:
        yield Figure(name, None, detail=str(error).splitlines()[0])
    for case in WAITS:
        name = f"{case}, {BLOCKS[0]:,} to {BLOCKS[1]:,} blocks"
        if not STATUS.exists():
            yield Figure(name, None, detail="needs Linux")
            continue
        times, sizes = zip(*(in_child("device", "cost", case, n) for n in BLOCKS), strict=True)
        detail = " to ".join(rounded(time * 1e3) for time in times)
        yield Figure(name, times[1] / times[0], "x time", LIMIT, detail=f"{detail} ms")
        detail = f"{sizes[0]:.0f} to {sizes[1]:.0f} MB"
        yield Figure(name, sizes[1] / max(sizes[0], NOISE_MB), "x memory", LIMIT, detail=detail)
