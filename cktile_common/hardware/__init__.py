"""Facts about the GPUs, as data: types, targets, matrix instructions and LDS banks."""
