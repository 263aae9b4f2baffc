"""What a run found, as text, HTML and JSON."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cktile_common.display.reports.report import Report


def load_report(path: str | os.PathLike[str]) -> Report:
    """Open a JSON report: one that `run.report().save(...)` or a command's `--json` wrote."""
    from cktile_common.display.reports.report import Report  # `import cktile` need not load it.

    return Report.load(path)
