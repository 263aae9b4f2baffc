"""The wording of races, missing waits and divergent barriers."""

from __future__ import annotations

from typing import Any

from cktile_common.hardware.targets import MAX_LGKMCNT
from cktile_common.runtime.results import Finding
from cktile_emulator.findings.scene import ROLES, Place, Scene, line_of, name_lanes
from cktile_emulator.machine.state import Action


def _wait(counter: str, needed: int) -> str:
    """More LDS instructions can be in flight than a wait can name."""
    return f"ck.s_waitcnt({counter}={min(needed, MAX_LGKMCNT) if counter == 'lgkmcnt' else needed})"


class OrderingExplainer(Scene):
    """A method per `Fault`, which takes the fault's values by name."""

    def lds_race(self, needed: int, address: int, carried: int, barrier: int) -> Finding:
        here, other, place = self.event.here, self.event.other, self.in_lds(address)
        message = (
            f"LDS {ROLES[here.action]} by wave {here.wave} races with {ROLES[other.action]} by "
            f"wave {other.wave}: both touch {place.text}"
        )
        last_barrier = line_of(self.program.code.sites[barrier])
        if carried:
            counter = "vmcnt" if other.action == Action.DIRECT else "lgkmcnt"
            message += f", and the {ROLES[other.action]} was not complete at {last_barrier}"
            fix = f"{_wait(counter, needed)} before the barrier at {last_barrier}"
            fix += "" if other.action == Action.DIRECT else ", or ck.block_sync_lds() in its place"
        else:
            message += ", and no barrier lies between them"
            message += f" (the last one was at {last_barrier})" if here.epoch else ""
            # Waves run one after another, so the one that was found first may be the later.
            pair = (here, other) if self._comes_before(here, other) else (other, here)
            first, second = (line_of(self.site(origin)) for origin in pair)
            sync = "block_sync_lds" + ("_direct_load" if pair[0].action == Action.DIRECT else "")
            again = "the next pass through " if here.iterations[:] != other.iterations[:] else ""
            fix = f"ck.{sync}() between {first} and {again}{second}"
            if first == second and not again:
                fix = "give each wave elements of its own, or let only one wave store"
        return self.finding("lds-race", message, fix, self.both(), place, byte=address)

    def unnamed_lds_race(self, address: int) -> Finding:
        place = self.in_lds(address)
        message = (
            f"two waves race on {place.text}. There are too many LDS accesses between two barriers "
            "to say which they are; this is the last of them"
        )
        fix = "put ck.block_sync_lds() between one wave's write and another's access"
        return self.finding("lds-race", message, fix, place=place, byte=address)

    def _comes_before(self, one: Any, other: Any) -> bool:
        """In program order. Sites are numbered in the order of the code."""
        pairs = zip(self.site(one).loops, self.site(other).loops, strict=False)
        shared = sum(a is b for a, b in pairs)
        return (one.iterations[:shared], one.site) < (other.iterations[:shared], other.site)

    def _collision(self, kind: str, place: Place) -> Finding:
        lanes = f"lanes {self.event.here.lane} and {self.event.other.lane}"
        message = f"{lanes} store different values to {place.text} in one instruction"
        fix = "give each lane an element of its own, or use an atomic"
        return self.finding(kind, message, fix, self.both("write"), place)

    def lds_collision(self, address: int) -> Finding:
        return self._collision("lds-race", self.in_lds(address))

    def global_collision(self, inexact: int, address: int) -> Finding:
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

    def pending_lds(self, needed: int, address: int, carried: int, barrier: int) -> Finding:
        place, here = self.in_lds(address), self.event.here
        message = (
            f"{ROLES[here.action]} of {place.text} while the direct-to-LDS load that fills it is "
            f"in flight: vmcnt({needed}) was needed"
        )
        fix = f"ck.block_sync_lds_direct_load(vmcnt={needed}) "
        if carried:
            fix += f"as the barrier at {line_of(self.program.code.sites[barrier])}"
        else:
            fix += f"before {line_of(self.site(here))}"
        accesses = self.both("load")
        return self.finding(
            "missing-wait", message, fix, accesses, place, counter="vmcnt", needed=needed
        )

    def overtaken_access(self, needed: int, address: int) -> Finding:
        place, role = self.in_lds(address), ROLES[self.event.other.action]
        message = (
            f"a direct-to-LDS load fills {place.text} while the wave's own {role} of it is in "
            f"flight: lgkmcnt({needed}) was needed"
        )
        fix = f"{_wait('lgkmcnt', needed)} before {line_of(self.site(self.event.here))}"
        return self.finding(
            "missing-wait", message, fix, self.both(), place, counter="lgkmcnt", needed=needed
        )

    def pending_register(self, needed: int, is_lgkm: int) -> Finding:
        counter, site = "lgkmcnt" if is_lgkm else "vmcnt", self.site(self.event.here)
        message = (
            f"a register is used while the load that fills it is in flight: {counter}({needed}) "
            "was needed"
        )
        fix = f"{_wait(counter, needed)} before {line_of(site)}"
        accesses = self.access(self.event.here, "use"), self.access(self.event.other, "load")
        return self.finding("missing-wait", message, fix, accesses, counter=counter, needed=needed)

    def partial_barrier(self, missing: int) -> Finding:
        message = f"wave {self.event.here.wave} reaches a barrier without {name_lanes(missing)}"
        fix = "move the barrier out of the branch or loop that differs between threads"
        accesses = [self.access(self.event.here, "barrier")]
        return self.finding("divergent-barrier", message, fix, accesses)

    def different_barriers(self) -> Finding:
        here, other = self.event.here, self.event.other
        message = f"waves {other.wave} and {here.wave} meet at different barriers"
        fix = "make every wave of the block take the same path to one barrier"
        accesses = self.access(here, "barrier"), self.access(other, "barrier")
        return self.finding("divergent-barrier", message, fix, accesses)
