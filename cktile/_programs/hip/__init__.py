"""HIP programs: a compiler driver, a drop-in libamdhip64, and the server that answers it."""

from __future__ import annotations

from cktile_common.hardware.targets import Target


def isa_version(target: Target) -> tuple[int, int, int]:
    """The major, minor and step that its name spells: gfx90a is 9, 0, 10."""
    return int(target.name[3:-2]), int(target.name[-2], 16), int(target.name[-1], 16)
