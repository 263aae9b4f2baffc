"""The lane-level language: tracer, control flow and primitives."""
