"""Other tools: those that are installed, on fp16 inputs and one thread"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import metadata, util

from benchmarks import attention, gemm
from benchmarks.measure import Figure, against_blas, in_child
from benchmarks.mfma import measure

# Each runs in a process of its own, since two are switched on by the environment.
PEERS = {
    "triton_interpreter": (("triton", "torch"), {"TRITON_INTERPRET": "1"}),
    "cuda_simulator": (("numba",), {"NUMBA_ENABLE_CUDASIM": "1"}),
    "mma_sim": (("mmasim", "torch"), {}),
}


def _ours() -> dict[str, Figure]:
    a, b = gemm.operands()
    checked = gemm.emulator(checks=True)
    return {
        "gemm": against_blas("GEMM, checks on", gemm.verified(a, b, checked), gemm.SIZE**3),
        "attention": against_blas(
            "attention, checks on", attention.verified(checked), attention.MULTIPLY_ADDS
        ),
        "mfma": measure("gfx942", "f32_32x32x8_f16"),
    }


def figures() -> Iterator[Figure]:
    ours = _ours()
    for module, (packages, environment) in PEERS.items():
        if missing := [name for name in packages if not util.find_spec(name)]:
            yield Figure(packages[0], None, detail=f"needs {' and '.join(missing)}")
            continue
        for kind, name, ratio, at_least in in_child(f"peers.{module}", "cases", **environment):
            own = ours[kind].value or 0
            name = f"{packages[0]} {metadata.version(packages[0])} {name}"
            detail = f"{ratio:,.0f} x BLAS; cktile's {ours[kind].name}: {own:.1f}"
            yield Figure(name, ratio / own, "x our time", at_least=at_least, detail=detail)
