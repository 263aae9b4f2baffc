"""What the generator promises, checked without the emulator."""

import functools

import numpy as np
import pytest

from cktile_common.hardware.dtypes import as_dtype, unsigned_of
from cktile_common.ir.nodes import walk
from cktile_common.ir.ops import OPS, evidence_of
from cktile_common.ir.printer import format_kernel
from cktile_common.ir.uniformity import Spread, Uniformity
from cktile_common.oracle.random_programs import edge_cases, edge_program, random_program, shrink
from cktile_common.oracle.reference import Reference, wave
from cktile_common.oracle.reference.elementwise import CONVERSIONS, ELEMENTWISE
from tests.support.agreement import differences, tensors_after


@functools.cache
def sample():
    return [random_program(seed, ("gfx942", "gfx950")[seed % 2]).kernel for seed in range(120)]


def types_of(op):
    """The element types that an op moves or computes on, leaving out addresses."""
    if op.name.endswith("_store"):
        return {op.operands[-1].type.dtype}
    if op.name in ("eq", "ne", "lt", "le") or (op.type is None and op.operands):
        return {op.operands[0].type.dtype}
    return {op.type.dtype} if op.type else set()


def test_random_programs_reach_every_row_and_every_type():
    ops = [op for kernel in sample() for op in walk(kernel.body)]
    assert {op.name for op in ops} == set(OPS)
    assert set().union(*map(types_of, ops)) == set(OPS["constant"].dtypes)


@pytest.mark.parametrize("name", [name for name in OPS if name != "mfma"])
def test_edge_programs_reach_every_type_of_a_row(name):
    launches = filter(None, (edge_program(name, target) for target in ("gfx942", "gfx950")))
    ops = [op for launch in launches for op in walk(launch.kernel.body) if op.name == name]
    assert ops
    assert set().union(*map(types_of, ops)) >= set(OPS[name].dtypes)


def test_an_op_that_the_target_lacks_has_no_edge_program():
    assert edge_program("lds_load_transpose", "gfx942") is None
    assert edge_program("hw_exp2", "gfx942", approximate=False) is None
    assert "v_mfma_f32_32x32x8_f16" in edge_cases("gfx942")


def test_the_reference_has_every_row():
    control = {"if", "loop", "scope", "leave", "return", "barrier"}
    assert {*ELEMENTWISE, *CONVERSIONS, *wave.OTHERS, *control} == set(OPS)


def test_control_flow_nests_and_diverges():
    found = set()
    for kernel in sample()[:30]:
        control = Uniformity(kernel).control
        found |= {(op.name, control[op]) for op in walk(kernel.body)}
    for name in ("loop", "if", "leave", "return", "write", "shuffle", "lds_store"):
        assert (name, Spread.VARYING) in found
    assert ("mfma", Spread.VARYING) not in found


def test_a_seed_gives_one_program():
    first, again, other = (random_program(seed) for seed in (7, 7, 8))
    assert first.kernel.fingerprint == again.kernel.fingerprint != other.kernel.fingerprint
    assert not differences(first.tensors, again.tensors)


@pytest.mark.parametrize("seed", range(20))
def test_options_leave_ops_out(seed):
    options = {"approximate": False, "debugging": False, "divergent_wave_ops": False}
    kernel = random_program(seed, "gfx950", statements=60, **options).kernel
    control = Uniformity(kernel).control
    for op in walk(kernel.body):
        assert OPS[op.name].effect != "debug"
        assert evidence_of(op, kernel.target)[1] != "approximate"
        if OPS[op.name].effect == "wave" or op.name == "barrier":
            assert control[op] is not Spread.VARYING


def test_the_bits_of_a_computed_nan_never_show(monkeypatch):
    def with_other_nans(function):
        def compute(*operands):
            result = function(*operands)
            dtype = as_dtype(result.dtype)
            if not dtype.is_float or dtype.is_float8:
                return result
            all_ones = np.array(-1).astype(unsigned_of(dtype).dtype).view(result.dtype)
            return np.where(np.isnan(result), all_ones, result)

        return compute

    launches = [random_program(seed, statements=100) for seed in range(4)]
    expected = [tensors_after(Reference(), launch) for launch in launches]
    for table in (ELEMENTWISE, CONVERSIONS):
        for name in table.keys() - {"select"}:
            monkeypatch.setitem(table, name, with_other_nans(table[name]))
    for launch, tensors in zip(launches, expected, strict=True):
        assert not differences(tensors_after(Reference(), launch), tensors)


def test_a_failing_program_shrinks_to_its_faulty_op(monkeypatch):
    def fails(launch):
        expected = tensors_after(Reference(), launch)
        with monkeypatch.context() as patch:
            patch.setitem(ELEMENTWISE, "ceil", np.floor)
            return bool(differences(tensors_after(Reference(), launch), expected))

    seeds = (s for s, kernel in enumerate(sample()) if "ceil" in format_kernel(kernel))
    launch = next(filter(fails, (random_program(seed) for seed in seeds if seed % 2 == 0)))
    small = shrink(launch, fails)
    names = [op.name for op in walk(small.kernel.body)]
    assert fails(small)
    assert names.count("ceil") == 1
    # What makes the op's operand, the op, its store, and the set-up of the memory that they use.
    assert len({op.source for op in walk(small.kernel.body)}) <= 8
    assert len(names) < sum(1 for _ in walk(launch.kernel.body)) / 4
    assert len(small.arguments) <= 3
