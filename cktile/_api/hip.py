"""Running on a GPU."""

from hip_backend.cuda.backend import Cuda
from hip_backend.hip import Hip

__all__ = ["Cuda", "Hip"]
