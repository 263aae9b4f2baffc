"""Runs whole programs, unmodified: HIP executables and Triton scripts."""
