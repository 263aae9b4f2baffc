"""The public names, one module per area. `cktile` re-exports all that each one imports."""
