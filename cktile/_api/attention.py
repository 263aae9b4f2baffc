"""Attention's tile shapes, cache builders and reductions. The kernels are in `ck.ops`."""

from cktile._ops.fmha.shape import TileFmhaShape
from cktile._ops.naive_attention.cache import PagedKvCache, make_paged_kv_cache, quantize_kv
from cktile_common.tile.lane_reductions import cross_wave_reduce, wave_reduce
