"""Waits in machine code: each case lacks one, and is clean once it is there."""

import numpy as np
import pytest

from tests.cktile_emulator.isa.assembly import needs_assembler, run

pytestmark = needs_assembler
FLAT_TO_LDS = (
    "v_mov_b32 v10, 0; ds_write_b32 v10, v10; s_mov_b64 s[20:21], src_shared_base;"
    "v_mov_b32 v11, s21; s_waitcnt 0; global_load_dword v1, v10, s[8:9];"
)
LOADING_VCC = "s_load_dwordx2 vcc, s[8:9], 0; {wait};"
MISSING = {
    "behind a flat load": (
        FLAT_TO_LDS + "flat_load_dword v2, v[10:11]; s_waitcnt vmcnt(1); {wait}; v_not_b32 v3, v1",
        "vmcnt(0)",
    ),
    "behind a flat load and another": (
        FLAT_TO_LDS + "global_load_dword v4, v10, s[8:9]; flat_load_dword v2, v[10:11];"
        "s_waitcnt vmcnt(2); {wait}; v_not_b32 v3, v1",
        "vmcnt(1)",
    ),
    "a load to LDS behind a flat load": (
        FLAT_TO_LDS + "s_mov_b32 m0, 256; s_nop 0; buffer_load_dword off, s[8:11], 0 lds;"
        "flat_load_dword v2, v[10:11]; s_waitcnt vmcnt(1); {wait}; ds_read_b32 v3, v10 offset:256",
        "vmcnt(0)",
    ),
    "the clock": ("s_memtime s[20:21]; {wait}; v_mov_b32 v1, s21", "lgkmcnt(0)"),
    "a branch on vcc": (LOADING_VCC + "s_cbranch_vccz 0", "lgkmcnt(0)"),
    "vcc in a division": (LOADING_VCC + "v_div_fmas_f32 v1, v1, v2, v3", "lgkmcnt(0)"),
    "vcc as a flag": (LOADING_VCC + "v_mov_b32 v1, src_vccz", "lgkmcnt(0)"),
    "a descriptor": (
        "s_load_dwordx4 s[20:23], s[8:9], 0; {wait}; buffer_load_dword v1, off, s[20:23], 0",
        "lgkmcnt(0)",
    ),
    "a descriptor's base": (
        "s_load_dwordx2 s[8:9], s[0:1], 8; {wait}; buffer_load_dword v1, off, s[8:11], 0",
        "lgkmcnt(0)",
    ),
}


@pytest.mark.parametrize("case", MISSING)
def test_a_missing_wait_is_the_only_finding_and_its_fix_works(case):
    text, wait = MISSING[case]
    (finding,) = run(text.format(wait=""), block=1).findings
    assert finding.kind == "missing-wait" and f"s_waitcnt {wait}" in finding.fix
    assert not run(text.format(wait=f"s_waitcnt {wait}"), block=1).findings


@pytest.mark.parametrize(("later", "kinds"), [(14, ["missing-wait"]), (15, [])])
def test_an_lds_read_is_complete_after_15_later_ones(later, kinds):
    text = "v_mov_b32 v10, 0; ds_write_b32 v10, v10; ds_read_b32 v1, v10;"
    found = run(text + "ds_read_b32 v2, v10;" * later + "v_not_b32 v3, v1", block=1)
    assert found.kinds == kinds
    assert all(finding.details["needed"] == 14 for finding in found.findings)


def test_the_clock_moves_with_the_work_that_is_done():
    read = "s_memtime s[20:21]; s_waitcnt 0; v_mov_b32 v{}, s20;"
    text = read.format(1) + read.format(2) + "v_not_b32 v5, v5;" * 50 + read.format(3)
    first, second, third = (np.int64(run(text).v[n][0]) for n in (1, 2, 3))
    assert 0 < second - first <= third - second - 50
