"""Finds the instructions that follow another too closely, where software must pad with `s_nop`.

The rules are those of LLVM 22's hazard pass, to which the tests hold them.
"""

from cktile_emulator.isa.hazards.search import Hazard, find_hazards, wait_states_of

__all__ = ["Hazard", "find_hazards", "wait_states_of"]
