"""Running on an AMD GPU."""

from hip_backend.hip import Hip

__all__ = ["Hip"]
