"""What a compiled kernel takes of a compute unit."""

from __future__ import annotations

from dataclasses import dataclass

from cktile_common.code_object import read_code_object


@dataclass(frozen=True)
class Resources:
    """Vector registers and scratch are per lane, scalar registers per wave, and LDS per block."""

    vgprs: int
    """All vector registers, the `agprs` among them."""
    agprs: int
    sgprs: int
    vgpr_spills: int
    sgpr_spills: int
    scratch_bytes: int
    lds_bytes: int

    def __str__(self) -> str:
        return (
            f"{self.vgprs} VGPRs ({self.agprs} of them AGPRs), {self.sgprs} SGPRs, "
            f"{self.lds_bytes} bytes of LDS; spills: {self.vgpr_spills} VGPRs, "
            f"{self.sgpr_spills} SGPRs, {self.scratch_bytes} bytes of scratch"
        )


def resources_of(image: bytes) -> Resources:
    """The compiler's own figures for the one kernel in a code object."""
    (kernel,) = read_code_object(image).kernels.values()
    return Resources(
        kernel.vgpr_count,
        kernel.agpr_count,
        kernel.sgpr_count,
        kernel.vgpr_spill_count,
        kernel.sgpr_spill_count,
        kernel.descriptor.scratch_bytes,
        kernel.descriptor.lds_bytes,
    )
