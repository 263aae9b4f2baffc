"""Kernels and calls, backends by name, and loaded code objects."""
