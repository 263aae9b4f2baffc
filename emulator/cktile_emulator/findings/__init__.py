"""Puts the faults that the machine recorded into words. It is plain Python."""
