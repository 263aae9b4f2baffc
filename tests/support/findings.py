"""Running a kernel for its findings. Tests name lines by the comments at their ends."""

import numpy as np

import cktile as ck

COLLECT = ck.Emulator(on_error="collect")


def ints(count):
    return np.zeros(count, np.int32)


def findings(kernel, *arguments, grid=1, on=COLLECT, **template):
    return kernel.launch(*arguments, grid=grid, on=on, **template).findings


def only(kind, kernel, *arguments, **options):
    """The one finding that the launch must give."""
    found = findings(kernel, *arguments, **options)
    assert [finding.kind for finding in found] == [kind], "\n".join(map(str, found))
    return found[0]


def clean(kernel, *arguments, **options):
    found = findings(kernel, *arguments, **options)
    assert not found, "\n".join(map(str, found))


def marks(finding):
    """The comments on the finding's lines, in order."""
    return [text for at in finding.locations if (text := at.text.partition("  # ")[2])]


def scripted_launcher(kernel, *arguments, rows, columns, grid=1):
    """A function from a script, the last argument, to its findings. It traces the kernel once."""
    table = ints((rows, columns))
    call = kernel.bind(*arguments, table, grid=grid)

    def launch(script):
        table[:] = -1
        table[: len(script)] = script
        return {finding.kind: finding for finding in call.run(COLLECT).findings}

    return launch
