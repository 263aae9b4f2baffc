"""`cktile replay`."""

from __future__ import annotations

import contextlib
import sys

import click

from cktile._cli._report import FINDING, FINE, Report, json_option
from cktile._cli._running import compile_notice, on_option
from cktile._verify.crosscheck import replay
from cktile._verify.recording import load_recording
from cktile._verify.result import printable
from cktile_common.launch import Backend


@click.command()
@click.argument("file")
@on_option(None)
@json_option
@click.pass_obj
def command(report: Report, file: str, on: Backend | None) -> int:
    """Run a .ckrun recording again and compare. It needs none of the original Python.

    By default it runs on the emulator of the recorded target.
    """
    recording = load_recording(file)
    made = recording.identity
    report.say(printable(f"{recording.kernel} for {made.target}, recorded on {made.device}"))
    # What the kernel prints must not get into the JSON.
    with compile_notice(), contextlib.redirect_stdout(sys.stderr if report.as_json else sys.stdout):
        result = replay(recording, on)
    report.say(str(result))
    return report.finish(
        FINE if result.equal else FINDING,
        kernel=recording.kernel,
        device=made.device,
        equal=result.equal,
        comparison=str(result),
        crosscheck=result.to_data(),
    )
