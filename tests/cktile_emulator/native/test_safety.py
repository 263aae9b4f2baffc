"""Mistakes in a native body are refused at their Python line, and never compiled silently."""

import ctypes
import traceback

import pytest

from cktile_emulator.machine.events import report
from cktile_emulator.machine.faults import Fault
from cktile_emulator.native import (
    Local,
    ScopeError,
    f32,
    for_range,
    i32,
    if_,
    if_else,
    native,
    print_,
    stack,
    u8,
    u32,
    u64,
)
from cktile_emulator.native.records import Area, Field, Record


class Sample(Record):
    count = Field(u32)
    weight = Field(f32)
    after = Field(u32)
    bytes = Area(u8, 4)


def refusal(body, kind):
    """The message, and the line of `body` that the traceback names."""
    with pytest.raises(kind) as caught:
        native(i32, i32)(body).address()
    frames = [frame for frame in traceback.extract_tb(caught.tb) if frame.name == body.__name__]
    return str(caught.value), frames[-1].line


def test_a_misspelt_field_is_refused_in_native_code_and_on_the_host():
    def body(x):
        Sample(stack(Sample.SIZE)).cuont = 7

    message, line = refusal(body, AttributeError)
    assert "no field 'cuont'" in message and "count, weight" in message and "cuont" in line
    with pytest.raises(AttributeError):
        Sample.host().cuont = 7


def test_an_area_cannot_be_assigned():
    def body(x):
        Sample(stack(Sample.SIZE)).bytes = 7

    assert "Use store()" in refusal(body, AttributeError)[0]


def test_a_float_field_has_the_same_bytes_on_both_sides():
    def double(address):
        record = Sample(address)
        record.weight = record.weight * 2.0

    host = Sample.host(count=1, weight=1.25, after=2)
    native(None, u64)(double).callable()(ctypes.addressof(host))
    assert (host.count, host.weight, host.after, Sample.host.after.offset) == (1, 2.5, 2, 8)


def rebinds_to_a_constant(x):
    result = i32(0)
    with if_(x > 0):
        result = i32(1)
    return result


def rebinds_in_one_branch(x):
    result = x
    with if_else(x > 0) as (then, otherwise):
        with then:
            pass
        with otherwise:
            result = -x
    return result


def accumulates_in_python(x):
    result = 0
    with for_range(x):
        result += 1
    return result


@pytest.mark.parametrize(
    "body", [rebinds_to_a_constant, rebinds_in_one_branch, accumulates_in_python]
)
def test_a_name_cannot_be_rebound_at_run_time(body):
    message, line = refusal(body, ScopeError)
    assert "'result'" in message and "Local" in message and line.startswith("with ")


def test_a_value_cannot_outlive_its_block():
    def body(x):
        with if_(x > 0):
            doubled = x * 2
        return doubled + 1

    message, line = refusal(body, ScopeError)
    assert "has ended" in message and line == "return doubled + 1"


def test_blocks_may_reuse_each_others_temporaries():
    def body(x):
        result = Local(x)
        for bound in (0, 10):
            with if_(x > bound):
                step = x + bound
                result.set(result.get() + step)
        return result.get()

    assert [native(i32, i32)(body).callable()(x) for x in (-1, 5, 20)] == [-1, 10, 70]


def test_print_prints_at_run_time(capfd):
    def body(x):
        with if_(x < 0):
            print_("100%d of", x, x.to(f32) / 2.0, u8[3]([1, 2, 255]))

    function = native(None, i32)(body).callable()
    function(1), function(-3)
    assert capfd.readouterr().out == "100%d of -3 -1.5 [1 2 255]\n"


def test_a_symbol_names_its_function(tmp_path, monkeypatch):
    def plus_one(x):
        return x + 1

    monkeypatch.setenv("CKTILE_CACHE_DIR", str(tmp_path))
    native(i32, i32)(plus_one).address()
    assert all(b"test_safety_plus_one" in e.read_bytes() for e in (tmp_path / "native").iterdir())


def test_a_fault_takes_exactly_its_own_values():
    with pytest.raises(TypeError, match="STRADDLE takes the values"):
        report(None, Fault.STRADDLE, 0, offset=1, size=2)
