"""`cktile cc`: hipcc's command line, served by ROCm or by what pip can install."""
