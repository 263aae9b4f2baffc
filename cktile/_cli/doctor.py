"""`cktile doctor`."""

from __future__ import annotations

import dataclasses

import click

from cktile._cli._installation import survey
from cktile._cli._report import Report, json_option


@click.command()
@json_option
@click.pass_obj
def command(report: Report) -> int:
    """Say what is installed, what is missing, and how to get it."""
    parts = list(survey())
    width = max(len(part.name) for part in parts)
    for part in parts:
        report.say(f"{'ok' if part.ok else 'missing':9}{part.name:{width}}  {part.detail}")
    return report.finish(parts=[dataclasses.asdict(part) for part in parts])
