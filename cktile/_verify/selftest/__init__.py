"""The cases and open questions that `cktile selftest` puts to a GPU."""
