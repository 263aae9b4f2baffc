"""Reports of runs."""

from cktile_common.errors import CheckWarning
from cktile_common.reports import load_report

__all__ = ["CheckWarning", "load_report"]
