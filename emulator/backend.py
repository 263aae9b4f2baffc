"""`ck.Emulator`: the IR, lowered and run on the wave machine."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Literal

from cktile_common.launch import Backend, Launch
from cktile_common.results import Run
from cktile_common.targets import Target, as_target
from emulator.options import DEFAULT_MAX_STEPS, Options


class MachineBackend(Backend):
    """A backend that runs on the wave machine, whichever front end feeds it."""

    def __init__(
        self,
        target: str | Target = "gfx942",
        *,
        checks: bool = True,
        on_error: Literal["raise", "collect"] = "raise",
        threads: int | None = None,
        max_steps: int = DEFAULT_MAX_STEPS,
        blocks: Iterable[int | tuple[int, ...]] | int | None = None,
        nan_origin: bool = False,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        self._target = as_target(target)
        self.options = Options(
            checks=checks,
            on_error=on_error,
            threads=threads,
            max_steps=max_steps,
            blocks=blocks,
            nan_origin=nan_origin,
            progress=progress,
        )

    @property
    def target(self) -> Target:
        return self._target

    def __repr__(self) -> str:
        chosen: dict[str, Any] = {
            field.name: value
            for field in dataclasses.fields(Options)
            if (value := getattr(self.options, field.name)) != field.default
        }
        options = "".join(f", {name}={value!r}" for name, value in chosen.items())
        return f"{type(self).__name__}({self.target.name!r}{options})"


class Emulator(MachineBackend):
    """Runs kernels on the CPU, with the bits of an AMD GPU, and checks them as they run.

    - `checks`: look for races, missing waits and the other kinds of finding.
    - `on_error`: "raise" stops at the first error with a `CheckError`. "collect" runs to the end
      and leaves every finding in `run.findings`.
    - `threads`: host threads; by default one per core. Results do not depend on it.
    - `max_steps`: the work after which a block counts as stuck. The default is some seconds.
    - `blocks`: run only these blocks, given as linear numbers or (x, y, z).
    - `nan_origin`: report where a NaN or infinity that reaches an output arose.
    - `progress`: called now and then with (blocks done, blocks in all).
    """

    @property
    def name(self) -> str:
        return f"emulator:{self.target}"

    @property
    def device(self) -> str:
        return f"cktile's emulator of {self.target} ({self.target.product}), on the CPU"

    def execute(self, launch: Launch) -> Run:
        from emulator.execution import execute  # It loads LLVM, which `import cktile` must not.

        return execute(launch, self)
