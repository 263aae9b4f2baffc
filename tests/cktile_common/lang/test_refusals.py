"""Mistakes are refused while tracing, with their cause, at the line marked `here`."""

import functools
import itertools
import math

import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.lang.running import refusal

CASES = []
calls = 0


def refused(*words):
    def register(function):
        CASES.append(pytest.param(function, words, id=function.__name__))

    return register


class Tally:
    def __init__(self):
        self.n = 0


@refused("`x`", "only some paths")
def one_branch(t):
    if t > 3:
        x = 1
    return x + 1  # here


@refused("`x`", "only some paths")
def set_only_in_a_loop(t):
    for i in range(t):
        x = i
    return t + x  # here


@refused("`x`", "int32", "fp32")
def type_differs_by_branch(t):
    if t > 3:
        x = t
    else:
        x = t * 0.5
    return ck.int32(x)  # here


@refused("`x`", "int32", "fp32", "across iterations")
def type_changes_in_a_loop(t):
    x = 0
    for _ in range(t):  # here
        x = x + 0.5
    return x


@refused("`xs`", "once")
def append_in_a_loop(t):
    xs = []
    for i in range(t):  # here
        xs.append(i)
    return 0


@refused("`state['tally'].n`")
def nested_attribute(t):
    state = {"tally": Tally()}
    if t > 1:  # here
        state["tally"].n += 1
    return 0


@refused("`host`")
def host_array(t):
    host = np.zeros(3)
    while t > 0:  # here
        host[1] += 1
        t -= 1
    return 0


@refused("`calls`")
def global_counter(t):
    global calls
    if t > 1:  # here
        calls += 1
    return 0


def make_counter():
    count = 0

    def bump():
        nonlocal count
        count += 1

    return bump


@refused("`count`")
def closure_of_a_plain_function(t):
    bump = make_counter()
    if t > 1:  # here
        bump()
    return 0


@refused("escaped")
def escaping_value(t):
    with ck.if_(t > 1):
        x = t * 3
    return x + 1  # here


def undecorated_branch(t):
    return 1 if t > 0 else 2  # here


def undecorated_loop(t):
    return sum(range(t))  # here


@refused("@ck.device", "ck.where")
def branch_in_a_plain_helper(t):
    return undecorated_branch(t)


@refused("comparison of tuples")
def tuples_compared(t):
    return (t, 1) == (t + 1, 1)  # here


@refused("sorted")
def values_sorted(t):
    return sorted([t, 5 - t])[0]  # here


@refused(":=", "assign first")
def assignment_in_a_short_circuit(t):
    return t > 3 and (u := t + 1) * u  # here


@refused("@ck.device")
def loop_in_a_plain_helper(t):
    return undecorated_loop(t)


@refused("compile-time")
def list_indexed_by_a_loop(t):
    for i in range(2):
        t += [1, 2][i]  # here
    return t


@refused("ck.sqrt")
def math_module(t):
    return math.sqrt(t)  # here


@refused("fp16", "fp32", "Cast")
def mixed_floats(t):
    return ck.fp16(t) + ck.fp32(t)  # here


@refused("does not fit in int32", "ck.int64")
def huge_literal(t):
    return t * 2**40  # here


@refused("needs integers")
def float_bits(t):
    return ck.fp32(t) & 1  # here


@refused("no arithmetic on fp8_fnuz")
def float8_arithmetic(t):
    return ck.fp8(t) * 2  # here


@refused("one condition per lane")
def vector_condition(t):
    if ck.concat(t, t) > 0:  # here
        return 1
    return 0


@refused("2 and 3 elements")
def vector_lengths(t):
    return ck.concat(t, t) + ck.concat(t, t, t)  # here


@refused("compile-time integer")
def run_time_lds_size(t):
    return ck.shared(ck.fp32, t)[0]  # here


@refused("65536", "gfx942")
def too_much_lds(t):
    return ck.shared(ck.fp32, 16385)[t]  # here


@refused("fp16x4", "fp32")
def mfma_operand(t):
    return ck.mfma("v_mfma_f32_32x32x8_f16", ck.fp32(t), 0, 0)[0]  # here


@refused("gfx942 has no transposing")
def op_of_another_target(t):
    return ck.shared(ck.fp16, 256).load_transpose(t * 4)[0]  # here


@refused("vmcnt is from 0 to 63")
def wait_count(t):
    ck.s_waitcnt(vmcnt=64)  # here


@refused("4096")
def huge_vector(t):
    return ck.ext_vector(ck.fp32, 10**9)  # here


@refused("unrolls at most")
def huge_unrolling(t):
    for _ in ck.static_range(10**12):  # here
        t += 1


@ck.device
def bottomless(t):
    if t > 0:  # here
        return bottomless(t - 1)
    return 0


@refused("recursive")
def run_time_recursion(t):
    return bottomless(t)


@refused("`xs`", "after a run-time `break`")
def append_after_a_break(t):
    xs = []
    for i in ck.static_range(4):  # here
        if t < i:
            break
        xs.append(i)
    return len(xs)


@refused("`tally.n`", "after a run-time `continue`")
def count_after_a_continue(t):
    tally = Tally()
    for i in (1, 2):  # here
        if t == i:
            continue
        tally.n += 1
    return tally.n


@refused("`tally.n`", "after a run-time `return`")
def count_after_a_return(t):
    def count(tally):
        if t < 3:
            return
        tally.n += 1  # here

    tally = Tally()
    count(tally)
    return tally.n


@refused("`n`", "after a run-time `return`")
def nonlocal_after_a_return(t):
    n = 0

    def count():
        nonlocal n
        if t < 3:
            return
        n += 1  # here

    count()
    return n


@refused("`xs", "is changed")
def pop_in_a_conditional_expression(t):
    xs = [1, 2]
    first = xs.pop() if t > 3 else 0  # here
    return first + len(xs)


@refused("`xs`", "is changed")
def append_after_and(t):
    xs = []
    t > 3 and xs.append(1)  # here
    return len(xs)


@refused("`Counted.made`")
def class_attribute(t):
    class Counted:
        made = 0

    for _ in range(t):  # here
        Counted.made += 1
    return Counted.made


@refused("`found`", "None")
def is_none_after_a_branch(t):
    found = None
    if t > 3:
        found = t
    return 0 if found is None else 1  # here


@refused("dict or a set")
def dict_lookup(t):
    return {1: 10, 2: 20}.get(t, 0)  # here


@refused("ck.rint")
def rounding(t):
    return round(t / 3)  # here


@refused("numpy", "ck.fp32(x)")
def numpy_function(t):
    return np.where(t > 3, 1, 0)  # here


@refused("`x`", "`with ck.if_`", "ck.var")
def assignment_in_an_explicit_branch(t):
    x = 0
    with ck.if_(t > 3):  # here
        x = 1
    return x


@refused("`n`", "`with ck.for_`", "ck.var")
def counter_in_an_explicit_loop(t):
    total, n = ck.var(0), 0
    with ck.for_(t):  # here
        n += 1
        total += n
    return total.get()


@refused("`xs`", "`with ck.while_`")
def append_in_an_explicit_loop(t):
    n, xs = ck.var(t), []
    with ck.while_(lambda: n > 0):  # here
        n -= 1
        xs.append(1)
    return len(xs)


@refused("is a copy", "if statement")
def change_to_a_chosen_copy(t):
    a, b = ck.var(0), ck.var(0)
    (a if t > 3 else b).set(1)  # here
    return a.get()


@refused("`numbers`", "is changed")
def iterator_in_a_loop(t):
    numbers, total = iter([1, 2, 3]), 0
    for _ in range(3):  # here
        total += next(numbers)
    return total


@refused("`numbers", "is changed")
def wrapped_counter_in_a_loop(t):
    numbers, total = map(abs, itertools.count()), 0
    for _ in range(3):  # here
        total += next(numbers)
    return total


@refused("`numbers`", "is changed")
def generator_in_a_branch(t):
    numbers = (n for n in (1, 2, 3))
    next(numbers)
    if t > 3:  # here
        next(numbers)
    return next(numbers)


@refused("`add.func.__self__`")
def list_behind_a_partial(t):
    add = functools.partial([].append, 1)
    for _ in range(t):  # here
        add()
    return t


@refused("`counts`")
def large_host_array(t):
    counts = np.zeros(100_000)
    for _ in range(t):  # here
        counts[5] += 1
    return t


@refused("`finally`")
def continue_past_finally(t):
    for i in range(3):
        try:  # here
            if t == i:
                continue
        finally:
            t += 1
    return t


@refused("always raise", "assert")
def raise_in_a_branch(t):
    if t > 1000:
        raise ValueError  # here
    return t


@refused("`window`", "only some paths")
def window_from_one_branch(t):
    if t > 3:
        window = ck.make_null_tile_window((4,))
    return ck.load_tile(window)  # here


@pytest.mark.parametrize(("function", "words"), CASES)
def test_names_the_cause_and_the_line(function, words):
    error = refusal(function)
    assert [word for word in words if word not in error.message] == [], error.message
    assert error.locations[0].file == __file__
    assert error.locations[0].text.endswith("# here")


def test_buffer_base_must_be_uniform():
    @ck.kernel(block_size=128)
    def read(x: ck.Tensor, *, row):
        x[0, 0] = ck.Buffer(x[row()].data, 4)[0]

    x = np.zeros((128, 4), np.float32)
    with pytest.raises(ck.KernelError, match="one base per wave"):
        read.bind(x, row=ck.get_thread_id).ir()
    for row in (ck.get_warp_id, lambda: ck.readfirstlane(ck.get_thread_id())):
        assert "buffer_load" in read.bind(x, row=row).ir()


def test_the_language_needs_a_kernel():
    with pytest.raises(ck.KernelError, match="only inside a kernel"):
        ck.get_thread_id()
