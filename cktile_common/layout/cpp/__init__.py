"""Reads tile distribution encodings from C++ source."""
