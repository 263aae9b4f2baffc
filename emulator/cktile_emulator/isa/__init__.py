"""Decodes compiled code, and translates it for the wave machine."""
