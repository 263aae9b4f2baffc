"""Executes compiled code objects on the wave machine."""
