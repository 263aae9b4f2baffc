"""Cures for kernels written in HIP C++."""

from __future__ import annotations

from cktile_common.base.source import Location, authors_frames
from cktile_emulator.findings.languages.base import Language
from cktile_emulator.machine.program import Site


class Hip(Language):
    def frames(self, site: Site) -> tuple[Location, ...]:
        return authors_frames(site.locations)

    def barrier(self) -> str:
        return "__syncthreads()"

    def guard_lds(self) -> str:
        return "guard the index, or give the launch more dynamic shared memory (lds_bytes)"

    def widen(self, site: Site) -> str:
        return f"cast an operand to int64_t at {self.line(site)}"

    def write_lds_first(self) -> str:
        return "write that part of __shared__ memory first: it does not start as zeros"


HIP = Hip()
