"""The shipped kernels, written only with what a user can also call."""
