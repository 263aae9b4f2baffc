"""`breakpoint()` as the user meets it: a stop, its values, and the pdb prompt."""
