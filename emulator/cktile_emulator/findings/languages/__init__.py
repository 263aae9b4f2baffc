"""Cures, worded for each language in which a kernel may have been written."""
