"""Software casts and elementary functions."""

from cktile_common.lang.activations import erf, fast_gelu, gelu, relu, sigmoid, silu
from cktile_common.lang.coded_types import scaled_type_convert
from cktile_common.lang.elementary import exp, exp2, log, log2, rcp, rsqrt, tanh
from cktile_common.lang.float8 import cast_from_f8, cast_to_f8, prand_generator
from cktile_common.lang.trigonometry import cos, sin
