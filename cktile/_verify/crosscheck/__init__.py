"""Runs one call on several backends, and finds where they part."""
