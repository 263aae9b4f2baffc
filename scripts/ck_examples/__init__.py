"""Builds CK Tile's own examples and tests with `cktile cc`, and runs them with `cktile run`."""
