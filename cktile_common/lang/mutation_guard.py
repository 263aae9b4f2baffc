"""Refuses Python side effects in run-time regions, where they would happen once, while tracing."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from types import FrameType, FunctionType
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.lang.contents import (
    changed_keys,
    contents,
    names_in,
    path_to,
    reachable,
    shared_names,
)


class MutationGuard:
    """Remembers all that `roots` can reach, and what `frame` shares with other functions.

    The frame's `rebound` names may change, since variables carry them. So may iterators, if a
    loop that `iterates` is under way.
    """

    def __init__(
        self,
        roots: dict[str, Any],
        where: str,
        frame: FrameType | None = None,
        rebound: Collection[str] = (),
        iterates: bool = False,
    ) -> None:
        self._where = where
        self._frame = frame
        self._rebound = rebound
        self._shared = self._shared_names()
        self._seen = reachable(roots, lambda x: iterates and isinstance(x, Iterator))

    @classmethod
    def of(cls, frame: FrameType, rebound: Collection[str], where: str) -> MutationGuard:
        return cls(names_in(frame), where, frame, rebound)

    def _shared_names(self) -> dict[str, Any]:
        if self._frame is None:
            return {}
        found, free = self._frame.f_locals, self._frame.f_code.co_freevars
        outer = {name: found[name] for name in free if name in found and name not in self._rebound}
        return shared_names(self._frame) | outer

    def _is_carried(self, name: Hashable) -> bool:
        """Whether a closure's name is one of the frame's own, and not just spelled like one."""
        code = self._frame and self._frame.f_code
        return bool(code and name in self._rebound and name in code.co_cellvars + code.co_freevars)

    def check(self) -> None:
        shared = self._shared_names()
        for name, value in self._shared.items():
            if shared.get(name) is not value:
                self._refuse(name)
        for x, path, before in self._seen.values():
            if isinstance(x, tuple):
                continue
            for key in changed_keys(before, contents(x)):
                if not isinstance(x, FunctionType):
                    self._refuse(path_to(x, path, key) if key in before else path)
                elif key in before and not self._is_carried(key):
                    self._refuse(str(key))

    def _refuse(self, path: str) -> None:
        raise KernelError(
            f"`{path}` is changed {self._where}. Python would change it once, "
            "while tracing, however often the lanes pass. Rebind a plain name instead, keep the "
            "state in a ck.var, or unroll with ck.static_range"
        )
