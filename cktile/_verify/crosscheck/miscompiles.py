"""Tracing a difference between the emulator and compiled code to the compiler's instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from cktile._launch.compiled import CompiledEmulator
from cktile._verify.crosscheck.divergence import Search
from cktile._verify.crosscheck.editing import Editor
from cktile._verify.running import Side
from cktile_common.base.source import Location
from cktile_common.ir.nodes import Op, walk
from cktile_common.ir.ops import OPS
from cktile_common.runtime.launch import Launch
from cktile_emulator.launch.backend import Emulator
from cktile_hip.amd.backend import Hip

_MOST_INSTRUCTIONS = 8


def only_compiler_differs(a: Side, b: Side) -> bool:
    """Whether one side runs the IR, and the other its compiled form, on one model of one GPU."""
    kinds = {type(a.backend), type(b.backend)}
    return kinds == {Emulator, CompiledEmulator} and a.backend.target is b.backend.target


def remarks_on_compiler(a: Side, b: Side) -> Iterator[str]:
    if only_compiler_differs(a, b):
        from cktile_hip.amd.toolchains import find_compiler  # Too slow for `import cktile`.

        compiler = find_compiler()
        yield (
            f"the compiler is the suspect ({compiler.name} {compiler.version}): both sides run "
            "one kernel, and only one of them compiled it. ck.Hip loads the same code. Spell the "
            "expression another way or try another compiler, and report it"
        )
    elif any(isinstance(side.backend, Hip) for side in (a, b)):
        if any(isinstance(side.backend, Emulator) for side in (a, b)):
            yield "to tell the compiler from the GPU, crosscheck with ck.CompiledEmulator too"


def search_with_fewer_probes(search_from: Callable[[int], Search], count: int) -> Search | None:
    """The search with the most probes under which the fault still shows.

    A compiler matches a pattern only if nothing else uses its inner values, so probes on those
    cure a miscompile. `search_from(n)` leaves the first n of the `count` ops unprobed. The least n
    that brings the fault back spares the pattern, and still probes its result.
    """
    cured, faulty, best = 0, count, None
    while faulty - cured > 1:
        middle = (cured + faulty) // 2
        search = search_from(middle)
        if search.run():
            faulty, best = middle, search
        elif search.reproduced:
            faulty = middle
        else:
            cured = middle
    return best


def instructions_for(op: Op, launch: Launch) -> tuple[str, ...]:
    """What the kernel as it is, with no probe, compiles `op` to."""
    by_op = _instructions_by_op(launch)
    # An op that was folded into its user left no instruction of its own.
    merged = {op}
    for later in walk(launch.kernel.body):
        if later is op or merged.intersection(later.operands):
            if by_op[later]:
                return tuple(by_op[later][-_MOST_INSTRUCTIONS:])
            merged.add(later)
    return ()


def _instructions_by_op(launch: Launch) -> dict[Op, list[str]]:
    """Compiles a copy in which each op has a line of its own. Lines do not change the code."""
    # These load the emitter and the decoder, which `import cktile` must not.
    from cktile_common.code_object import read_code_object
    from cktile_emulator.isa.decoding import disassemble
    from cktile_emulator.isa.translation.listing import reachable_code
    from cktile_hip.amd.compilers import code_object

    editor, ops = Editor(launch), list(walk(launch.kernel.body))
    copy = editor.finish(keep=tuple(OPS)).kernel
    for line, op in enumerate(ops, 1):
        editor.new[op].source = (Location("<ops>", line),)
    code = read_code_object(code_object(copy))
    (kernel,) = code.kernels.values()
    by_op: dict[Op, list[str]] = defaultdict(list)
    for each in sorted(reachable_code(code, kernel.entry).decoded, key=lambda i: i.address):
        for place in code.lines.call_chain(each.address)[:1]:
            if place.file == "<ops>" and each.name not in ("s_waitcnt", "s_nop"):
                by_op[ops[place.line - 1]].append(disassemble(each))
    return by_op
