"""A run stored in a `.ckrun` file."""
