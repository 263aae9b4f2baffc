"""What machine code does around barriers, each beside its nearest neighbour."""

import numpy as np
import pytest

import cktile as ck
from cktile_hip.amd.compilers import compile_hip

SOURCE = r"""
#define KERNEL extern "C" __attribute__((global)) void
#define T int(__builtin_amdgcn_workitem_id_x())
#define SYNC() asm volatile("s_waitcnt lgkmcnt(0)\n s_barrier" ::: "memory")

KERNEL skips(int* x) { if (T % 2) SYNC(); x[T] = 1; }
KERNEL skips_the_first(int* x) { if (T % 2) SYNC(); SYNC(); }
KERNEL loops_unevenly(int* x) { for (int i = T % 2; i < 2 + x[0]; i++) SYNC(); x[T + 1] = 1; }
KERNEL returns_early(int* x) { if (T % 2) return; SYNC(); x[T] = 1; SYNC(); }
KERNEL rejoins_first(int* x) { if (T % 2) x[T] = 2; SYNC(); x[T] += 1; }

// A direct load refills what the wave's own read may still be reading.
#define REFILL(name, between) KERNEL name(int* x) { \
  __attribute__((shared)) volatile int row[64]; \
  row[T] = T; \
  int got; \
  asm volatile("s_mov_b32 m0, 0\n s_waitcnt lgkmcnt(0)\n ds_read_b32 %0, %1\n" between \
               "\n global_load_lds_dword %2, off\n s_waitcnt vmcnt(0) lgkmcnt(0)" \
               : "=&v"(got) : "v"(4 * T), "v"(x + T) : "memory"); \
  x[T] = got; }
REFILL(refills_after_a_bare_barrier, "s_barrier")
REFILL(refills_at_once, "s_nop 0")
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("skips", [("divergent-barrier", "warning")]),
        ("skips_the_first", [("divergent-barrier", "warning")]),
        ("loops_unevenly", [("divergent-barrier", "warning")]),
        ("returns_early", []),
        ("rejoins_first", []),
        ("refills_after_a_bare_barrier", [("missing-wait", "warning")]),
        ("refills_at_once", [("missing-wait", "error")]),
    ],
)
def test_verdict(name, expected):
    kernel = ck.load_code_object(compile_hip(SOURCE, "gfx942"))[name]
    on = ck.CompiledEmulator(on_error="collect", ignore=["unwritten-output"])
    run = kernel.launch(np.zeros(65, np.int32), block=64, on=on)
    assert [(finding.kind, finding.severity) for finding in run.findings] == expected
