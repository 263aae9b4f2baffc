"""Printing from native code as it runs, for debugging."""

from __future__ import annotations

from llvmlite import ir

from cktile_emulator.native.memory import table
from cktile_emulator.native.values import Vec, builder, f64, i32, i64, intrinsic, u8, u64

_PRINTED_AS = {"i": ("%lld", i64), "u": ("%llu", u64), "f": ("%.17g", f64)}


def print_(*parts: object) -> None:
    """Like `print`, each time that the code gets here. Python's own prints once, while emitting."""
    words: list[str] = []
    numbers: list[ir.Value] = []
    for part in parts:
        if not isinstance(part, Vec):
            words.append(str(part).replace("%", "%%"))
            continue
        conversion, wide = _PRINTED_AS[part.type.kind]
        if part.type.lanes:
            words.append(f"[{' '.join([conversion] * len(part))}]")
            numbers += [part[lane].to(wide).llvm for lane in range(len(part))]
        else:
            words.append(conversion)
            numbers.append(part.to(wide).llvm)
    template = table(u8, f"{' '.join(words)}\n\0".encode())
    module = builder().module
    if "printf" not in module.globals:
        ir.Function(module, ir.FunctionType(i32.llvm, [u64.llvm], var_arg=True), "printf")
    builder().call(module.globals["printf"], [template.llvm, *numbers])
    intrinsic("fflush", i32, u64(0))  # A crash may be what is being debugged.
