from __future__ import annotations

import dataclasses
import importlib
import json
import platform
import re
from importlib import metadata
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from benchmarks.measure import Figure

SECTIONS = (
    "mfma",
    "gemm",
    "attention",
    "compiled",
    "threads",
    "latency",
    "memory",
    "scaling",
    "peers",
)


def _machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    cpu = model[1] if model else platform.machine()
    return f"{cpu}; Python {platform.python_version()}, {versions}"


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--json", "json_file", type=click.File("w"), help="Also write the figures here.")
def main(sections: tuple[str, ...], json_file: click.utils.LazyFile | None) -> None:
    """Measure every section, or those named. The exit status is 1 if a target is missed."""
    figures: list[Figure] = []
    click.echo(_machine())
    for name in sections or SECTIONS:
        section = importlib.import_module(f"benchmarks.{name}")
        click.echo(
            f"\n### {section.__doc__}\n\n| Case | Measured | Target | Detail |\n|---|---|---|---|"
        )
        with threadpool_limits(1):
            for figure in section.figures():
                figures.append(figure)
                click.echo(figure.as_row())
    missed = [figure.name for figure in figures if figure.is_missed]
    click.echo(f"\nMissed: {'; '.join(missed)}" if missed else "\nNo measured target is missed.")
    if json_file:
        rows = [dataclasses.asdict(figure) for figure in figures]
        click.echo(json.dumps({"version": 1, "machine": _machine(), "figures": rows}), json_file)
    raise SystemExit(bool(missed))


if __name__ == "__main__":
    main()
