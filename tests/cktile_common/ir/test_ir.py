"""The passes, the uniformity analysis, the verifier, the printer and serialisation."""

import json

import numpy as np
import pytest

import cktile as ck
from cktile_common.ir.nodes import Op, Type, walk
from cktile_common.ir.provenance import written_parameters
from cktile_common.ir.serialize import copy_kernel, from_data, to_data
from cktile_common.ir.uniformity import Spread, Uniformity
from cktile_common.ir.verifier import verify

X = np.zeros(256, np.int32)


def traced(function):
    return ck.kernel(function).bind(X, X).launch_for("gfx942").kernel


def names(region):
    return [op.name for op in walk(region)]


def test_invariants_leave_loops_and_repeats_merge():
    def body(x, y):
        t = ck.get_thread_id()
        for i in range(x.lengths[0]):
            y.data[i] = (t ^ 5) - (5 ^ t) // 3

    kernel = traced(body)
    (loop,) = [op for op in kernel.body if op.name == "loop"]
    assert names(kernel.body).count("xor") == 1
    assert not {"xor", "div_floor", "sub"} & set(names([loop]))


def test_effects_are_never_removed_or_merged():
    def body(x, y):
        for _ in ck.static_range(2):
            ck.warp_shuffle(x[0] * 3, 1)
            ck.s_barrier()
            ck.mfma("v_mfma_f32_4x4x1_16b_f32", 1.0, 1.0, 0.0)

    found = names(traced(body).body)
    assert [found.count(n) for n in ("global_load", "shuffle", "barrier", "mfma")] == [2] * 4


def test_floats_and_wrapping_constants_are_not_folded():
    def body(x, y):
        y.data[0] = ck.fp32(x.data[0]) + 0.0
        y.data[1] = ck.int32(2**30) * 4 + ck.int32(3) * 5

    operands = [
        [operand.attrs.get("bits") for operand in op.operands]
        for op in walk(traced(body).body)
        if op.name in ("add", "mul") and op.result.dtype.bits == 32
    ]
    assert operands == [[None, (0,)], [(2**30,), (4,)], [None, (15,)]]


def test_straight_line_variables_vanish():
    def body(x, y):
        v = ck.var(dtype=ck.ext_vector(ck.int32, 2))
        v[0], v[1] = x[0], x[1]
        v += 1
        y.data.store(0, v)

    assert not {"declare", "read", "write"} & set(names(traced(body).body))


def test_uniformity():
    def body(x, y):
        t, n = ck.get_thread_id(), x.lengths[0]
        by_block = by_wave = by_lane = after_break = 0
        for _ in range(n):
            by_block += 1
            if ck.get_warp_id() == 1:
                by_wave += 1
            if t == 1:
                by_lane += 1
        for i in range(n):
            if i == t:
                break
            after_break += 1
        if t > 3:
            for i in range(n):
                ck.probe("BLOCK counter in a divergent branch", i)
        ck.probe("BLOCK", by_block + x[n - 1])
        ck.probe("WAVE", by_wave)
        ck.probe("WAVE ballot", ck.ballot(t > 1))
        ck.probe("VARYING", by_lane)
        ck.probe("VARYING after a break", after_break)

    kernel = traced(body)
    analysis = Uniformity(kernel)
    probes = [op for op in walk(kernel.body) if op.name == "probe"]
    assert [analysis.value[op.operands[0]].name for op in probes] == [
        op.attrs["name"].split()[0] for op in probes
    ]
    assert [analysis.control[op] for op in probes] == [Spread.VARYING] + [Spread.BLOCK] * 5


def sample(x, y):
    for i in range(x.lengths[0]):
        if x[i] > 2:
            y[i] = ck.fp16(0.5)


def test_printer_shows_lines_and_structure():
    text = ck.kernel(sample).bind(X, X).ir()
    assert text.startswith("kernel sample(x: int32[:], y: int32[:]) for gfx942, 256 threads")
    assert "  if x[i] > 2:\n" in text
    assert "\n      global_store" in text


def test_only_stored_to_tensors_are_outputs():
    assert written_parameters(traced(sample)) == (1,)


def test_json_round_trip():
    kernel = traced(sample)
    assert from_data(json.loads(json.dumps(to_data(kernel)))).fingerprint == kernel.fingerprint


def first(kernel, name):
    return next(op for op in walk(kernel.body) if op.name == name)


DAMAGE = {
    "no such op": lambda k: k.body.append(Op("launch")),
    "not in scope": lambda k: k.body.append(Op("keep_alive", (first(k, "global_load"),))),
    "operands must be": lambda k: setattr(first(k, "add"), "type", Type(ck.fp32)),
    "no enclosing region": lambda k: first(k, "leave").attrs.update(label=99),
    "must end its region": lambda k: k.body.insert(0, Op("return")),
    "outside the variable": lambda k: first(k, "read").attrs.update(start=1),
    "not a value": lambda k: k.body.append(Op("keep_alive", (first(k, "declare"),))),
    "missing or mistyped": lambda k: first(k, "parameter").attrs.clear(),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_verifier(words):
    kernel = copy_kernel(traced(sample))
    DAMAGE[words](kernel)
    with pytest.raises(ck.KernelError, match=words):
        verify(kernel)
    with pytest.raises(ck.InputError, match="damaged"):
        from_data(to_data(kernel))
