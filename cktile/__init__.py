"""AMD's CK Tile programming model in Python."""
