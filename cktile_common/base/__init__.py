"""Errors, source positions and the cache. Nothing here knows of GPUs."""
