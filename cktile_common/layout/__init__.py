"""Descriptors, distributions and curves: immutable values that work on plain ints."""
