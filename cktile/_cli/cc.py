"""`cktile cc`."""

from __future__ import annotations

import click

from cktile._programs.hip.compiler.driver import compile_program, describe


@click.command(
    context_settings={
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
        "help_option_names": ["--help"],
    }
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> int:
    """Compile HIP C++, with hipcc's flags: cktile cc main.hip -o main.

    It uses ROCm where that is installed, and otherwise needs the extras `hip` and `triton`.
    --offload-arch defaults to gfx942, and line tables are on.
    """
    if "--version" in arguments:
        click.echo(f"cktile cc: {describe()}")
        return 0
    return compile_program(arguments)
