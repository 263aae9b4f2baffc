"""The C++ that stands before a kernel's body, and gives the names in it their meaning.

A platform supplies its keywords, and what `preludes/amdgcn.h` defines. The rest is shared.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources

from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.dtypes import DType
from cktile_common.hardware.mfma import MfmaInstruction, find_mfma
from cktile_common.ir.nodes import Kernel, walk
from cktile_common.ir.ops import OPS
from cktile_hip.codegen.spelling import CONVERSIONS, function_name, type_name


@functools.cache
def _read(file_name: str) -> str:
    return resources.files(__package__).joinpath("preludes", file_name).read_text("utf-8")


@dataclass(frozen=True)
class Prelude:
    """One platform's part. `keywords` and `operations` are files in `preludes/`."""

    keywords: str
    operations: tuple[str, ...]
    define_mfma: Callable[[MfmaInstruction], str]
    """Defines `name<cbsz, abid, blgp>(a, b, c)`, inside namespace `ck`."""
    prologue: tuple[str, ...] = ()
    """Statements that every thread runs first."""

    def text_for(self, kernel: Kernel) -> str:
        """The fixed files, then the elementwise ops and matrix instructions that it uses."""
        ops = list(walk(kernel.body))
        elementwise = {op.name for op in ops if OPS[op.name].elementwise}
        instructions = {op.attrs["instruction"] for op in ops if op.name == "mfma"}
        used = [
            f"{'CK_CONVERSION' if name in CONVERSIONS else 'CK_ELEMENTWISE'}({function_name(name)})"
            for name in sorted(elementwise)
        ]
        used += [self.define_mfma(find_mfma(name, kernel.target)) for name in sorted(instructions)]
        files = map(_read, (self.keywords, "values.h", *self.operations, "elementwise.h"))
        return "\n".join([*files, "namespace ck {", *used, "}  // namespace ck", ""])


def _builtin_type(dtype: DType, count: int) -> str:
    """The type in which clang's MFMA builtins take `count` elements."""
    if dtype.itemsize == 1:
        return {4: "i32", 8: "i64", 16: "native<i32, 4>"}[count]
    # Only the builtins since CDNA 4, which take eight, know bf16 as a type.
    narrow = {dt.fp16: "_Float16", dt.bf16: "__bf16" if count == 8 else "i16"}
    element = narrow.get(dtype) or type_name(dtype)
    return element if count == 1 else f"native<{element}, {count}>"


def _amdgcn_mfma(instruction: MfmaInstruction) -> str:
    inputs = _builtin_type(instruction.a_dtype, instruction.ab_per_lane)
    accumulator = _builtin_type(instruction.c_dtype, instruction.c_per_lane)
    return (
        f"using {instruction.name}_ab = {inputs};\n"
        f"using {instruction.name}_c = {accumulator};\n"
        f"CK_MFMA({instruction.name}, {instruction.builtin})"
    )


AMDGCN = Prelude("amdgcn_keywords.h", ("amdgcn.h", "amdgcn_guards.h"), _amdgcn_mfma)
