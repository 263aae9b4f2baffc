"""A slow second opinion on the IR, and random programs to ask it about."""
