"""CK's slow reference attention, for paged and quantised caches. Start at `kernel.py`."""
