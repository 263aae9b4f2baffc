"""The examples whose blocks work together, and each of their fences."""

import importlib

import pytest

import cktile as ck
from cktile_common.ir.nodes import walk
from cktile_common.oracle.reference import Reference
from tests.cktile_emulator.checks.mutation import edited

SCHEDULES = ("in-order", "reverse", 1)
each_example = pytest.mark.parametrize(
    "name", ["stream_k_gemm", "single_pass_scan", "last_block_sum"]
)
each_emulator = pytest.mark.parametrize("emulator", [ck.Emulator, ck.CompiledEmulator])


def launch_of(name):
    (call,) = importlib.import_module(f"examples.{name}").calls()
    return call.launch_for(ck.get_target())


@each_example
def test_it_agrees_with_numpy(name):
    importlib.import_module(f"examples.{name}").main()


@each_emulator
@each_example
def test_every_schedule_is_clean_and_gives_the_same_bits(name, emulator):
    """The later launches also find the workspaces as the earlier ones left them."""
    expected, launch = launch_of(name), launch_of(name)
    result = "c" if name == "stream_k_gemm" else "out"
    Reference().execute(expected)
    for schedule in SCHEDULES:
        launch.tensors[result][...] = 0
        assert not emulator(schedule=schedule).execute(launch).findings
        assert launch.tensors[result].tobytes() == expected.tensors[result].tobytes()


def weakened(launch, line, change):
    """With the fence that is written on this line changed, wherever it was inlined."""

    def replace(op, copy):
        if op.name != "fence" or op.source[0] != line:
            return [copy]
        if change == "narrowed":
            copy.attrs["scope"] = "block"
        elif change == "turned round":
            copy.attrs["order"] = "acquire" if op.attrs["order"] == "release" else "release"
        return [] if change == "deleted" else [copy]

    return edited(launch, replace)


@each_emulator
@each_example
@pytest.mark.parametrize("change", ["deleted", "narrowed", "turned round"])
def test_weakening_any_fence_is_flagged(name, change, emulator):
    launch = launch_of(name)
    lines = {op.source[0] for op in walk(launch.kernel.body) if op.name == "fence"}
    assert len(lines) == 2
    for line in lines:
        run = emulator(on_error="collect").execute(weakened(launch, line, change))
        assert "global-race" in {f.kind for f in run.findings if f.severity == "error"}, line
