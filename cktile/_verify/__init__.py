"""Comparing backends: crosscheck, recordings and the selftest."""
