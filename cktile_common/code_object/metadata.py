"""The MessagePack note that lists a code object's kernels and their arguments."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

from cktile_common.base.errors import InputError
from cktile_common.hardware.targets import MAX_BLOCK_SIZE

MAX_ARGUMENT_BYTES = 1 << 16

_COUNTED = ("vgpr", "agpr", "sgpr", "vgpr_spill", "sgpr_spill")

T = TypeVar("T")


@dataclass(frozen=True)
class KernelArgument:
    offset: int
    size: int
    kind: str
    """The metadata's `.value_kind`: `global_buffer`, `by_value`, `hidden_block_count_x`, ..."""
    name: str = ""

    @property
    def is_hidden(self) -> bool:
        """Whether the runtime fills it in."""
        return self.kind.startswith("hidden_")


@dataclass(frozen=True)
class KernelMetadata:
    name: str
    symbol: str
    arguments: tuple[KernelArgument, ...]
    argument_bytes: int
    max_block_size: int
    vgpr_count: int
    agpr_count: int
    sgpr_count: int
    vgpr_spill_count: int
    sgpr_spill_count: int


def _field(record: Any, key: str, kind: type[T], default: T | None = None) -> T:
    value = record.get(key, default) if isinstance(record, dict) else None
    if not isinstance(value, kind) or (isinstance(value, int) and value < 0):
        raise InputError(f"its metadata has no usable {key!r}")
    return value


def _argument(record: Any) -> KernelArgument:
    offset, size = _field(record, ".offset", int), _field(record, ".size", int)
    kind, name = _field(record, ".value_kind", str), _field(record, ".name", str, "")
    return KernelArgument(offset, size, kind, name)


def _kernel(record: Any) -> KernelMetadata:
    arguments = tuple(map(_argument, _field(record, ".args", list, [])))
    # Hand-written metadata may list padding past the segment's end, which runtimes accept.
    ends = (argument.offset + argument.size for argument in arguments)
    size = max((_field(record, ".kernarg_segment_size", int), *ends))
    if size > MAX_ARGUMENT_BYTES:
        raise InputError(f"a kernel has {size} bytes of arguments, past {MAX_ARGUMENT_BYTES}")
    return KernelMetadata(
        _field(record, ".name", str),
        _field(record, ".symbol", str),
        arguments,
        size,
        min(_field(record, ".max_flat_workgroup_size", int, MAX_BLOCK_SIZE), MAX_BLOCK_SIZE),
        *(_field(record, f".{file}_count", int, 0) for file in _COUNTED),
    )


def parse_metadata(note: bytes) -> list[KernelMetadata]:
    import msgpack

    return [_kernel(record) for record in _field(msgpack.unpackb(note), "amdhsa.kernels", list)]
