"""From the machine's events to findings: who did what to which element, and the cure."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cktile_common.launch import Grid
from cktile_common.layout.distribution import TileDistribution
from cktile_common.layout.encoding import TileDistributionEncoding
from cktile_common.observations import block_coordinates
from cktile_common.results import Access, Finding
from emulator.machine.address_space import AddressSpace, element_at
from emulator.machine.program import Program, Site
from emulator.machine.state import REPORTED_LOOPS, Action, Fault
from emulator.machine.taints import Taint, Use
from emulator.options import Options

_ROLES = {
    Action.READ: "read",
    Action.WRITE: "write",
    Action.ATOMIC: "atomic",
    Action.DIRECT: "async write",
}
_USES = {
    Use.ADDRESS: "an address",
    Use.BUFFER_SIZE: "a buffer's size",
    Use.BRANCH: "a branch",
    Use.LDS_STORE: "a store to LDS",
    Use.GLOBAL_STORE: "a store",
}
_ARITHMETIC: dict[str, tuple[str, Callable[[int, int], int]]] = {
    "add": ("{} + {}", lambda a, b: a + b),
    "sub": ("{} - {}", lambda a, b: a - b),
    "mul": ("{} * {}", lambda a, b: a * b),
    "shl": ("{} << {}", lambda a, b: a << b % 32),
    "neg": ("-({})", lambda a, _: -a),
    "cast": ("int32({})", lambda a, _: a),
}
_ORDERING_FAULTS = (Fault.LDS_RACE, Fault.PENDING_LDS, Fault.PENDING_REGISTER)


def is_error(event: Any) -> bool:
    return bool(event.fault < Fault.MISALIGNED_GLOBAL)


def _signed(number: int, bits: int) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _line(site: Site) -> str:
    return str(site.locations[0]) if site.locations else site.operation


def _lanes(mask: int) -> str:
    first, count = (mask & -mask).bit_length() - 1, mask.bit_count()
    if count == 1:
        return f"lane {first}"
    is_run = mask >> first == (1 << count) - 1
    return f"lanes {first}-{first + count - 1}" if is_run else f"{count} lanes from lane {first} on"


@functools.lru_cache(maxsize=64)
def _tile_coordinates(encoding: tuple[Any, ...]) -> NDArray[Any]:
    return TileDistribution(TileDistributionEncoding(*encoding)).coordinates()


@dataclass(frozen=True)
class _Place:
    """An element of a named buffer, or the best that can be said of an address."""

    text: str
    buffer: str | None = None
    coordinates: tuple[int, ...] | None = None


@dataclass(frozen=True)
class _Explainer:
    """Each method takes an event's `values`, in the order in which native code reports them."""

    program: Program
    space: AddressSpace
    grid: Grid
    options: Options
    event: Any

    def site(self, origin: Any) -> Site:
        return self.program.code.sites[origin.site]

    def access(self, origin: Any, role: str | None = None) -> Access:
        site, in_tile = self.site(origin), None
        if site.tile:
            table = _tile_coordinates(site.tile[0])
            slot = min(site.tile[1] + origin.byte // max(site.element_bytes, 1), table.shape[2] - 1)
            in_tile = table[origin.wave % table.shape[0], origin.lane % table.shape[1], slot]
        return Access(
            role or _ROLES[origin.action],
            site.locations,
            block_coordinates(origin.block, self.grid),
            origin.wave,
            origin.lane,
            tuple(origin.iterations[: min(len(site.loops), REPORTED_LOOPS)]),
            None if in_tile is None else tuple(in_tile.tolist()),
            site.operation,
        )

    def finding(
        self,
        kind: str,
        message: str,
        fix: str,
        accesses: Sequence[Access] = (),
        place: _Place | None = None,
        **details: Any,
    ) -> Finding:
        accesses = accesses or [self.access(self.event.here)]
        lines = [line for access in accesses for line in access.locations]
        return Finding(
            kind,
            "error" if is_error(self.event) else "warning",
            message,
            tuple(dict.fromkeys(lines)),
            tuple(accesses),
            place.buffer if place else None,
            place.coordinates if place else None,
            fix,
            self.event.count,
            details,
        )

    def both(self, other_role: str | None = None) -> list[Access]:
        return [self.access(self.event.here), self.access(self.event.other, other_role)]

    def in_lds(self, address: int) -> _Place:
        for buffer in self.program.shared:
            if buffer.offset <= address < buffer.end:
                index = (address - buffer.offset) // buffer.dtype.itemsize
                return _Place(f"{buffer.name}[{index}] (LDS byte {address})", buffer.name, (index,))
        return _Place(f"LDS byte {address}")

    def in_global(self, address: int) -> _Place:
        if (owner := self.space.owner(address)) is None:
            return _Place(f"address {address:#x}")
        binding, distance = owner
        if (index := element_at(binding.array, distance)) is not None:
            return _Place(f"{binding.name}{list(index)}", binding.name, index)
        offset = distance // binding.array.itemsize
        return _Place(f"offset {offset} from the start of {binding.name}", binding.name)

    def lds_race(self, needed: int, address: int, carried: int, barrier: int) -> Finding:
        here, other, place = self.event.here, self.event.other, self.in_lds(address)
        first, second = _line(self.site(other)), _line(self.site(here))
        message = (
            f"LDS {_ROLES[here.action]} by wave {here.wave} races with {_ROLES[other.action]} by "
            f"wave {other.wave}: both touch {place.text}"
        )
        last_barrier = _line(self.program.code.sites[barrier])
        if carried:
            counter = "vmcnt" if other.action == Action.DIRECT else "lgkmcnt"
            message += f", and the {_ROLES[other.action]} was not complete at {last_barrier}"
            fix = f"ck.s_waitcnt({counter}={needed}) before the barrier at {last_barrier}"
            fix += "" if other.action == Action.DIRECT else ", or ck.block_sync_lds() in its place"
        else:
            is_direct = Action.DIRECT in (here.action, other.action)
            sync = "block_sync_lds_direct_load" if is_direct else "block_sync_lds"
            message += ", and no barrier lies between them"
            message += f" (the last one was at {last_barrier})" if here.epoch else ""
            # Waves run one after another, so the one that was found first may be the later.
            if self._comes_before(here, other):
                first, second = second, first
            again = "the next pass through " if here.iterations[:] != other.iterations[:] else ""
            fix = f"ck.{sync}() between {first} and {again}{second}"
            if first == second and not again:
                fix = "give each wave elements of its own, or let only one wave store"
        return self.finding("lds-race", message, fix, self.both(), place, byte=address)

    def _comes_before(self, one: Any, other: Any) -> bool:
        """In program order. Sites are numbered in the order of the code."""
        pairs = zip(self.site(one).loops, self.site(other).loops, strict=False)
        shared = sum(a is b for a, b in pairs)
        return (one.iterations[:shared], one.site) < (other.iterations[:shared], other.site)

    def _collision(self, kind: str, place: _Place) -> Finding:
        lanes = f"lanes {self.event.here.lane} and {self.event.other.lane}"
        message = f"{lanes} store different values to {place.text} in one instruction"
        fix = "give each lane an element of its own, or use an atomic"
        return self.finding(kind, message, fix, self.both("write"), place)

    def lds_collision(self, _: int, address: int) -> Finding:
        return self._collision("lds-race", self.in_lds(address))

    def global_collision(self, _: int, address: int) -> Finding:
        return self._collision("global-race", self.in_global(address))

    def global_race(self, inexact: int, address: int) -> Finding:
        mine, theirs = accesses = self.both()
        place = self.in_global(address)
        if mine.block != theirs.block:
            parties = f"block {mine.block}", f"block {theirs.block}"
            fix = "give each block elements of its own, use atomics, or split the launch in two"
        else:
            parties = f"wave {mine.wave}", f"wave {theirs.wave}"
            fix = "give each wave elements of its own, use atomics, or put a barrier between them"
        message = (
            f"{mine.role} by {parties[0]} races with {theirs.role} by {parties[1]}: both touch "
            f"{place.text}"
        )
        if inexact:
            message += f". In so long a launch, the {theirs.role}'s line may be an earlier one"
        return self.finding("global-race", message, fix, accesses, place)

    def pending_lds(self, needed: int, address: int, carried: int, at: int) -> Finding:
        place, here = self.in_lds(address), self.event.here
        message = (
            f"{_ROLES[here.action]} of {place.text} while the direct-to-LDS load that fills it is "
            f"in flight: vmcnt({needed}) was needed"
        )
        fix = f"ck.block_sync_lds_direct_load(vmcnt={needed}) "
        if carried:
            fix += f"as the barrier at {_line(self.program.code.sites[at])}"
        else:
            fix += f"before {_line(self.site(here))}"
        accesses = self.both("load")
        return self.finding(
            "missing-wait", message, fix, accesses, place, counter="vmcnt", needed=needed
        )

    def pending_register(self, needed: int, is_lgkm: int) -> Finding:
        counter, site = "lgkmcnt" if is_lgkm else "vmcnt", self.site(self.event.here)
        message = (
            f"a register is used while the load that fills it is in flight: {counter}({needed}) "
            "was needed"
        )
        fix = f"ck.s_waitcnt({counter}={needed}) before {_line(site)}"
        accesses = self.access(self.event.here, "use"), self.access(self.event.other, "load")
        return self.finding("missing-wait", message, fix, accesses, counter=counter, needed=needed)

    def partial_barrier(self, missing: int) -> Finding:
        message = f"wave {self.event.here.wave} reaches a barrier without {_lanes(missing)}"
        fix = "move the barrier out of the branch or loop that differs between threads"
        accesses = [self.access(self.event.here, "barrier")]
        return self.finding("divergent-barrier", message, fix, accesses)

    def different_barriers(self) -> Finding:
        here, other = self.event.here, self.event.other
        message = f"waves {other.wave} and {here.wave} meet at different barriers"
        fix = "make every wave of the block take the same path to one barrier"
        accesses = self.access(here, "barrier"), self.access(other, "barrier")
        return self.finding("divergent-barrier", message, fix, accesses)

    def inactive_source(self, source: int) -> Finding:
        message = f"lane {self.event.here.lane} shuffles from lane {source}, which is inactive"
        fix = "shuffle before the branch or return, with all the lanes that are read"
        accesses = [self.access(self.event.here, "shuffle")]
        return self.finding("inactive-lane", message, fix, accesses, source_lane=source)

    def partial_exec(self, missing: int) -> Finding:
        name = self.site(self.event.here).operation
        message = f"{name} needs all 64 lanes, but runs without {_lanes(missing)}"
        fix = "move it out of the branch that differs between lanes, and launch whole waves"
        return self.finding("inactive-lane", message, fix, [self.access(self.event.here, "at")])

    def outside_argument(self, address: int, size: int) -> Finding:
        place, owner = self.in_global(address), self.space.owner(address)
        message = f"{_ROLES[self.event.here.action]} of {size} bytes at {place.text}"
        if owner is None:
            message += ", which is in no argument"
        else:
            array = owner[0].array
            message += " runs outside it" if place.coordinates is not None else " is outside it"
            message += f": {owner[0].name} has shape {array.shape}"
            if not array.flags.forc:
                strides = tuple(stride // array.itemsize for stride in array.strides)
                message += f" and strides {strides}, and what lies between its elements is not its"
        fix = "guard the access with its bounds, or go through a padded view (ck.pad_tensor_view)"
        return self.finding("out-of-bounds", message, fix, place=place)

    def read_only(self, address: int) -> Finding:
        place = self.in_global(address)
        message = f"{_ROLES[self.event.here.action]} to {place.text}, which is read-only"
        fix = f"pass a writable array as {place.buffer}, and address it from its own pointer"
        return self.finding("out-of-bounds", message, fix, place=place)

    def outside_lds(self, address: int, size: int, start: int) -> Finding:
        address, role = _signed(address, 32), _ROLES[self.event.here.action]
        place = _Place(f"LDS byte {address}")
        limit = f"the block has {self.program.lds_bytes} bytes"
        for buffer in self.program.shared:
            if buffer.offset == start:
                index = (address - start) // buffer.dtype.itemsize
                place = _Place(f"{buffer.name}[{index}]", buffer.name, (index,))
                limit = f"{buffer.name} has {buffer.count} elements"
        message = f"LDS {role} of {size} bytes at {place.text}, but {limit}"
        fix = "guard the index, or allocate the descriptor's get_element_space_size() elements"
        return self.finding("out-of-bounds", message, fix, place=place)

    def outside_scratch(self, offset: int, size: int) -> Finding:
        message = (
            f"{_ROLES[self.event.here.action]} of {size} bytes at private offset "
            f"{_signed(offset, 32)}, but a thread has {self.program.scratch_bytes} bytes"
        )
        return self.finding("out-of-bounds", message, "guard the index into the local array")

    def tainted_use(self, kind: int, use: int, first: int, second: int) -> Finding:
        source, reached = self.site(self.event.other), _USES[Use(use)]
        sink, origin = self.access(self.event.here, "use"), self.access(self.event.other, "origin")
        if kind == Taint.OVERFLOW:
            form, compute = _ARITHMETIC[source.operation]
            a, b = _signed(first, 64), _signed(second, 64)
            exact, wrapped = compute(a, b), _signed(compute(a, b), 32)
            message = (
                f"{form.format(a, b)} is {exact:,}, which wraps to {wrapped:,} in int32 and "
                f"reaches {reached}"
            )
            fix = f"compute it in 64 bits with ck.int64(...) at {_line(source)}"
            fix += ", and move the pointer so that 32-bit offsets stay small"
            return self.finding(
                "overflow", message, fix, (origin, sink), exact=exact, wrapped=wrapped
            )
        if kind in (Taint.NON_FINITE, Taint.DELIBERATE_INFINITY):
            what = "a NaN" if first else "an infinity"
            verb = "loads" if "load" in source.operation else "gives"
            message = f"{source.operation} {verb} {what}, and a non-finite value reaches an output"
            fix = f"look at the inputs of {_line(source)}, with ck.probe or print"
            return self.finding("non-finite", message, fix, (origin, sink))
        if kind == Taint.UNWRITTEN_LDS:
            place = self.in_lds(first)
            message = f"a value from {place.text}, which was never written, reaches {reached}"
            fix = "write that part of LDS first, or mask the value away with ck.where"
            return self.finding("uninitialized", message, fix, (sink, origin), place)
        name = f"'{source.message}'" if source.message else "a variable or tile"
        message = f"a value from {name}, which was never written, reaches {reached}"
        fix = "give it a value on every path, for a tile with ck.clear_tile or ck.full"
        return self.finding("uninitialized", message, fix, (sink, origin))

    def assertion(self, failing: int) -> Finding:
        text = self.site(self.event.here).message
        message = f"assertion failed in {_lanes(failing)}" + (f": {text}" if text else "")
        return self.finding("assertion", message, "", [self.access(self.event.here, "assert")])

    def step_limit(self) -> Finding:
        here, site = self.event.here, self.site(self.event.here)
        access = self.access(here, "running")
        message = f"block {access.block} has not finished after {self.options.max_steps:,} steps"
        accesses = [access]
        if access.iterations:
            loop = site.loops[int(np.argmax(access.iterations))]
            message += f", and {max(access.iterations):,} iterations of the loop at {_line(loop)}"
            accesses.insert(0, dataclasses.replace(access, role="loop", locations=loop.locations))
        fix = (
            "make the loop end, or raise max_steps. Blocks run in order, so a block that waits for "
            "a later one never goes on"
        )
        return self.finding("step-limit", message, fix, accesses)

    def _misaligned(self, place: _Place, size: int, alignment: int) -> Finding:
        role = _ROLES[self.event.here.action]
        message = f"{role} of {size} bytes at {place.text} is not aligned to {alignment} bytes"
        fix = "use a shorter vector, or pad the rows so that each access starts aligned"
        return self.finding("misaligned", message, fix, place=place)

    def misaligned_global(self, address: int, size: int) -> Finding:
        return self._misaligned(self.in_global(address), size, min(size, 4))

    def misaligned_lds(self, address: int, size: int) -> Finding:
        return self._misaligned(self.in_lds(address), size, 1 << (size - 1).bit_length())

    def straddle(self, offset: int, size: int, limit: int) -> Finding:
        message = (
            f"{_ROLES[self.event.here.action]} of {size} bytes at offset {offset} has a dword that "
            f"straddles the end of a {limit}-byte buffer. All of that dword counts as out of range"
        )
        fix = "use a shorter vector at the edge, or pad the buffer to whole dwords"
        return self.finding("misaligned", message, fix)

    def explain(self) -> Finding:
        method = getattr(self, Fault(self.event.fault).name.lower())
        finding: Finding = method(*self.event.values[: method.__code__.co_argcount - 1])
        return finding


def explain(
    events: Sequence[Any], program: Program, space: AddressSpace, grid: Grid, options: Options
) -> tuple[Finding, ...]:
    """Errors, then warnings, each in the order in which they arose."""
    sites = program.code.sites
    unordered = {
        sites[origin.site].locations
        for event in events
        if event.fault in _ORDERING_FAULTS
        for origin in (event.here, event.other)
    }
    folded: dict[Any, Finding] = {}
    for event in events:
        lines = [sites[origin.site].locations for origin in (event.here, event.other)]
        taint = event.values[0] if event.fault == Fault.TAINTED_USE else None
        # A read that comes too early finds nothing there. The missing order is the fault.
        if taint == Taint.UNWRITTEN_LDS and lines[1] in unordered:
            continue
        key = event.fault, taint, frozenset(lines if taint is None else lines[1:])
        known = folded.get(key)
        if known is None or event.values[0] < known.details.get("needed", 0):
            folded[key] = _Explainer(program, space, grid, options, event).explain()
        if known is not None:
            folded[key] = dataclasses.replace(folded[key], count=known.count + event.count)
    return tuple(sorted(folded.values(), key=lambda finding: finding.severity))
