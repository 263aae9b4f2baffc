"""Views, windows, tiles and GEMMs: ordinary code over the lane-level language."""
