"""AMD's hand-written kernels from the amd-aiter wheel, as a check that we did not write."""
