"""Source emission, compilers and GPU runtimes. Internal: import from `cktile`."""

INSTALL_HINT = "pip install 'cktile[hip]'"
