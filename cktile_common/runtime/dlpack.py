"""Reads DLPack tensors. numpy's own importer refuses bf16, the 8-bit floats and GPU memory."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

import numpy as np

from cktile_common.base.errors import KernelError
from cktile_common.hardware import dtypes as dt
from cktile_common.runtime.arguments import Array, DeviceArray

_HOST_DEVICES = (1, 3, 11)  # kDLCPU, kDLCUDAHost, kDLROCMHost
_PLATFORMS = {2: "cuda", 13: "cuda", 10: "hip"}  # kDLCUDA, kDLCUDAManaged, kDLROCM
_READ_ONLY, _IS_COPIED = 1, 2
_DTYPES = {
    **{(0 if t.kind == "int" else 1, t.bits): t for t in dt.INTEGERS},
    **{(2, t.bits): t for t in (dt.fp16, dt.fp32, dt.fp64)},
    (4, 16): dt.bf16,
    (6, 8): dt.bool_,
    (10, 8): dt.fp8_ocp,
    (11, 8): dt.fp8_fnuz,
    (12, 8): dt.bf8_ocp,
    (13, 8): dt.bf8_fnuz,
    (14, 8): dt.e8m0,
}


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exported:
    """Shows numpy the memory, and holds the capsule that keeps it alive."""

    def __init__(self, capsule: Any, **interface: Any) -> None:
        self.capsule = capsule
        self.__array_interface__ = {"version": 3, **interface}


def _export_from_torch(torch: Any, tensor: Any) -> Any:
    """torch exports only from the current device. -1 asks it not to order any streams."""
    if tensor.device.type != "cuda":
        return _capsule_of(tensor)
    with torch.cuda.device(tensor.device):
        return _capsule_of(tensor, stream=-1)


def _capsule_of(value: Any, **options: Any) -> Any:
    try:
        return value.__dlpack__(max_version=(1, 1), **options)
    except TypeError:
        return value.__dlpack__(**options)


def _export(value: Any, name: str) -> tuple[Any, bool]:
    """The capsule, and whether it holds a copy."""
    if getattr(value, "requires_grad", False):
        value = value.detach()
    torch = sys.modules.get("torch")
    try:
        if torch is None or not isinstance(value, torch.Tensor):
            return _capsule_of(value), False
        # A lazily negated view has its sign in a flag, which DLPack drops.
        is_negated = value.is_neg()
        return _export_from_torch(torch, value.resolve_neg() if is_negated else value), is_negated
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise KernelError(f"{name} cannot share its memory through DLPack: {error}") from None


def view_dlpack(value: Any, name: str) -> Array:
    """The memory that `value` exports. The capsule is never consumed, so it frees itself."""
    # What a kernel wrote to a copy would be lost.
    capsule, read_only = _export(value, name)
    kind = _capsule_name(capsule)
    if kind == b"dltensor_versioned":
        managed = _VersionedTensor.from_address(_capsule_pointer(capsule, kind))
        if managed.version[0] != 1:
            raise KernelError(f"{name} uses DLPack {managed.version[0]}, and cktile reads 1")
        tensor = managed.tensor
        read_only |= bool(managed.flags & (_READ_ONLY | _IS_COPIED))
    else:
        tensor = _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    dtype = _DTYPES.get((tensor.code, tensor.bits))
    if dtype is None or tensor.lanes != 1:
        raise KernelError(f"{name} has an element type that kernels lack")
    shape = tuple(tensor.shape[dim] for dim in range(tensor.ndim))
    steps = [
        tensor.strides[dim] if tensor.strides else int(np.prod(shape[dim + 1 :]))
        for dim in range(tensor.ndim)
    ]
    strides = tuple(step * dtype.itemsize for step in steps)
    address = tensor.data + tensor.byte_offset
    if tensor.device_type in _PLATFORMS:
        device = _PLATFORMS[tensor.device_type], tensor.device_id
        return DeviceArray(address, shape, strides, dtype.dtype, *device, value, capsule, read_only)
    if tensor.device_type not in _HOST_DEVICES:
        raise KernelError(f"{name} is on a device that cktile cannot reach. Move it to the CPU")
    if 0 in shape:
        return np.empty(shape, dtype.dtype)
    raw = dt.unsigned_of(dtype).dtype.str
    data = (address, read_only)
    exported = _Exported(capsule, data=data, shape=shape, strides=strides, typestr=raw)
    return np.asarray(exported).view(dtype.dtype)
