"""What `cktile run` was asked for, and how the processes below it learn of that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

SOCKET_VARIABLE, SECRET_VARIABLE = "CKTILE_RUN_SOCKET", "CKTILE_RUN_SECRET"
SECRET_BYTES = 32
HIP_CLIENT, PYTHON_CLIENT = b"H", b"P"
"""A process that connects sends the secret, and then one of these."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    target: str | None = None
    """None leaves it to the program."""
    ignore: tuple[str, ...] = ()
    schedule: str | int = "in-order"
    timing: str = "strict"
    checks: bool = True
    max_steps: int | None = None
    autotune: Literal["first", "all"] = "first"
    profile: bool = False
    profile_pages: str | None = None
    """The absolute path of a folder."""

    @property
    def emulator_options(self) -> dict[str, Any]:
        """For the emulator's `Options`. A finding never stops the program."""
        limit = {"max_steps": self.max_steps} if self.max_steps else {}
        chosen = {"ignore": self.ignore, "schedule": self.schedule, "checks": self.checks}
        return {"on_error": "collect", "timing": self.timing, **chosen, **limit}
