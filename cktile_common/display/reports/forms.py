"""What results need to print and save themselves: the `Forms` of `runtime/results.py`."""

from cktile_common.display.reports.page import (
    counters_in_notebook as counters_in_notebook,
    findings_in_notebook as findings_in_notebook,
    run_in_notebook as run_in_notebook,
)
from cktile_common.display.reports.report import Report
from cktile_common.display.reports.stored import describe_finding as describe_finding
from cktile_common.display.reports.text import (
    access_lines as access_lines,
    finding_text as finding_text,
    table as table,
    tally as tally,
)

report_of = Report.of
