"""Compares `ck.CompiledEmulator` with `ck.Emulator`, and the decoder with llvm-objdump on the way.

`python -m tests.cktile_emulator.isa.agreement [FIRST [STOP [TARGET [STATEMENTS]]]]`
runs the random programs of
those seeds, by default 0 to 2000 on gfx942, with 14 statements each.
"""

import contextlib
import io
import sys

import numpy as np

import cktile as ck
from cktile_common.oracle.random_programs import APPROXIMATE_OUTPUT, random_program
from cktile_hip.amd.compilers import code_object
from tests.cktile_emulator.isa.building import OBJDUMP, check_against_objdump
from tests.support.agreement import differences, same_bits

_BOTH = ck.Emulator, ck.CompiledEmulator


def _observe(backend, launch):
    """Runs on the launch's own arrays, whose strides matter, and puts their contents back."""
    before = {name: array.copy() for name, array in launch.tensors.items()}
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run = backend(launch.kernel.target, on_error="collect").execute(launch)
    after = {name: array.copy() for name, array in launch.tensors.items()}
    for name, array in run.outputs.items():
        np.copyto(array, before[name])
    return after, run, printed.getvalue()


def _probes(run):
    return {
        f"{name}{list(visit)}": np.ma.filled(probe[visit], 0).ravel()
        for name, probe in run.probes.items()
        for visit in probe
    }


def disagreements(launch):
    """A line for each difference, and for each error that the compiled code is found to have."""
    (expected, ir_run, ir_text), (found, run, text) = (_observe(each, launch) for each in _BOTH)
    if APPROXIMATE_OUTPUT in expected:  # The hardware's functions promise one last place.
        want, got = expected[APPROXIMATE_OUTPUT], found[APPROXIMATE_OUTPUT]
        with np.errstate(all="ignore"):
            np.copyto(got, want, where=same_bits(np.nextafter(got, want), want))
    lines = differences(found, expected)
    lines += [str(finding) for finding in run.findings if finding.severity == "error"]
    probes, ir_probes = _probes(run), _probes(ir_run)
    if probes.keys() != ir_probes.keys() or differences(probes, ir_probes):
        lines.append("the probes differ")
    if text != ir_text:
        lines.append("the printed text differs")
    if OBJDUMP:
        check_against_objdump(code_object(launch.kernel))
    return lines


def main(first=0, stop=2000, target="gfx942", statements=14):
    failed = []
    for seed in range(int(first), int(stop)):
        try:
            lines = disagreements(random_program(seed, target, statements=int(statements)))
        except (ck.Error, AssertionError) as error:
            lines = [f"{type(error).__name__}: {error}"]
        if lines:
            failed.append(seed)
            print(f"seed {seed}:", *lines, sep="\n  ", flush=True)
        if seed % 50 == 49:
            print(f"up to seed {seed}: {len(failed)} disagree", flush=True)
    print(f"{len(failed)} of the seeds {first} to {stop} disagree on {target}: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
