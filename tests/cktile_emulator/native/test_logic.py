"""Logic means the same compiled and as Python, and its cache is neither stale nor jumpy."""

import ctypes
import os
import random
import subprocess
import sys
from enum import IntEnum

import numpy as np
import pytest

from cktile_emulator.native import call as native_call, i32, native, u8, u32, u64
from cktile_emulator.native.logic import (
    Logic,
    allocate,
    atomic_add,
    atomic_exchange,
    atomic_max,
    call,
    compare_exchange,
    count_bits,
    fill_bytes,
    highest_bit,
    items,
    load_shared,
    logic,
    lowest_bit,
    move_bytes,
    release,
    set_bits,
    store_shared,
)
from cktile_emulator.native.records import Area, Field, Nested, Record

ALL_ONES = 2**64 - 1


class Colour(IntEnum):
    RED = 3


class Point(Record):
    x = Field(i32)
    y = Field(u8)


class Shape(Record):
    total = Field()
    corner = Nested(Point)
    sizes = Field(u32[4])
    points = Area(u8, 2 * Point.SIZE)

    @property
    def last(self) -> Point:
        return Point.at(self.points, 1)

    def grow(self, by: int = 2, *, twice: bool = False) -> None:
        self.sizes[1] += by * (2 if twice else 1)


@pytest.fixture(params=["compiled", "interpreted"])
def run(request, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", str(int(request.param == "interpreted")))
    return lambda body, *arguments: Logic(body).callable()(*arguments)


def divide(number: int, by: int) -> tuple[int, int]:
    return number // by, number % by


def factorial(number: int) -> int:
    return number * factorial(number - 1) if number else 1


def edit_shape(shape: Shape, number: int) -> int:
    shape.corner.x, shape.corner.y = -number, 256 + Colour.RED
    shape.last.copy_from(shape.corner)
    shape.grow()
    shape.grow(10, twice=True)
    quotient, rest = divide(number, 4)
    items(u32, shape.address_of("sizes"))[3] = max(quotient, rest, shape.last.x)
    return factorial(shape.last.y) + Shape.SIZE


def test_records_methods_and_calls(run):
    shape = Shape.host()
    assert run(edit_shape, ctypes.addressof(shape), 23) == 6 + ctypes.sizeof(shape)
    last = Point.host.from_buffer(shape.points, Point.SIZE)
    assert (shape.corner.x, shape.corner.y, last.x, last.y) == (-23, 3, -23, 3)
    assert shape.sizes[:] == [0, 22, 0, 5]


def describe_bits(bits: int, out: int) -> bool:
    words = items(u64, out)
    words[0], words[1], words[2] = lowest_bit(bits), highest_bit(bits) + 1, count_bits(bits)
    words[3] = 0
    for position in set_bits(bits):
        words[3] += position * position
    return bits == ALL_ONES


def test_bits(run):
    out, chance = np.zeros(4, np.uint64), random.Random(0)
    for bits in (0, 1, 2**63, ALL_ONES, *(chance.getrandbits(64) for _ in range(5))):
        assert run(describe_bits, bits, out.ctypes.data) == (bits == ALL_ONES)
        ones = [at for at, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]
        expected = [min(ones, default=64), bits.bit_length(), len(ones), sum(at**2 for at in ones)]
        assert out.tolist() == expected


def use_memory(out: int) -> None:
    word, seen = allocate(16), items(u64, out)
    seen[0], seen[1] = atomic_add(word, 5), atomic_max(word, 3)
    seen[2], seen[3] = compare_exchange(word, 4, 9), compare_exchange(word, 5, 7)
    seen[4], seen[5] = atomic_exchange(word, 1), load_shared(word)
    store_shared(word, 0x0201)
    fill_bytes(word + 2, 3, 2)
    move_bytes(out + 6 * u64.size, word, 8)
    release(word)


def test_memory(run):
    out = np.zeros(7, np.uint64)
    run(use_memory, out.ctypes.data)
    assert out.tolist() == [0, 5, 5, 5, 7, 1, 0x03030201]


@native(u64, u64, u64)
def call_back(function, number):
    return native_call(function, u64, number + 1)


def there_and_back(function: int, address: int) -> int:
    return call_back(function, 3) + call(address, function, 2)


def test_logic_and_native_code_call_each_other(run):
    inner = logic(factorial)
    assert run(there_and_back, inner.address, call_back.address()) == 24 + 6


def halve(number: int) -> int:
    return int(number / 2)


def insist(number: int) -> None:
    raise ValueError


def misspell(point: Point) -> None:
    point.z = 1


@pytest.mark.parametrize("body, text", [(halve, "float"), (insist, "raises"), (misspell, "'z'")])
def test_what_cannot_work_is_refused(body, text):
    with pytest.raises(Exception, match=text):
        Logic(body).callable()


SCRIPT = """
import ctypes, sys
from cktile_common.base.cache import on_compile
from cktile_emulator.native.logic import logic
from cktile_emulator.native.records import Field, Record
FACTOR = 2
class Pair(Record):
    first = Field()
    second = Field()
    # More fields.
def scaled(number: int) -> int:
    return number * FACTOR
@logic
def entry(pair: Pair) -> int:
    return scaled(pair.second) + 1
words, compiled = (ctypes.c_uint64 * 3)(10, 20, 30), []
with on_compile(compiled.append):
    print(entry.callable()(ctypes.addressof(words)), *compiled, "numba" in sys.modules)
"""


def test_only_what_an_edit_reaches_is_compiled_again(tmp_path):
    def output(text):
        (tmp_path / "script.py").write_text(text)
        command = [sys.executable, tmp_path / "script.py"]
        environment = os.environ | {"CKTILE_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert output(SCRIPT) == "41 entry scaled True"
    assert output("\n\n" + SCRIPT.replace("# More fields.", "third = Field()")) == "41 False"
    assert output(SCRIPT.replace("FACTOR = 2", "FACTOR = 3")) == "61 scaled True"
    assert output(SCRIPT.replace("first = Field()", "")) == "21 entry True"
