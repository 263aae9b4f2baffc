"""The matrix core's arithmetic, bit for bit."""
