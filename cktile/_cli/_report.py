"""What commands say: text for people, or with --json one object for scripts."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import click

from cktile_common.display.reports.stored import (
    FORMAT,
    VERSION,
    describe_finding as describe_finding,
    describe_run as describe_run,
    strict,
)

FINE, FINDING, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


@dataclass
class Report:
    """The outcome of one command line. A command gets it by `@click.pass_obj`."""

    as_json: bool = False
    command: str | None = None
    warnings: list[str] = field(default_factory=list)

    def say(self, text: str = "") -> None:
        """A line for people, left out of JSON output."""
        if not self.as_json:
            click.echo(text)

    def warn(self, message: str) -> None:
        """A doubt about the input. It goes to stderr, and into the JSON object."""
        if message not in self.warnings:
            self.warnings.append(message)
            click.echo(f"cktile {self.command}: warning: {message}", err=True)

    def finish(self, status: int = FINE, **fields: Any) -> int:
        """Print the JSON object, if one was asked for. The command returns what this returns."""
        if self.as_json:
            head: dict[str, Any] = {"format": FORMAT, "version": VERSION, "command": self.command}
            head |= {"warnings": self.warnings} if self.warnings else {}
            click.echo(json.dumps(strict({**head, "status": status, **fields}), indent=2))
        return status

    def fail(self, status: int, message: str, **fields: Any) -> None:
        name = f"cktile {self.command}" if self.command else "cktile"
        click.echo(f"{name}: {message}", err=True)
        self.finish(status, error=message, **fields)


def _choose_json(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    ctx.ensure_object(Report).as_json = wanted


json_option = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_choose_json,
    help="Print one JSON object instead of text.",
)
