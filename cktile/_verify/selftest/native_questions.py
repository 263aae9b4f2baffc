"""Probes of the hardware that need instructions which the IR never emits, or a clock."""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.hardware.targets import WAVE_SIZE
from cktile_hip.amd.backend import Hip
from cktile_hip.amd.compilers import compile_hip

_HEAD = """
#define KERNEL extern "C" __attribute__((global)) void
#define LANE int(__builtin_amdgcn_workitem_id_x())
"""
_SOFFSET = """
KERNEL ask(int* data, int soffset) {
    const auto range = __builtin_amdgcn_make_buffer_rsrc(data, 0, 256, 0x00020000);
    data[128 + LANE] = __builtin_amdgcn_raw_buffer_load_b32(range, 4 * LANE, soffset, 0);
}
"""
_LDS_LOOP = """
KERNEL ask(const int* offsets, int rounds) {
    __attribute__((shared, aligned(256))) int lds[1024];
#if WORDS == 1
    typedef int Value;
#else
    typedef int Value __attribute__((ext_vector_type(WORDS)));
#endif
    if (offsets[LANE] < 0) return;
    const unsigned at = unsigned((unsigned long)lds) + offsets[LANE];
    Value v = LANE;
    for (int round = 0; round < rounds; ++round)
        asm volatile(ACCESS ACCESS ACCESS ACCESS "s_waitcnt lgkmcnt(0)" : "+&v"(v) : "v"(at));
}
"""
LDS_INSTRUCTIONS = (
    *(f"ds_read_b{bits}" for bits in (32, 64, 96, 128)),
    *(f"ds_write_b{bits}" for bits in (32, 64, 128)),
)
_SAME_BANK, _OTHER_BANK = 768, 64
"""Bytes from lane 0's address, with 32 banks or 64."""
_SLOWER = 1.03


def _run(
    backend: Hip, source: str, arrays: list[NDArray[np.int32]], scalar: int, blocks: int = 1
) -> list[float]:
    """Launch once per array, updating it. Gives the milliseconds."""
    image = compile_hip(_HEAD + source, backend.target, compiler=backend.compiler)
    driver, times = backend.driver, []
    with ExitStack() as stack:
        stack.enter_context(driver.current())
        function = stack.enter_context(driver.load(image, "ask"))
        address = stack.enter_context(driver.allocate(arrays[0].nbytes))
        arguments = np.int64(address).tobytes() + np.int32(scalar).tobytes()
        for array in arrays:
            driver.upload(address, array.view(np.uint8))
            times.append(driver.launch(function, (blocks, 1, 1), WAVE_SIZE, arguments))
            driver.download(array.view(np.uint8), address)
    return times


def soffset_rule(backend: Hip) -> tuple[str, Any]:
    """Does a buffer's range check count soffset? Half of the lanes are out of range if it does."""
    data = np.arange(1, 3 * WAVE_SIZE + 1, dtype=np.int32)
    unchecked = data[32:96].copy()
    _run(backend, _SOFFSET, [data], 128)
    loaded = data[128:].tolist()
    if loaded == [*unchecked[:32], *[0] * 32]:
        return "the range check counts soffset, as modelled", loaded
    if loaded == unchecked.tolist():
        return "the range check leaves soffset out, as the ISA guide says", loaded
    return "the range check follows neither known rule", loaded


def lds_phase(backend: Hip, instruction: str, *, rounds: int, blocks: int) -> tuple[str, Any]:
    """Which lanes share a phase with lane 0: those that slow it down by taking its bank."""
    operands = "%0, %1" if "read" in instruction else "%1, %0"
    words = int(instruction.rpartition("b")[2]) // 32
    source = f'#define WORDS {words}\n#define ACCESS "{instruction} {operands}\\n"\n{_LDS_LOOP}'
    trials = np.full((WAVE_SIZE, 2, WAVE_SIZE), -1, np.int32)  # The first pair only warms up.
    for lane in range(WAVE_SIZE):
        trials[lane, :, lane] = _OTHER_BANK, _SAME_BANK
    trials[:, :, 0] = 0
    times = _run(backend, source, list(trials.reshape(-1, WAVE_SIZE)), rounds, blocks)
    pairs = np.reshape(times, (WAVE_SIZE, 2))
    lanes = [lane for lane in range(1, WAVE_SIZE) if pairs[lane, 1] > _SLOWER * pairs[lane, 0]]
    return f"lanes {lanes} conflict with lane 0", {"lanes": lanes, "milliseconds": pairs.tolist()}
