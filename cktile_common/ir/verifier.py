"""Checks that a kernel is well formed, so that backends can rely on it."""

from __future__ import annotations

from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.hardware.caching import CACHE_POLICIES
from cktile_common.hardware.occupancy import blocks_per_cu
from cktile_common.hardware.targets import MAX_BLOCK_SIZE
from cktile_common.ir.limits import MAX_NESTING, MAX_OPS, MAX_VECTOR_LENGTH
from cktile_common.ir.nodes import Kernel, Op, Region, walk
from cktile_common.ir.ops import OPS, RAW_LOADS, TERMINATORS
from cktile_common.ir.typing_rules import IllFormed, require
from cktile_common.ir.uniformity import Spread, Uniformity

_TAKE_A_VARIABLE = ("read", "write", *RAW_LOADS)
_UNIFORM_OPERANDS = {
    "buffer_load": {0: "base", 1: "size"},
    "buffer_store": {0: "base", 1: "size"},
    "buffer_atomic": {0: "base", 1: "size"},
    "buffer_load_raw": {1: "base", 2: "size"},
    "buffer_load_lds": {0: "base", 1: "size", 4: "LDS address"},
}


def verify(kernel: Kernel) -> None:
    """Raise a KernelError, at the line of the op at fault, unless the kernel is well formed."""
    _check_resources(kernel)
    _check_occupancy(kernel)
    _Verifier(kernel).check_region(kernel.body, 0)
    _check_uniformity(kernel)


def _check_resources(kernel: Kernel) -> None:
    if not 1 <= kernel.block_size <= MAX_BLOCK_SIZE:
        raise KernelError(f"block_size is from 1 to {MAX_BLOCK_SIZE}, not {kernel.block_size}")
    end = 0
    for buffer in kernel.shared:
        if buffer.offset < end or buffer.count < 0 or buffer.dtype is dt.bool_:
            raise KernelError(f"invalid IR: LDS buffer {buffer.name!r}", buffer.source)
        end = buffer.end
        if end > kernel.target.lds_bytes:
            raise KernelError(
                f"{buffer.name} brings the block's LDS to {end} bytes, and {kernel.target} has "
                f"{kernel.target.lds_bytes}. Use smaller tiles, or share one allocation",
                buffer.source,
            )


def _check_occupancy(kernel: Kernel) -> None:
    if kernel.blocks_per_cu is None:
        return
    most = blocks_per_cu(kernel.target, kernel.waves, kernel.lds_bytes)
    if not 1 <= kernel.blocks_per_cu <= most:
        raise KernelError(
            f"blocks_per_cu is {kernel.blocks_per_cu}, and a CU of {kernel.target} holds 1 to "
            f"{most} blocks of {kernel.block_size} threads and {kernel.lds_bytes} bytes of LDS. "
            "Ask for fewer, or make the block smaller"
        )


class _Verifier:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.seen: set[Op] = set()
        self.visible: set[Op] = set()
        self.labels: set[int] = set()
        self.open_labels: set[int] = set()

    def check_region(self, region: Region, depth: int) -> None:
        for op in region:
            try:
                self._check_structure(op, depth, is_last=op is region[-1])
                self._check_row(op)
            except IllFormed as fault:
                raise KernelError(f"invalid IR: {op!r}: {fault}", op.source) from None
            self.seen.add(op)
            label = op.attrs.get("label") if op.regions else None
            if label is not None:
                self.labels.add(label)
                self.open_labels.add(label)
            for inner in op.regions:
                self.check_region(inner, depth + 1)
            self.open_labels.discard(label)  # type: ignore[arg-type]
            if op.type is not None:
                self.visible.add(op)
        self.visible.difference_update(region)

    def _check_structure(self, op: Op, depth: int, is_last: bool) -> None:
        require(op.name in OPS, "no such op")
        spec = OPS[op.name]
        require(op not in self.seen, "it stands in two places")
        require(len(self.seen) < MAX_OPS, f"a kernel has at most {MAX_OPS} ops")
        require(depth <= MAX_NESTING, f"regions nest at most {MAX_NESTING} deep")
        require(len(op.regions) == spec.regions, "wrong number of regions")
        require(op.type is None or 1 <= op.type.length <= MAX_VECTOR_LENGTH, "bad vector length")
        require(is_last or op.name not in TERMINATORS, "it must end its region")
        require(op.attrs.keys() <= spec.attrs.keys(), "unknown attribute")
        for name, expected in spec.attrs.items():
            require(isinstance(op.attrs.get(name), expected), "an attribute is missing or mistyped")
        for index, operand in enumerate(op.operands):
            require(operand in self.visible, "an operand is not in scope")
            if operand.name == "declare":
                require(index == 0 and op.name in _TAKE_A_VARIABLE, "a variable is not a value")
        if op.name == "leave":
            require(op.attrs["label"] in self.open_labels, "no enclosing region has its label")
        elif "label" in op.attrs:
            require(op.attrs["label"] not in self.labels, "its label is taken")
        policies = ("nt",) if op.name.startswith("global") else CACHE_POLICIES
        require(op.attrs.get("cache") in (None, *policies), "no such cache policy")
        for index in op.attrs.get("buffers", ()):
            require(index in range(len(self.kernel.shared)), "no such LDS buffer")

    def _check_row(self, op: Op) -> None:
        spec, target = OPS[op.name], self.kernel.target
        spec.check(op, self.kernel)
        if lacking := spec.lacking(op, target):
            raise KernelError(f"{target} has no {lacking}", op.source)


def _check_uniformity(kernel: Kernel) -> None:
    users = [op for op in walk(kernel.body) if op.name in _UNIFORM_OPERANDS]
    if not users:
        return
    spread = Uniformity(kernel).value
    for op in users:
        for index, role in _UNIFORM_OPERANDS[op.name].items():
            if spread[op.operands[index]] is Spread.VARYING:
                raise KernelError(
                    f"a buffer access takes one {role} per wave, and this one may differ by lane. "
                    "Move the per-lane part into the offset or the window's origin, or build it "
                    "from ck.get_warp_id() or ck.readfirstlane()",
                    op.source,
                )
