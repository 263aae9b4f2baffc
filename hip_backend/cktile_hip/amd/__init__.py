"""Compiles for AMD GPUs, and launches through HIP."""
