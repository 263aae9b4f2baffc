"""Runs one launch: its options, its threads and its result."""
