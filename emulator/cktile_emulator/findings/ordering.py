"""The wording of races, missing waits and divergent barriers."""

from __future__ import annotations

from typing import Any

from cktile_common.runtime.results import Cure, Finding
from cktile_emulator.findings.scene import ROLES, Place, Scene, line_of, name_lanes
from cktile_emulator.machine.state import Action


class OrderingExplainer(Scene):
    """A method per `Fault`, which takes the fault's values by name."""

    def lds_race(self, needed: int, address: int, carried: int, barrier: int) -> Finding:
        here, other, place = self.event.here, self.event.other, self.in_lds(address)
        message = (
            f"LDS {ROLES[here.action]} by wave {here.wave} races with {ROLES[other.action]} by "
            f"wave {other.wave}: both touch {place.text}"
        )
        barrier_site = self.program.code.sites[barrier]
        last_barrier = line_of(barrier_site)
        if carried:
            counter = "vmcnt" if other.action == Action.DIRECT else "lgkmcnt"
            message += f", and the {ROLES[other.action]} was not complete at {last_barrier}"
            fix = Cure("wait_before_barrier", counter=counter, needed=needed, barrier=barrier_site)
        else:
            message += ", and no barrier lies between them"
            message += f" (the last one was at {last_barrier})" if here.epoch else ""
            # Waves run one after another, so the one that was found first may be the later.
            first, second = (here, other) if self._comes_before(here, other) else (other, here)
            fix = Cure(
                "barrier_between",
                first=self.site(first),
                second=self.site(second),
                next_pass=here.iterations[:] != other.iterations[:],
                direct=first.action == Action.DIRECT,
            )
        return self.finding("lds-race", message, fix, self.both(), place, byte=address)

    def unnamed_lds_race(self, address: int) -> Finding:
        place = self.in_lds(address)
        message = (
            f"two waves race on {place.text}. There are too many LDS accesses between two barriers "
            "to say which they are; this is the last of them"
        )
        fix = Cure("barrier_somewhere")
        return self.finding("lds-race", message, fix, place=place, byte=address)

    def _comes_before(self, one: Any, other: Any) -> bool:
        """In program order. Sites are numbered in the order of the code."""
        pairs = zip(self.site(one).loops, self.site(other).loops, strict=False)
        shared = sum(a is b for a, b in pairs)
        return (one.iterations[:shared], one.site) < (other.iterations[:shared], other.site)

    def _collision(self, kind: str, place: Place) -> Finding:
        lanes = f"lanes {self.event.here.lane} and {self.event.other.lane}"
        message = f"{lanes} store different values to {place.text} in one instruction"
        fix = Cure("own_elements", party="lane")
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
            fix = Cure("own_elements", party="block")
        else:
            parties = f"wave {mine.wave}", f"wave {theirs.wave}"
            fix = Cure("own_elements", party="wave")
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
        site = self.program.code.sites[barrier] if carried else self.site(here)
        fix = Cure("wait_for_direct_load", needed=needed, site=site, is_barrier=bool(carried))
        accesses = self.both("load")
        return self.finding(
            "missing-wait", message, fix, accesses, place, counter="vmcnt", needed=needed
        )

    def _wait_before_here(self, counter: str, needed: int) -> Cure:
        site, pending = self.site(self.event.here), self.site(self.event.other)
        return Cure("wait_before", counter=counter, needed=needed, site=site, pending=pending)

    def overtaken_access(self, needed: int, address: int) -> Finding:
        place, role = self.in_lds(address), ROLES[self.event.other.action]
        message = (
            f"a direct-to-LDS load fills {place.text} while the wave's own {role} of it is in "
            f"flight: lgkmcnt({needed}) was needed"
        )
        fix = self._wait_before_here("lgkmcnt", needed)
        return self.finding(
            "missing-wait", message, fix, self.both(), place, counter="lgkmcnt", needed=needed
        )

    def pending_register(self, needed: int, is_lgkm: int) -> Finding:
        counter = "lgkmcnt" if is_lgkm else "vmcnt"
        message = (
            f"a register is used while the load that fills it is in flight: {counter}({needed}) "
            "was needed"
        )
        fix = self._wait_before_here(counter, needed)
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
