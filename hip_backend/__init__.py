"""Source emission, compilers and GPU runtimes. Internal: import from `cktile`."""
