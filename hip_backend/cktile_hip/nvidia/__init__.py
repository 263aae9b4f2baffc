"""AMD's semantics in software, on an NVIDIA GPU."""

INSTALL_HINT = "pip install 'cktile[cuda]'"
