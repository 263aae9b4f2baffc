"""Attention's tile shapes. The kernels are in `ck.ops`."""

from cktile_common.kernels.fmha.shape import TileFmhaShape

__all__ = ["TileFmhaShape"]
