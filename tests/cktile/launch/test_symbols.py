"""Kernels by their C++ names. clang makes the symbols."""

import pytest

import cktile as ck
from cktile_hip.amd.compilers import compile_hip

SOURCE = """
#define KERNEL __attribute__((global)) void
struct Args { int* p; };
KERNEL scan_inclusive(int*) {}
KERNEL copy(Args) {}
namespace one { KERNEL fill(int*) {} }
namespace two { KERNEL fill(int*) {} }
namespace two { template <class T> KERNEL sum(T) {} template KERNEL sum(Args); }
namespace { __attribute__((used)) KERNEL hidden(int*) {} }
"""


def test_only_a_functions_own_name_finds_it():
    kernels = ck.load_code_object(compile_hip(SOURCE, "gfx942"))
    assert kernels["scan_inclusive"].name == "_Z14scan_inclusivePi"
    assert kernels["one::fill"].name == "_ZN3one4fillEPi"
    assert kernels["sum"] is kernels["two::sum"] and "hidden" in kernels
    assert not [name for name in ("scan", "Args", "one", "one::sum", "") if name in kernels]
    with pytest.raises(ck.InputError, match="several kernels called 'fill'"):
        kernels["fill"]
