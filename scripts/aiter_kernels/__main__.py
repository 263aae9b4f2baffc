"""Checks the emulator against the code objects of an unpacked amd-aiter wheel."""

import gc
import hashlib
import itertools
from collections import Counter
from pathlib import Path

import click
import numpy as np

import cktile as ck
from cktile_common.code_object import read_code_object
from cktile_emulator.isa.translation import Addresses, translate
from scripts.aiter_kernels.launches import LAUNCHES, exact

TOLERANCE = 2**-6
"""Of the largest value. A few roundings to bf16 stay under it, and no wrong layout does."""
SLOT_BYTES = 16
hsa_folder = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group(help=__doc__)
def main():
    pass


def padded(arguments, kernel):
    """aiter gives each argument 16 bytes, and lists the rest of them as arguments or not at all."""
    values = itertools.chain(arguments, itertools.repeat(0))
    return [0 if item.offset % SLOT_BYTES else next(values) for item in kernel.explicit_arguments]


def run_once(path, prepare, timing):
    """The largest error as a share of the largest value, and the findings."""
    launch, code = prepare(np.random.default_rng(0)), read_code_object(path)
    (entry,) = code.kernels.values()
    on = ck.CompiledEmulator(code.target, on_error="collect", timing=timing)
    kernel = ck.load_code_object(path)[entry.name]
    run = kernel.launch(
        *padded(launch.arguments, entry), grid=launch.grid, block=launch.block, on=on
    )
    errors = [np.abs(exact(got) - want).max() / np.abs(want).max() for got, want in launch.outputs]
    return np.max(errors), run.findings


@main.command()
@hsa_folder
@click.option("--only", default="", help="A part of the kernels' names.")
@click.option("--findings", "shows_findings", is_flag=True, help="Print each in full.")
def run(folder, only, shows_findings):
    """Compare kernels with numpy. Lenient timing is tried if strict timing gives other values."""
    failures = 0
    for name in (name for name in LAUNCHES if only in name):
        for timing in ("strict", "lenient"):
            error, findings = run_once(folder / f"{name}.co", LAUNCHES[name], timing)
            if is_right := error <= TOLERANCE:
                break
        failures += not is_right
        kinds = Counter(f.kind + " (benign)" * ("benign" in f.details) for f in findings)
        click.echo(f"{'ok' if is_right else 'WRONG':5} {timing:7} {error:.1e} {name} {dict(kinds)}")
        for finding in findings if shows_findings else ():
            click.echo(finding)
    raise SystemExit(bool(failures))


def fingerprint(code):
    """Many of the objects differ only in their names."""
    text = b"".join(segment.data for segment in code.segments if segment.executable)
    modes = [(kernel.entry, kernel.descriptor.mode) for kernel in code.kernels.values()]
    return hashlib.sha256(f"{code.target} {modes}".encode() + text).hexdigest()


@main.command("translate")
@hsa_folder
@click.option("--record", type=click.Path(path_type=Path), required=True, help="To go on from.")
def translate_all(folder, record):
    """Load and translate every code object. It takes a quarter of an hour."""
    record.touch()
    done, failures = set(record.read_text().split()), 0
    paths = sorted(
        folder.rglob("*.co"), key=lambda path: ("fmoe" in path.parent.as_posix(), path.name[::-1])
    )
    gc.set_threshold(1_000_000)
    with record.open("a", buffering=1) as log:
        for path in paths:
            try:
                code = read_code_object(path)
                if (key := fingerprint(code)) not in done:
                    for kernel in code.kernels.values():
                        lds_bytes = kernel.descriptor.lds_bytes
                        translate(code, kernel, (256, 1, 1), lds_bytes, Addresses(0, 0, 0), False)
                    done.add(key)
                    print(key, file=log)
            except ck.Error as error:
                failures += 1
                click.echo(f"{path}: {error}")
    click.echo(f"{len(paths) - failures} of {len(paths)} code objects load and translate")
    raise SystemExit(bool(failures))


main()
