"""The checks, on faulty HIP C++ and on the same kernels mended."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import KERNELS, build, check_against_objdump, needs_objdump

FAULTS = {
    "reverse": ("lds-race", "race: write", "race: read"),
    "shift": ("out-of-bounds", "overrun: load", "overrun: call"),
    "vector_load": ("missing-wait", "vector: load", "vector: use"),
    "scalar_load": ("missing-wait", "scalar: use"),
    "direct_to_lds": ("missing-wait", "direct: read"),
    "stale_lds": ("uninitialized", "stale: read"),
    "local_overrun": ("out-of-bounds", "local: write"),
    "spin": ("deadlock", "spin: loop"),
    "trap": ("assertion", "trap: call"),
    "wild_call": ("assertion", "wild: call"),
}


def run(name, mended, optimize, **options):
    kernel = ck.load_code_object(build("faulty", optimize=optimize, **options))[name]
    call = kernel.bind(np.zeros(128, np.int32), np.int32(mended), grid=1, block=128)
    return call.run(ck.CompiledEmulator(on_error="collect", max_steps=100_000))


@pytest.mark.parametrize("optimize", [1, 3])
@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_flagged_at_its_line(name, optimize):
    kind, *marks = FAULTS[name]
    finding = run(name, False, optimize).findings[0]
    assert (finding.kind, finding.severity) == (kind, "error")
    assert {place.file for place in finding.locations} == {str(KERNELS / "faulty.hip")}
    assert {place.text.rpartition("// ")[2] for place in finding.locations} >= set(marks)


@pytest.mark.parametrize("optimize", [1, 3])
@pytest.mark.parametrize("name", FAULTS)
def test_the_mended_kernel_is_clean(name, optimize):
    assert not run(name, True, optimize).findings


def test_without_line_tables_a_finding_shows_the_instruction():
    finding = run("shift", False, 3, line_tables=False).findings[0]
    assert not finding.locations
    assert "global_load_dword v" in finding.message
    assert "shift+0x" in finding.message


@needs_objdump
@pytest.mark.parametrize("optimize", [1, 3])
def test_the_decoder_agrees_with_objdump(optimize):
    assert check_against_objdump(build("faulty", optimize=optimize)) > 100
