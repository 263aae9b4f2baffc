"""AMD's CK Tile programming model in Python."""

import typing as _typing

from cktile import debug as debug, triton as triton
from cktile._api.compiled import *
from cktile._api.debugging import *
from cktile._api.descriptors import *
from cktile._api.distributions import *
from cktile._api.emulator import *
from cktile._api.hip import *
from cktile._api.language import *
from cktile._api.masks import *
from cktile._api.numbers import *
from cktile._api.numerics import *
from cktile._api.pictures import *
from cktile._api.tiles import *
from cktile._api.verification import *
from cktile._api.windows import *

# isort: split
# The shipped kernels are written with the names above, so they come last.
from cktile import ops as ops
from cktile._api.attention import *
from cktile._api.gemm_parts import *
from cktile._launch import hints as _hints

if not _typing.TYPE_CHECKING:  # A type checker would take it to allow every name.
    __getattr__ = _hints.missing_name
