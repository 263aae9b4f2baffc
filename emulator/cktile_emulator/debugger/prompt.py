"""pdb over a held block. Its frames are stand-ins, with the kernel's lines and snapshots."""

from __future__ import annotations

import ast
import bdb
import pdb
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from cktile_common.lang.breakpoints import Frame, Scope, are_enabled
from cktile_emulator.debugger import console
from cktile_emulator.debugger.snapshots import snapshot
from cktile_emulator.debugger.stop import Stop, current_stop


def _stand_in(frame: Frame, stop: Stop) -> FrameType:
    at = frame.location
    module: Any = ast.parse("def stand_in(): return __import__('sys')._getframe()")
    ast.increment_lineno(module, at.line - 1)
    module.body[0].lineno = frame.first_line
    code = next(c for c in compile(module, at.file, "exec").co_consts if isinstance(c, CodeType))
    made: FrameType = FunctionType(code.replace(co_name=at.function), frame.globals)()
    made.f_locals.update({name: snapshot(tree, stop) for name, tree in frame.locals.items()})
    return made


class Debugger(pdb.Pdb):
    """One per launch. It never traces Python: the emulator asks `wants`, then calls `hold`."""

    displaying: dict[FrameType, Any]

    def __init__(self) -> None:
        super().__init__(nosigint=True)
        self._is_attached = are_enabled()
        self._has_quit = False
        self._block = -1
        self._goal: Callable[[Scope], bool] | None = None
        """Which dormant stops of `_block` the last command is waiting for."""
        self._frames: list[tuple[FrameType, int]] = []

    def _is_awaited(self, scope: Scope, block: int) -> bool:
        return not scope.is_dormant or bool(
            block == self._block and self._goal and self._goal(scope)
        )

    def wants(self, scope: Scope, block: int) -> bool:
        at = scope.frames[0].location
        has_break = bool(self.breaks) and self.get_break(at.file, at.line)
        return self._is_attached and (has_break or self._is_awaited(scope, block))

    def hold(self, stop: Stop) -> None:
        """Take commands until one lets the block go on."""
        shown = self.displaying.pop(self._frames[-1][0], {}) if self._frames else {}
        self._frames = [(_stand_in(f, stop), f.location.line) for f in reversed(stop.scope.frames)]
        innermost = self._frames[-1][0]
        self.displaying[innermost] = shown
        token = current_stop.set(stop)
        try:
            if self._is_awaited(stop.scope, stop.block) or self.break_here(innermost):
                self._block, self._goal = stop.block, None
                with console.outside_pytest_capture():
                    self._converse(stop, innermost)
        finally:
            current_stop.reset(token)
        if self._has_quit:
            raise bdb.BdbQuit

    def _converse(self, stop: Stop, frame: FrameType) -> None:
        self.use_rawinput = console.is_interactive()
        self.stdin, self.stdout = console.PipedCommands(), sys.stdout  # type: ignore[assignment]
        self.message(str(stop))
        self.reset()
        try:
            self.interaction(frame, None)
        # A notebook that runs unattended refuses `input` with a NotImplementedError.
        except (console.NoInput, NotImplementedError):
            self._is_attached = False
            self.message("\ncktile: there is no input, so the launch goes on without stopping")

    def get_stack(self, f: Any, t: Any) -> tuple[list[tuple[FrameType, int]], int]:
        return list(self._frames), len(self._frames) - 1

    def _resume(self, goal: Callable[[Scope], bool] | None) -> bool:
        self._goal = goal
        return True

    def do_step(self, arg: str) -> bool:
        """s(tep): run the block to its next line, entering @ck.device functions."""
        return self._resume(lambda scope: True)

    def do_next(self, arg: str) -> bool:
        """n(ext): run the block to the next line of this function."""
        depth = self.curindex + 1
        return self._resume(lambda scope: len(scope.frames) <= depth)

    def do_return(self, arg: str) -> bool:
        """r(eturn): run the block until this function has returned."""
        depth = self.curindex + 1
        return self._resume(lambda scope: len(scope.frames) < depth)

    def do_until(self, arg: str) -> bool:
        """unt(il) [line]: run the block to a later line of this function, such as past a loop."""
        if arg and not arg.isdecimal():
            self.error(f"until takes a line number, not {arg!r}")
            return False
        depth, line = self.curindex + 1, int(arg or self.stack[self.curindex][1] + 1)
        return self._resume(
            lambda scope: (-len(scope.frames), scope.frames[0].location.line) >= (-depth, line)
        )

    def do_continue(self, arg: str) -> bool:
        """c(ont(inue)): run to the next breakpoint, in this block or a later one."""
        return self._resume(None)

    def do_detach(self, arg: str) -> bool:
        """detach: finish the launch without stopping again."""
        self._is_attached = False
        return True

    def do_quit(self, arg: str) -> bool:
        """q(uit): abandon the launch, by raising bdb.BdbQuit from it."""
        self._has_quit = True
        return True

    def do_jump(self, arg: str) -> bool:
        """Not available in a kernel."""
        self.error("a kernel cannot jump or restart")
        return False

    do_s, do_n, do_r, do_unt = do_step, do_next, do_return, do_until
    do_c = do_cont = do_continue
    do_q = do_exit = do_EOF = do_quit
    do_j = do_run = do_restart = do_jump
