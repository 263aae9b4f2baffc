"""Compiled code: the 1024^3 fp16 GEMM as a gfx942 code object, against the IR emulator"""

from __future__ import annotations

from collections.abc import Iterator

import cktile as ck
from benchmarks.gemm import emulator, operands, verified
from benchmarks.measure import Figure, best_seconds, rounded


def figures() -> Iterator[Figure]:
    a, b = operands()
    for checks in (False, True):
        name = f"checks {'on' if checks else 'off'}"
        try:
            compiled = verified(a, b, ck.CompiledEmulator(checks=checks, threads=1))
        except (ck.BackendError, ImportError) as error:
            yield Figure(name, None, detail=str(error).splitlines()[0])
            continue
        isa, ir = best_seconds(compiled, verified(a, b, emulator(checks=checks)))
        yield Figure(name, isa / ir, "x", 2, detail=f"{rounded(isa * 1e3)} ms")
