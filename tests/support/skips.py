"""With CKTILE_FAIL_ON_SKIP set, as in CI, only the lack of a GPU may skip a test."""

import os
import re

import pytest

EXCUSED = re.compile(r"needs (an AMD GPU|an NVIDIA GPU|the GPU captures)")


def _refuse_skip(report):
    if report.skipped and os.environ.get("CKTILE_FAIL_ON_SKIP"):
        if not EXCUSED.search(reason := str(report.longrepr)):
            report.outcome, report.longrepr = "failed", f"a skip that needs no GPU: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
