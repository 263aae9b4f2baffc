"""What every backend shares. Internal: import from `cktile`."""
