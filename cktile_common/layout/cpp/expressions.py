"""Folds C++ constant expressions: integers, and sequences and tuples of them."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cktile_common.base.errors import InputError
from cktile_common.hardware.targets import WAVE_SIZE
from cktile_common.layout.cpp.tokens import MAX_DEPTH, Definition, Source

Folded = int | tuple[Any, ...] | None
"""None stands for a value that depends on an unknown name."""

MAX_STEPS = 100_000
TYPE_SIZES = {
    name: size
    for size, names in {
        1: "bool char int8_t uint8_t fp8_t bf8_t",
        2: "short int16_t uint16_t half_t fp16_t bf16_t bfloat16_t _Float16 __half",
        4: "int unsigned index_t int32_t uint32_t float fp32_t",
        8: "long long_index_t size_t int64_t uint64_t double fp64_t",
    }.items()
    for name in names.split()
}
KNOWN_NAMES = {
    "true": 1,
    "false": 0,
    **dict.fromkeys(("get_warp_size()", "warpSize", "__AMDGCN_WAVEFRONT_SIZE"), WAVE_SIZE),
    **{f"sizeof({name})": size for name, size in TYPE_SIZES.items()},
}
LISTS = ("sequence", "Sequence", "seq", "S", "tuple", "Tuple")
WRAPPERS = ("number", "Number", "constant", "integral_constant", "bool_constant")
INTEGER = re.compile(r"(0x[0-9a-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})[ulz]{0,3}")


def _least(*values: int) -> int:
    return min(values)


def _greatest(*values: int) -> int:
    return max(values)


def _divide(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _shift_count(count: int) -> int:
    if not 0 <= count < 64:
        raise OverflowError
    return count


_LEVELS: tuple[dict[str, Callable[[int, int], Any]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << _shift_count(b), ">>": lambda a, b: a >> _shift_count(b)},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda a, b: a - _divide(a, b) * b},
)
_BINARY = {word: (level, f) for level, row in enumerate(_LEVELS) for word, f in row.items()}
_UNARY: dict[str, Callable[..., int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "min": _least,
    "max": _greatest,
    "gcd": math.gcd,
    "lcm": math.lcm,
    "integer_divide_floor": _divide,
    "integer_divide_ceil": lambda a, b: _divide(a + b - 1, b),
    "integer_least_multiple": lambda a, b: _divide(a + b - 1, b) * b,
}


class Folder:
    """A recursive-descent parser. A definition is read only when its name is needed."""

    def __init__(self, source: Source, constants: Mapping[str, Folded]) -> None:
        self.source = source
        self.constants = constants
        self.unknown: dict[str, str] = {}
        """Each name without a value, and the defined name that needs it, if any."""
        self._at = 0
        self._depth = 0
        self._steps = 0
        self._is_live = True
        self._reading: list[tuple[str, Definition]] = []
        self._values: dict[Definition, Folded] = {}

    def arguments_at(self, index: int) -> tuple[Folded, ...]:
        """The template arguments whose `<` is token `index`."""
        self._at, self._is_live = index, True
        self.unknown, self._reading, self._values = {}, [], {}
        return self._list("<", ">")

    def _peek(self, ahead: int = 0) -> str:
        return self.source.text(self._at + ahead)

    def _take(self, word: str) -> bool:
        found = self._peek() == word
        self._at += found
        return found

    def _error(self, problem: str) -> InputError:
        message = f"line {self.source.line(self._at)}: {problem}"
        if self._reading:
            name = self._reading[-1][0]
            message += f", in the definition of {name}; give the value of {name} instead"
        return InputError(message)

    def _unexpected(self, wanted: str) -> InputError:
        if "..." in (self._peek(), self._peek(1), self._peek(3)):
            return self._error("'...' hides part of the type; compile with -fno-elide-type")
        found = f"'{self._peek()[:40]}'" if self._peek() else "the end of the text"
        return self._error(f"expected {wanted} but found {found}")

    def _expect(self, word: str) -> None:
        if not self._take(word):
            raise self._unexpected(f"'{word}'")

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise InputError("the text is too long to fold; paste only the encoding")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._spend(1)
        if self._depth >= MAX_DEPTH:
            raise self._error(f"brackets and definitions nest more than {MAX_DEPTH} deep")
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def _list(self, opener: str, closer: str) -> tuple[Folded, ...]:
        self._expect(opener)
        items: list[Folded] = []
        while not self._take(closer):
            if items and not self._take(","):
                raise self._unexpected(f"',' or '{closer}'")
            items.append(self._expression(in_template=closer == ">"))
        return tuple(items)

    def _apply(self, word: str, function: Callable[..., Any], *operands: Folded) -> Folded:
        if None in operands or not self._is_live:
            return None
        if any(isinstance(operand, tuple) for operand in operands):
            raise self._error(f"'{word}' needs numbers, not a sequence; is a comma missing?")
        try:
            result = int(function(*operands))
            if abs(result) >= (1 << 53):
                raise OverflowError
        except ZeroDivisionError:
            raise self._error("division by zero") from None
        except OverflowError:
            raise self._error(f"'{word}' overflows") from None
        except (TypeError, ValueError):
            raise self._error(f"'{word}' cannot take {len(operands)} arguments") from None
        return result

    def _expression(self, in_template: bool) -> Folded:
        condition = self._binary(0, in_template)
        if not self._take("?"):
            return condition
        # The branch not taken may divide by zero or use unknown names.
        was_live = self._is_live
        with self._nested():
            self._is_live = was_live and condition != 0
            if_true = self._expression(in_template=False)
            self._expect(":")
            self._is_live = was_live and not condition
            if_false = self._expression(in_template)
        self._is_live = was_live
        return None if condition is None else if_true if condition else if_false

    def _binary(self, lowest: int, in_template: bool) -> Folded:
        left = self._unary()
        while True:
            word, width = self._peek(), 1
            if word == ">" and self._peek(1) in (">", "="):
                word, width = word + self._peek(1), 2
            if word not in _BINARY or _BINARY[word][0] < lowest or (in_template and ">" in word):
                return left
            level, function = _BINARY[word]
            self._at += width
            with self._nested():
                right = self._binary(level + 1, in_template)
            left = self._apply(word, function, left, right)

    def _unary(self) -> Folded:
        with self._nested():
            word = self._peek()
            if word in _UNARY:
                self._at += 1
                return self._apply(word, _UNARY[word], self._unary())
            if word in ("(", "{"):
                end = self.source.partner(self._at)
                if word == "(" and end and self.source.spell(self._at + 1, end) in TYPE_SIZES:
                    self._at = end + 1  # A cast, as compilers print it: (int)4.
                    return self._unary()
                return self._single(word)
            if word[:1].isdigit():
                return self._integer()
            if word == "::" or word.isidentifier():
                return self._named()
            raise self._unexpected("a number, a name or a sequence")

    def _single(self, opener: str) -> Folded:
        self._expect(opener)
        value = self._expression(in_template=False)
        self._expect(")" if opener == "(" else "}")
        return value

    def _integer(self) -> Folded:
        match = INTEGER.fullmatch(self._peek().lower().replace("'", ""))
        if not match:
            raise self._unexpected("an integer")
        self._at += 1
        digits = match[1]
        is_octal = digits[0] == "0" and digits.isdigit()
        return self._apply(digits, int, int(digits, 8 if is_octal else 0))

    def _named(self) -> Folded:
        start = self._at
        while self._peek() in ("typename", "const", "struct", "::"):
            self._at += 1
            start = self._at
        while self._peek(1) == "::" and self._peek() in ("ck_tile", "ck", "std", "math"):
            self._at += 2
        word, following = self._peek(), self._peek(1)
        if following == "<" and (word in LISTS or word in WRAPPERS):
            self._at += 1
            if word == "integral_constant":
                while self._peek() not in (",", ""):
                    self._at += 1
            items = self._list(self._peek(), ">")
            if self._peek() + self._peek(1) in ("{}", "()", "::value"):
                self._at += 2
            if word in LISTS:
                return items
            if len(items) != 1:
                raise self._error(f"{word} takes one value")
            return items[0]
        if word == "static_cast" or (word in _FUNCTIONS and following in ("(", "<")):
            self._at += 1
            self._skip_brackets("<")
            if word == "static_cast":
                return self._single("(")
            return self._apply(word, _FUNCTIONS[word], *self._list("(", ")"))
        if (word in TYPE_SIZES or word == "decltype") and following in ("(", "{"):
            self._at += 1
            return self._single(following)
        self._skip_name()
        name = self.source.spell(start, self._at)
        if self._peek() + self._peek(1) == "{}":
            self._at += 2
        return self._look_up(name) if self._is_live else None

    def _skip_brackets(self, openers: str) -> bool:
        end = self.source.partner(self._at) if self._peek() in tuple(openers) else None
        if end is not None:
            self._spend(end - self._at)
            self._at = end + 1
        return end is not None

    def _skip_name(self) -> None:
        """Passes what only a compiler could resolve, such as `Policy::GetSize<Problem>()`."""
        while True:
            self._take("template")
            self._at += 1
            if self._peek() == "<" and (end := self.source.partner(self._at)):
                if self.source.text(end + 1) in ("(", "{", "::") or self._peek(-1).endswith("_v"):
                    self._skip_brackets("<")
            if self._peek() + self._peek(1) + self._peek(2) == "{}.":
                self._at += 2
            while self._skip_brackets("(["):
                pass
            if not (self._take("::") or self._take(".")):
                return

    def _look_up(self, name: str) -> Folded:
        if name in self.constants:
            return self.constants[name]
        self._spend(len(self.source.definitions.get(name, ())))
        found = self.source.visible(name, self._at)
        if found and not any(self.source.text(d.start) == "[" for d in found):  # Not a lambda.
            values = [self._define(name, definition) for definition in found]
            if None in values:
                return None
            if any(value != values[0] for value in values):
                lines = " and ".join(str(self.source.line(d.start)) for d in found[:4])
                raise InputError(f"{name} has different values on lines {lines}; keep one")
            return values[0]
        if name in KNOWN_NAMES:
            return KNOWN_NAMES[name]
        if name.startswith("sizeof(") and (size := self._size_of_alias(name[7:-1])):
            return size
        self.unknown.setdefault(name, self._reading[-1][0] if self._reading else "")
        return None

    def _size_of_alias(self, name: str) -> int | None:
        for _ in range(MAX_DEPTH):
            found = self.source.visible(name, self._at)
            if len(found) != 1:
                break
            start = end = found[0].start
            while self.source.text(end) not in (";", "") and end - start < MAX_DEPTH:
                end += 1
            name = self.source.spell(start, end)
        return TYPE_SIZES.get(name)

    def _define(self, name: str, definition: Definition) -> Folded:
        if definition not in self._values:
            if any(definition == other for _, other in self._reading):
                raise self._error(f"{name} depends on itself")
            resume, self._at = self._at, definition.start
            self._reading.append((name, definition))
            value = self._expression(definition.in_template)
            on_new_line = self.source.line(self._at) > self.source.line(self._at - 1)
            is_next_value = self._peek(1) == "="
            if self._peek() not in ("", *";,)]}>") and not on_new_line and not is_next_value:
                raise self._unexpected("';'")
            self._reading.pop()
            self._at = resume
            if _count(value) > MAX_DEPTH**2:
                raise self._error(f"{name} is too long to be part of an encoding")
            self._values[definition] = value
        self._spend(_count(self._values[definition]))
        return self._values[definition]


def _count(value: Folded) -> int:
    return 1 + sum(map(_count, value)) if isinstance(value, tuple) else 1
