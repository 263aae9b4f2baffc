"""What every backend shares. Internal: import from `cktile`."""

from cktile_common.base.forking import prepare_for_forks
from cktile_common.wiring import connect_ports

prepare_for_forks()
connect_ports()
