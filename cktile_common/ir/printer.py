"""The IR as text for people."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cktile_common.base.source import Location
from cktile_common.ir.constants import elements_of
from cktile_common.ir.nodes import Kernel, Op, Parameter, Region
from cktile_common.ir.uniformity import Spread, Uniformity

_SPREAD = {Spread.BLOCK: " block-uniform", Spread.WAVE: " wave-uniform", Spread.VARYING: ""}
_ONLY_FOR_REPORTS = ("tile", "encoding", "names")


def format_kernel(kernel: Kernel) -> str:
    """One line per op, under the Python line that it came from. Constants are shown in place."""
    parameters = ", ".join(map(_parameter, kernel.parameters))
    lines = [f"kernel {kernel.name}({parameters}) for {kernel.target}, {kernel.block_size} threads"]
    lines += [f"  shared {b.name}: {b.dtype}[{b.count}] at byte {b.offset}" for b in kernel.shared]
    return "\n".join([*lines, *_Printer(kernel).region(kernel.body, "  "), ""])


def _parameter(parameter: Parameter) -> str:
    dims = "" if parameter.ndim is None else f"[{', '.join(':' * parameter.ndim)}]"
    return f"{parameter.name}: {parameter.dtype}{dims}"


def _constant(op: Op) -> str:
    elements = [str(element) for element in elements_of(op)]
    if len(elements) == 1:
        return elements[0]
    if len(set(op.attrs["bits"])) == 1:
        return f"[{elements[0]}]*{len(elements)}"
    return f"[{', '.join(elements)}]"


class _Printer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.spread = Uniformity(kernel).value
        self.names: dict[Op, str] = {}
        self.numbered = 0
        self.location: Location | None = None

    def region(self, region: Region, indent: str) -> Iterator[str]:
        for op in region:
            if op.name == "constant":
                self.names[op] = _constant(op)
            elif op.name == "parameter":
                self.names[op] = self.kernel.slots[op.attrs["slot"]].name
            else:
                yield from self._op(op, indent)

    def _op(self, op: Op, indent: str) -> Iterator[str]:
        if op.source and op.source[0] != self.location:
            self.location = op.source[0]
            yield f"{indent}# {self.location}  {self.location.text}".rstrip()
        words = [self.names[operand] for operand in op.operands]
        words += [
            f"{name}={self._attribute(name, value)}"
            for name, value in op.attrs.items()
            if value is not None and name not in _ONLY_FOR_REPORTS
        ]
        text = f"{op.name} {', '.join(words)}".rstrip()
        if op.type is not None:
            self.names[op] = f"{'$' if op.name == 'declare' else '%'}{self.numbered}"
            self.numbered += 1
            text = f"{self.names[op]} = {text} : {op.type}{_SPREAD[self.spread[op]]}"
        yield indent + text + (":" if op.regions else "")
        for index, inner in enumerate(op.regions):
            if index and inner:
                yield f"{indent}else:"
            yield from self.region(inner, indent + "  ")

    def _attribute(self, name: str, value: Any) -> str:
        if name == "buffers":
            return "|".join(self.kernel.shared[index].name for index in value)
        if name == "indices" and len(value) > 2 and value == tuple(range(value[0], value[-1] + 1)):
            return f"{value[0]}..{value[-1]}"
        return repr(value)
