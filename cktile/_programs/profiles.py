"""`cktile run --profile`: a profile of each kernel, taken just before its first launch."""

from __future__ import annotations

import re
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cktile_common.base.cache import digest
from cktile_common.base.errors import InputError, KernelError
from cktile_common.base.symbols import short_name

if TYPE_CHECKING:
    from cktile_emulator.launch.compiled import Dispatch
    from cktile_emulator.launch.device import Device
    from cktile_emulator.profile.advice import Remedies

MOST_SHAPES = 4
"""Of one kernel. A program that sweeps over sizes would otherwise print little else."""


class Output(Protocol):
    def note(self, text: str) -> None: ...

    def show(self, text: str) -> None: ...


class Profiler:
    """One for each process. With a `folder`, it also saves each profile's page there."""

    def __init__(self, output: Output, remedies: Remedies, folder: str | None) -> None:
        self._output, self._remedies, self._folder = output, remedies, folder
        self._shapes: dict[Hashable, set[Hashable]] = {}

    def before(self, device: Device, dispatch: Dispatch) -> None:
        """The program goes on whether or not this succeeds, and its memory is as it was."""
        from cktile_emulator.profile.launch import profile_launch

        code, symbol = dispatch.module.code, dispatch.kernel.name
        shape = dispatch.grid, dispatch.block, dispatch.lds_bytes
        known, name = self._shapes.setdefault((code, symbol), set()), short_name(symbol)
        if shape in known:
            return
        if len(known) == MOST_SHAPES:
            self._output.note(f"{name} is profiled only for its first {MOST_SHAPES} launch shapes")
            return
        known.add(shape)
        try:
            profile = profile_launch(device, dispatch, self._remedies)
            self._output.show(f"cktile: profile of {profile}\n")
            if self._folder:
                stem = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
                unique = digest(code.elf, symbol, repr(shape))[:8]
                profile.save(path := Path(self._folder, f"{stem}-{unique}.html"))
                self._output.note(f"the profile of {name} is in {path}")
        except (InputError, KernelError) as error:
            self._output.note(f"no profile of {name}: {getattr(error, 'message', error)}")
