"""numba's part: it infers a unit's types and lowers it to LLVM IR. Imported on a cache miss."""

from __future__ import annotations

import dis
from types import CellType, FunctionType
from typing import Any

from llvmlite import ir
from numba.core import (
    bytecode,
    compiler,
    compiler_machinery,
    funcdesc,
    lowering,
    targetconfig,
    typed_passes,
    types,
    untyped_passes,
)
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from cktile_emulator.native.logic.numba_types import as_global, numba_type
from cktile_emulator.native.logic.units import Unit, meaning_of

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
)
"""Those of numba's passes that scalar code needs. The rest would double a cold start."""


def _sealed(unit: Unit) -> FunctionType:
    """The function, seeing only what its key describes."""
    code = unit.function.__code__
    if any(step.opname == "RAISE_VARARGS" for step in dis.get_instructions(code)):
        raise TypeError(f"{unit.symbol} raises or asserts, and native code could not catch it")
    scope = {name: as_global(meaning) for name, meaning in unit.names.items()}
    constants = tuple(meaning_of(x) if isinstance(x, int) else x for x in code.co_consts)
    cells = tuple(CellType(scope.get(name)) for name in code.co_freevars)
    scope["__name__"] = unit.function.__module__
    return FunctionType(code.replace(co_consts=constants), scope, closure=cells)


def _typed(unit: Unit, parameters: tuple[Any, ...], result: Any, flags: Any) -> Any:
    contexts = cpu_target.typing_context, cpu_target.target_context
    state = compiler.CompilerBase(*contexts, None, parameters, result, flags, {}).state
    state.func_id = bytecode.FunctionIdentity.from_function(_sealed(unit))
    state.bc = bytecode.ByteCode(state.func_id)
    state.lifted, state.lifted_from = (), None
    passes = compiler_machinery.PassManager("logic")
    for step in _PASSES:
        passes.add_pass(step)
    passes.finalize()
    passes.run(state)
    for name, found in state.typemap.items():
        if isinstance(found, types.Float | types.Complex):
            raise TypeError(f"{unit.symbol} computes a float ({name}), and logic has only integers")
    return state


def _add_entry(state: Any, inner: ir.Function, parameters: tuple[Any, ...], result: Any) -> None:
    """The C function of u64s around `inner`, which has numba's calling convention."""
    context, word = state.targetctx, ir.IntType(64)
    signature = ir.FunctionType(word, [word] * len(parameters))
    outer = ir.Function(inner.module, signature, f"{inner.name}.entry")
    builder = ir.IRBuilder(outer.append_basic_block())
    arguments = [
        builder.icmp_unsigned("!=", argument, word(0)) if kind == types.boolean else argument
        for argument, kind in zip(outer.args, parameters, strict=True)
    ]
    _, value = context.call_conv.call_function(builder, inner, result, parameters, arguments)
    builder.ret(word(0) if result == types.none else builder.zext(value, word))


def translate(unit: Unit) -> str:
    """The IR that defines `unit.symbol`. What it calls is only declared."""
    kinds, result_kind = unit.signature
    parameters, result = tuple(map(numba_type, kinds)), numba_type(result_kind)
    flags = compiler.Flags()
    flags.error_model, flags.nrt = "numpy", False  # Division by zero gives 0.
    with global_compiler_lock, targetconfig.ConfigStack().enter(flags):
        state = _typed(unit, parameters, result, flags)
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            state.func_ir,
            state.typemap,
            result,
            state.calltypes,
            mangler=lambda *_, **__: unit.symbol,
            inline=False,
            noalias=False,
            abi_tags=(),
        )
        description.env_name = f"{unit.symbol}.environment"
        library = state.targetctx.codegen().create_library(unit.symbol)
        with state.targetctx.push_code_library(library):
            lower = lowering.Lower(state.targetctx, library, description, state.func_ir)
            lower.emit_environment_object()
            lower.lower_normal_function(description)
        if library._linking_libraries:
            raise TypeError(f"{unit.symbol} uses a part of Python that needs numba's runtime")
        if not any(isinstance(kind, tuple) for kind in (*kinds, result_kind)):
            _add_entry(state, lower.function, parameters, result)
        return str(lower.module)
