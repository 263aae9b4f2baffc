"""The IR as plain data that JSON can hold. Recordings store it, so changes need a migration."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from cktile_common.base.errors import InputError, KernelError
from cktile_common.base.source import Location
from cktile_common.hardware.dtypes import DTYPE_BY_NAME
from cktile_common.hardware.targets import TARGETS
from cktile_common.ir.limits import MAX_NESTING
from cktile_common.ir.nodes import Kernel, Op, Parameter, Region, SharedBuffer, Type
from cktile_common.ir.verifier import verify

IR_VERSION = 1
_MAX_ATTRIBUTE_DEPTH = 32
_MAX_DIMENSIONS = 64


def to_data(kernel: Kernel) -> dict[str, Any]:
    """Ops are numbered in program order, and refer to each other and to call chains by number."""
    numbers: dict[Op, int] = {}
    chains: dict[tuple[Location, ...], int] = {}

    def chain(source: tuple[Location, ...]) -> int:
        return chains.setdefault(source, len(chains))

    def encode(op: Op) -> list[Any]:
        numbers[op] = len(numbers)
        type_ = op.type and [op.type.dtype.name, op.type.length]
        operands = [numbers[operand] for operand in op.operands]
        regions = [[encode(inner) for inner in region] for region in op.regions]
        return [op.name, operands, type_, op.attrs, chain(op.source), regions]

    return {
        "version": IR_VERSION,
        "name": kernel.name,
        "target": kernel.target.name,
        "block_size": kernel.block_size,
        "parameters": [
            [p.name, p.dtype.name, p.ndim, p.index_dtype.name] for p in kernel.parameters
        ],
        "shared": [
            [b.name, b.dtype.name, b.count, b.offset, chain(b.source)] for b in kernel.shared
        ],
        "body": [encode(op) for op in kernel.body],
        "chains": [[[at.file, at.line, at.function] for at in source] for source in chains],
        **({"blocks_per_cu": kernel.blocks_per_cu} if kernel.blocks_per_cu else {}),
    }


def fingerprint(kernel: Kernel) -> str:
    return hashlib.sha256(json.dumps(to_data(kernel)).encode()).hexdigest()


def copy_kernel(kernel: Kernel) -> Kernel:
    """An equal kernel whose ops may be edited."""
    return _decode(to_data(kernel))


def from_data(data: Any) -> Kernel:
    """Rebuild and verify a kernel from data that may come from anywhere."""
    try:
        if data["version"] != IR_VERSION:
            raise InputError(f"IR version {data['version']!r} needs a newer cktile")
        kernel = _decode(data)
        verify(kernel)
    except InputError:
        raise
    except KernelError as error:
        raise InputError(f"the stored kernel is damaged: {error.message}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the stored kernel is damaged: {error!r}") from None
    return kernel


def _typed(value: Any, expected: type) -> Any:
    if type(value) is not expected:
        raise TypeError(f"expected {expected.__name__}, found {type(value).__name__}")
    return value


def _attribute(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_ATTRIBUTE_DEPTH:
        raise ValueError("an attribute nests too deeply")
    if isinstance(value, list | tuple):
        return tuple(_attribute(item, depth + 1) for item in value)
    return value if value is None or isinstance(value, int) else _typed(value, str)


def _parameter(name: Any, dtype: Any, ndim: Any, index_dtype: Any) -> Parameter:
    if ndim is not None and _typed(ndim, int) not in range(_MAX_DIMENSIONS + 1):
        raise ValueError("a tensor has too many dimensions")
    if index_dtype not in ("int32", "int64"):
        raise ValueError("lengths are int32 or int64")
    return Parameter(_typed(name, str), DTYPE_BY_NAME[dtype], ndim, DTYPE_BY_NAME[index_dtype])


def _decode(data: Any) -> Kernel:
    chains = [
        tuple(Location(_typed(f, str), _typed(n, int), _typed(g, str)) for f, n, g in chain)
        for chain in data["chains"]
    ]
    ops: list[Op] = []

    def decode(region: Any, depth: int) -> Region:
        if depth > MAX_NESTING:
            raise ValueError("regions nest too deeply")
        decoded = []
        for name, operands, type_, attrs, chain, regions in region:
            op = Op(
                _typed(name, str),
                tuple(ops[number] for number in operands),
                None if type_ is None else Type(DTYPE_BY_NAME[type_[0]], _typed(type_[1], int)),
                {key: _attribute(value) for key, value in attrs.items()},
                source=chains[chain],
            )
            ops.append(op)
            op.regions = tuple(decode(inner, depth + 1) for inner in regions)
            decoded.append(op)
        return decoded

    return Kernel(
        _typed(data["name"], str),
        TARGETS[data["target"]],
        _typed(data["block_size"], int),
        tuple(_parameter(*entry) for entry in data["parameters"]),
        tuple(
            SharedBuffer(
                _typed(name, str),
                DTYPE_BY_NAME[dtype],
                _typed(count, int),
                _typed(at, int),
                chains[chain],
            )
            for name, dtype, count, at, chain in data["shared"]
        ),
        decode(data["body"], 0),
        blocks_per_cu=_typed(data["blocks_per_cu"], int) if "blocks_per_cu" in data else None,
    )
