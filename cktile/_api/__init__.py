"""The public names, one module per area. `cktile` re-exports each module's `__all__`."""
