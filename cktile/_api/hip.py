"""Running on a GPU."""

from cktile_hip.amd.backend import Hip
from cktile_hip.nvidia.backend import Cuda
