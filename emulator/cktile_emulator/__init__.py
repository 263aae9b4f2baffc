"""The wave machine and its two front ends. Internal: import from `cktile`."""
