"""Refuses a change that Python would show through another name, and a traced kernel would not.

Where lanes meet, a name that held different lists, dicts or dataclasses gets a new object of
run-time values. In Python it would be one of the old objects, and which one depends on the lane.
So neither may change while the other can still be read.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Hashable, Iterator, Sequence
from types import FrameType
from typing import Any

from cktile_common.base.errors import KernelError
from cktile_common.base.packages import is_library_object
from cktile_common.base.source import TRACE_ROOT, Location, current_call_chain, user_file
from cktile_common.lang.contents import changed_keys, contents, names_in, reachable


def _is_mutable(x: Any) -> bool:
    if dataclasses.is_dataclass(x):
        kind: Any = type(x)
        return not (is_library_object(x) or kind.__dataclass_params__.frozen)
    return isinstance(x, list | dict)


class _Watched:
    def __init__(self, x: Any) -> None:
        self.object, self.contents = x, contents(x)
        self.aliases: set[_Watched] = set()
        """The objects that Python might not tell from this one."""
        self.meeting: Hashable = None
        self.sources: Sequence[_Watched] = ()
        """For a merged object: where it was made, and what each path brought there."""

    def may_be(self, other: _Watched) -> bool:
        return other is self or other in self.aliases

    def count_references(self) -> int:
        return sys.getrefcount(self.object)


_ONLY_WATCHED = _Watched([]).count_references()


def _kernel_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != TRACE_ROOT:
        if user_file(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


class Aliases:
    """The merged objects of one trace, and those that they were made from."""

    def __init__(self) -> None:
        self._watched: dict[int, _Watched] = {}
        self._statement: tuple[Location, ...] = ()

    def _watch(self, x: Any) -> _Watched:
        if id(x) not in self._watched:
            self._watched[id(x)] = _Watched(x)
        return self._watched[id(x)]

    def merged(self, result: Any, sources: Sequence[Any], meeting: Hashable) -> None:
        """`result` stands for `sources`, one for each path to `meeting`."""
        if not _is_mutable(result):
            return
        self._statement = current_call_chain()
        new, old = self._watch(result), [self._watch(source) for source in sources]
        new.meeting, new.sources = meeting, old
        for other in {each for source in old for each in (source, *source.aliases)} - {new}:
            # Two names that only trade objects never hold the same one.
            paths = zip(old, other.sources, strict=False)
            is_shared = other not in old and any(a.may_be(b) for a, b in paths)
            if other.meeting is not meeting or is_shared:
                new.aliases.add(other)
        for other in new.aliases:
            other.aliases.add(new)

    def may_be_one(self, a: Any, b: Any) -> bool:
        one, other = self._watched.get(id(a)), self._watched.get(id(b))
        return bool(one and other and other in one.aliases)

    def check(self) -> None:
        """Comes between statements, and blames the one that has just run."""
        if not self._watched:
            return
        for key, each in list(self._watched.items()):
            if changed_keys(each.contents, now := contents(each.object)):
                self._refuse_if_visible(each)
                each.contents = now
            if each.count_references() <= _ONLY_WATCHED:
                for other in self._watched.pop(key).aliases:
                    other.aliases.discard(each)
        self._statement = current_call_chain()

    def return_to_caller(self) -> None:
        """A helper ends, and the statement that called it goes on."""
        if self._watched:
            self._statement = current_call_chain()[1:]

    def _refuse_if_visible(self, changed: _Watched) -> None:
        for frame in _kernel_frames():
            found = reachable(
                {n: x for n, x in names_in(frame).items() if not n.startswith("_ck_")}
            )
            paths = [found[id(x.object)].path for x in changed.aliases if id(x.object) in found]
            if paths:
                raise KernelError(
                    f"this changes a {type(changed.object).__name__} that is also `{min(paths)}` "
                    "in some lanes, by a run-time choice. Python would change both names, and "
                    "the kernel only one. Make a new object instead, or change a copy.copy of it",
                    self._statement,
                )
