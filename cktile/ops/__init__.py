"""Ready kernels. Each returns new arrays, and has a `.bind` that gives the call instead."""

from cktile._ops.fmha.op import fmha_fwd
from cktile._ops.gemm.op import gemm
from cktile._ops.naive_attention.op import naive_attention
