"""Reports of runs."""

from cktile_common.base.errors import CheckWarning
from cktile_common.display.reports import load_report
