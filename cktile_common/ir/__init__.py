"""The per-lane intermediate representation that every backend consumes."""
