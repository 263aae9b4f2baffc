"""`ck.CompiledEmulator` on Python kernels: the shipped ones, its options and its findings."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.agreement import disagreements


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def gemm(dtype, transposed=False, **options):
    a, b = normal(np.float32, (70, 136), (136, 200))
    a, b = ((9 * x if dtype is ck.int8 else x).astype(dtype) for x in (a, b))
    return ck.ops.gemm.bind(np.asfortranarray(a) if transposed else a, b, **options)


def fmha(dtype, dim, **options):
    return ck.ops.fmha_fwd.bind(*normal(dtype, (1, 2, 70, dim), *[(1, 1, 150, dim)] * 2), **options)


def naive_attention(**options):
    return ck.ops.naive_attention.bind(*normal(np.float16, *[(1, 9, 2, 64)] * 3), **options)


SHIPPED = {
    "gemm-fp16": lambda: gemm(ck.fp16),
    "gemm-bf16-transposed": lambda: gemm(ck.bf16, transposed=True, out_dtype=ck.fp32),
    "gemm-fp32": lambda: gemm(ck.fp32),
    "gemm-fp8": lambda: gemm(ck.fp8_fnuz),
    "gemm-int8": lambda: gemm(ck.int8),
    "fmha-causal": lambda: fmha(ck.fp16, 64, window=(-1, 0), pipeline="qr_ks_vs", return_lse=True),
    "fmha-async": lambda: fmha(ck.fp16, 128, pipeline="qr_ks_vs_async"),
    "fmha-bias-hardware": lambda: fmha(
        ck.bf16, 32, bias=normal(ck.bf16, (1, 2, 70, 150))[0], math="hardware"
    ),
    "fmha-fp8": lambda: fmha(ck.fp8_fnuz, 128),
    "naive-attention": naive_attention,
}


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_kernels(name):
    assert not disagreements(SHIPPED[name]().launch_for("gfx942"))


@ck.kernel(block_size=128)
def reverse(x: ck.Tensor, shift: ck.int32, *, synchronised=True):
    t, lds = ck.get_thread_id(), ck.shared(ck.fp32, 128)
    lds[t] = x[t]  # write
    if synchronised:
        ck.block_sync_lds()
    value = lds[127 - t]  # read
    assert shift < 2, "too far"  # assertion
    x[t + shift] = 1 / value  # store


def marks(finding):
    return {place.text.rpartition("# ")[2] for place in finding.locations}


@pytest.mark.parametrize(
    ("shift", "synchronised", "first", "kind", "lines"),
    [
        (0, False, 1, "lds-race", {"write", "read"}),
        (1, True, 1, "out-of-bounds", {"store"}),
        (2, True, 1, "assertion", {"assertion"}),
        (0, True, 0, "non-finite", {"store"}),
    ],
)
def test_findings_lead_back_to_python(shift, synchronised, first, kind, lines):
    x = np.arange(first, first + 128, dtype=np.float32)
    backend = ck.CompiledEmulator(nan_origin=kind == "non-finite")
    with pytest.raises(ck.CheckError) as caught:
        reverse.launch(x, shift, synchronised=synchronised, on=backend)
    assert (kind, lines) in [(found.kind, marks(found)) for found in caught.value.findings]


def test_a_clean_run_says_what_ran_it():
    x = np.arange(1, 129, dtype=np.float32)
    expected = 1 / x[::-1]
    run = reverse.launch(x, 0, on=ck.CompiledEmulator(nan_origin=True))
    np.testing.assert_array_equal(x, expected)
    assert (run.backend, run.findings, list(run.outputs)) == ("compiled:gfx942", (), ["x"])
    assert "on the CPU" in run.device


def test_without_checks_a_race_goes_unreported_and_memory_is_still_guarded():
    x, backend = np.ones(129, np.float32), ck.CompiledEmulator(checks=False)
    assert not reverse.launch(x[:128], 0, synchronised=False, on=backend).findings
    with pytest.raises(ck.CheckError, match="out-of-bounds"):
        reverse.launch(x[:128], 1, on=backend)
    assert x[128] == 1


def test_a_target_without_a_compiler_is_refused():
    with pytest.raises(ck.BackendError, match="gfx908"):
        reverse.launch(np.ones(128, np.float32), 0, on="compiled:gfx908")
