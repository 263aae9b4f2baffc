"""No barrier or wait is needless: without any one of them, the checks find a fault."""

import dataclasses

import numpy as np
import pytest

import cktile as ck
from cktile_common.ir.nodes import walk
from cktile_common.ir.serialize import copy_kernel


def synchronising(kernel):
    return [op for op in walk(kernel.body) if op.name in ("barrier", "waitcnt")]


def faults_without(launch, is_dropped):
    kernel = copy_kernel(launch.kernel)
    dropped = {op for index, op in enumerate(synchronising(kernel)) if is_dropped(index, op)}
    for region in [kernel.body, *(inner for op in walk(kernel.body) for inner in op.regions)]:
        region[:] = [op for op in region if op not in dropped]
    run = ck.Emulator(on_error="collect").execute(dataclasses.replace(launch, kernel=kernel))
    return {finding.kind for finding in run.findings}


@pytest.mark.parametrize(
    ("pipeline", "hdim"), [("qr_ks_vs", 64), ("qr_ks_vs_async", 64), ("qr_ks_vs_async", 96)]
)
def test_flash_attention_needs_each_instruction(pipeline, hdim):
    q, k = (np.ones((1, 1, tokens, hdim), np.float16) for tokens in (8, 200))
    launch = ck.ops.fmha_fwd.bind(q, k, k, pipeline=pipeline).launch_for("gfx942")
    assert not faults_without(launch, lambda index, op: False)
    for chosen, op in enumerate(synchronising(launch.kernel)):
        faults = faults_without(launch, lambda index, op, chosen=chosen: index == chosen)
        assert faults & {"lds-race", "missing-wait"}, op.source


def test_naive_attention_needs_each_line():
    q, (k, v) = np.ones((1, 1, 1, 256), np.float16), np.ones((2, 1, 300, 1, 256))
    cache = ck.make_paged_kv_cache(k, v, dtype=ck.int8)
    launch = ck.ops.naive_attention.bind(q, **cache.arguments).launch_for("gfx942")
    lines = {op.source[0] for op in synchronising(launch.kernel)}
    assert len(lines) == 4
    for line in lines:
        faults = faults_without(launch, lambda index, op, line=line: op.source[0] == line)
        assert "lds-race" in faults, line
