"""Reads AMDGPU code objects: ELF, metadata, kernel descriptors, offload bundles and line tables."""

from cktile_common.code_object.descriptor import KernelDescriptor
from cktile_common.code_object.metadata import KernelArgument
from cktile_common.code_object.reader import (
    CodeObject,
    KernelCode,
    read_code_object,
    read_code_objects,
)
