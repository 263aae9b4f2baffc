"""Missing wait states, against LLVM's hazard pass and as a wave meets them."""

import collections
import shutil

import numpy as np
import pytest

import cktile as ck
from cktile_emulator.isa.decoding import disassemble
from cktile_emulator.isa.hazards import find_hazards
from cktile_emulator.isa.hazards.rules import needs
from tests.cktile_emulator.isa import hazard_oracle
from tests.cktile_emulator.isa.assembly import assemble, needs_assembler, run

pytestmark = needs_assembler
MFMA = "v_mfma_f32_16x16x16_f16 v[20:23], v[2:3], v[2:3], 0"
OTHER_MFMA = MFMA.replace("20:23", "24:27")
MISSING = {
    "an MFMA's result is read": (f"{MFMA}; {{}}; v_mov_b32 v1, v20", 7),
    "is overwritten": (f"{MFMA}; {{}}; v_mov_b32 v20, 0", 7),
    "is read by an MFMA": (f"v_mov_b32 v2, 0; {{}}; {MFMA}", 2),
    "cross-lane": ("v_not_b32 v1, v2; {}; v_mov_b32_dpp v3, v1 row_mirror", 2),
    "transcendental": ("v_exp_f32 v1, v2; {}; v_add_f32 v3, v1, v1", 1),
    "scalar register": (
        "v_readfirstlane_b32 s20, v1; {}; buffer_load_dword v1, off, s[8:11], s20",
        5,
    ),
    "a new M0": ("s_mov_b32 m0, 0; {}; ds_write_addtid_b32 v1", 1),
    "a wide store": ("buffer_store_dwordx4 v[2:5], off, s[8:11], 0; {}; v_mov_b32 v2, 0", 2),
}


@pytest.mark.skipif(not shutil.which("llc-22"), reason="needs llvm-22")
@pytest.mark.parametrize("target", hazard_oracle.INSTRUCTIONS)
def test_every_pair_needs_what_llvm_pads(target):
    for first, second, padding in hazard_oracle.padded_pairs(target):
        ours = max((need.wait_states for need in needs(first, second)), default=0)
        is_explained = ours < padding and hazard_oracle.why_llvm_pads_more(first, second)
        assert ours == padding or is_explained, (disassemble(first), disassemble(second))


@pytest.mark.parametrize("rule", MISSING)
def test_a_hazard_gives_the_wait_states_that_cure_it(rule):
    text, needed = MISSING[rule]
    (finding,) = run(text.format("")).findings
    assert (finding.kind, finding.severity) == ("hazard", "warning")
    assert rule in finding.message
    assert (finding.details["needed"], finding.details["given"]) == (needed, 0)
    assert f"s_nop {needed - 1} more" in str(finding)
    assert run(text.format(f"s_nop {needed - 1}")).kinds == []
    if needed > 1:
        (finding,) = run(text.format(f"s_nop {needed - 2}")).findings
        assert finding.details["given"] == needed - 1


@pytest.mark.parametrize(("taken", "kinds"), [(1, ["hazard"]), (0, [])])
def test_only_the_path_that_is_taken_counts(taken, kinds):
    text = f"s_cmp_eq_u32 {taken}, 1; {MFMA}; s_cbranch_scc1 1; s_nop 7; v_mov_b32 v1, v20"
    assert run(text).kinds == kinds


@pytest.mark.parametrize(("rounds", "kinds"), [(2, ["hazard"]), (1, [])])
def test_a_hazard_around_a_loop(rounds, kinds):
    start = f"v_mov_b32 v20, 0; s_mov_b32 s20, {rounds}"
    loop = f"v_mov_b32 v1, v20; {MFMA}; s_sub_u32 s20, s20, 1; s_cmp_lg_u32 s20, 0"
    assert run(f"{start}; again:; {loop}; s_cbranch_scc1 again").kinds == kinds


@pytest.mark.parametrize(
    ("text", "excuse"),
    [
        (f"{MFMA}; {OTHER_MFMA}; {OTHER_MFMA}; v_mov_b32 v1, v20", "MFMAs between"),
        ("v_cmp_eq_u32 vcc, v1, v2; v_cndmask_b32 v1, v2, v3, vcc", "AMD's guide"),
        (f"{MFMA}; buffer_load_dword v20, off, s[8:11], 0", "longer than that to return"),
        ("s_mov_b32 m0, 0; buffer_load_dword off, s[8:11], 0 lds", "buffer loads"),
        ("v_not_b32 v3, v4; v_and_b32_dpp v1, v2, v3 row_mirror", "not the one"),
    ],
)
def test_a_hazard_that_timing_covers_is_marked_benign(text, excuse):
    (finding,) = run(text).findings
    assert excuse in finding.details["benign"]


def test_the_survey_tells_a_needed_nop_from_a_spare_one():
    elf = assemble(f"{MFMA}; s_nop 6; v_mov_b32 v1, v20; s_nop 3; v_mov_b32 v2, v1")
    (instructions,) = hazard_oracle.kernels_in(elf)
    assert not find_hazards(instructions)
    found = collections.Counter(verdict for _, verdict in hazard_oracle.verdicts(instructions))
    assert found == {"hazard": 1, None: 1}


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_compiled_attention_has_no_hazard_and_needs_its_nops(target):
    q = np.zeros((1, 1, 64, 64), np.float16)
    elf = ck.ops.fmha_fwd.bind(q, q, q).code_object(target)
    (instructions,) = hazard_oracle.kernels_in(elf)
    assert not find_hazards(instructions)
    found = collections.Counter(verdict for _, verdict in hazard_oracle.verdicts(instructions))
    assert found["hazard"]
    assert not found[None]
