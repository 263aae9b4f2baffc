"""What every backend shares. Internal: import from `cktile`."""

from cktile_common.forking import prepare_for_forks

prepare_for_forks()
