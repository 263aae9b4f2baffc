"""Kernels that lean on timing give their values under `timing="lenient"`, and their findings."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.assembly import needs_assembler, run

pytestmark = needs_assembler
OFFSETS = "v_lshlrev_b32 v10, 2, v0; s_mov_b32 m0, 0; s_nop 0"
SOME_WORK = "v_not_b32 v12, v0;" * 64
LEANING = {
    "a vector load": "buffer_load_dword v2, v10, s[8:11], 0 offen; v_mov_b32 v1, v2",
    "a scalar load": "s_load_dword s20, s[8:9], 0; v_add_u32 v1, s20, v0",
    "a load to LDS": "buffer_load_dword v10, s[8:11], 0 offen lds; ds_read_b32 v1, v10",
    "another wave's write": "v_xor_b32 v13, 256, v10; v_xor_b32 v11, 64, v0;"
    f"v_add_u32 v11, 7, v11; ds_write_b32 v13, v11; {SOME_WORK} ds_read_b32 v1, v10",
}


@pytest.mark.parametrize("case", LEANING)
def test_the_values_are_right_and_the_fault_is_still_reported(case):
    block, memory = 128 if "wave" in case else 64, np.arange(1024, dtype=np.uint32) + 7
    strict, lenient = (
        run(f"{OFFSETS}; {LEANING[case]}", memory=memory, block=block, timing=timing)
        for timing in ("strict", "lenient")
    )
    assert (lenient.v[1] == memory[:block]).all()
    assert (strict.v[1] != memory[:block]).any()
    assert lenient.kinds
    assert set(lenient.kinds) <= set(strict.kinds)


def test_an_unknown_timing_is_refused():
    with pytest.raises(ck.InputError, match="'strict' or 'lenient'"):
        ck.Emulator(timing="loose")
