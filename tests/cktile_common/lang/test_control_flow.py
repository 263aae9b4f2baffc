"""Each function gives the same as a kernel and as plain Python, thread by thread."""

import dataclasses
import functools
from collections import namedtuple

import numpy as np
import pytest

import cktile as ck
from tests.cktile_common.lang.running import THREADS, assert_as_in_python, per_thread

# These kernels write only part of their outputs.
pytestmark = pytest.mark.filterwarnings("ignore:.*unwritten-output:cktile.CheckWarning")

Pair = namedtuple("Pair", "low high")
CASES = []


def case(function):
    CASES.append(function)
    return function


@dataclasses.dataclass(frozen=True)
class State:
    count: int
    last: tuple
    label: str = "state"


@case
def and_or_give_an_operand(t):
    return ((t > 3 and t * 2) or 7) + 1000 * (t % 2 == 0 or t) + (t % 3 and t > 50)


@case
def identity_of_bools(t):
    found = False
    if t % 3 == 1:
        found = True
    return (found is True) + 2 * (found is not False) + 4 * (found is None)


@case
def membership(t):
    tests = (
        t in {3: 0, 70: 0},
        t not in ck.static_range(4),
        t in range(5, 10**9, 7),
        t in range(80, 10, -3),
        12 in range(t),
        9 in (t, t + 1),
    )
    return sum(test << bit for bit, test in enumerate(tests))


@case
def reducing_built_ins(t):
    values = [t % 7, t % 5, 3]
    flags = any(v == 0 for v in values) + 2 * all(v > 1 for v in values) + 4 * any([]) + all([])
    return flags + 10 * max(values) + 100 * min(v + 1 for v in values) + t ** np.int64(2)


@case
def own_lists_change_after_a_return(t):
    if t < 3:
        return 0
    parts = []
    for i in ck.static_range(3):
        if t == 10 + i:
            continue
        row = [i]
        row.append(t)
    parts.append(t)
    return sum(parts)


@case
def try_statements(t):
    for i in (0, 1):
        try:
            if i == 1:
                continue
        except KeyError:
            pass
        else:
            t += 1
    try:
        for i in range(9):
            if i == t:
                break
    finally:
        t += i
    return t


@case
def generator_with_a_break(t):
    squares, total = (n * n for n in (1, 2, 3, 4)), 0
    for at, square in enumerate(squares):
        if square > t:
            break
        total += at
    return total


@case
def numpy_types_convert(t):
    narrow = np.float16
    return np.int32(narrow(t * 100 + 1)) + functools.reduce(max, (t % 7, t % 5, 2))


@case
def collatz(t):
    n, steps = t + 1, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@case
def elif_chain(t):
    if t < 3:
        x = 1
    elif t < 9 or t == 70:
        x = t
    elif not t % 5:
        return -t
    else:
        x = 7
    return x


@case
def nested_jumps(t):
    total = 0
    for i in range(t % 7):
        for j in range(i, t % 11):
            if (i + j) % 3 == 0:
                continue
            if j > 7:
                break
            if total > 40:
                return -total
            total += j
        total += 1
    return total


@case
def jumps_in_an_unrolled_loop(t):
    total = 0
    for i in ck.static_range(6):
        if i == 1:
            continue
        if t % 6 == i:
            break
        if (t + i) % 4 == 0:
            continue
        total += 1 << i
        if i == 4:
            return total + 100
    return total


@case
def static_break_after_a_run_time_continue(t):
    total = 0
    for weight in (3, 5, 7):
        if t % weight == 0:
            continue
        total = weight
        break
    return total


@case
def loop_else(t):
    for divisor in range(2, t):
        if t % divisor == 0:
            found = divisor
            return found
    else:
        return -1


@case
def while_else_with_break(t):
    n, result = t, 0
    while n > 0:
        n -= 7
        if n % 5 == 0:
            break
    else:
        result = 1000
    return result + n


@case
def name_set_only_before_break(t):
    n = t
    while True:
        square = n * n
        if square % 7 == 1:
            break
        n += 1
    return square


@case
def swap_is_simultaneous(t):
    a, b = 0, 1
    for _ in range(t % 20):
        a, b = b, a + b
    return a


@case
def reading_gives_a_snapshot(t):
    x, total = t, 0
    for _ in range(3):
        old = x
        x = x + 1
        total += old * x
    return total


@case
def structures_are_carried(t):
    state, pair, table = State(0, (1, t)), Pair(0, 1), {"a": 1, "b": [2, t]}
    for i in range(t % 5):
        state = dataclasses.replace(state, count=state.count + i, last=state.last[::-1])
        if i % 2:
            pair = Pair(pair.high, pair.low + i)
            table = {"a": table["b"][1], "b": [table["a"], i]}
    return state.count + 3 * state.last[0] + 5 * pair.high + 7 * table["a"] + len(state.label)


@case
def closures_see_the_current_value(t):
    x = 1
    doubled = lambda: 2 * x
    for _ in range(t % 4):
        x = doubled() + 1
    return doubled()


@case
def nonlocal_in_a_callback(t):
    total = 0

    def accumulate(x):
        nonlocal total
        if x % 2:
            total += x

    for i in range(t % 9):
        accumulate(i)
    return total


@case
def ranges_of_every_direction(t):
    total = 0
    for i in range(t, -3, -4):
        total += i
    for i in range(10, t, (t % 3 + 1) * (1 if t > 10 else -1)):
        total ^= i
    for i in reversed(range(2, t % 13, 3)):
        total = total * 2 + i
    return total


@case
def range_that_ends_near_the_largest_int(t):
    count = 0
    for _ in range(2**31 - 1 - t * 100, 2**31 - 1, 1000):
        count += 1
    return count


@case
def loop_index_outlives_the_loop(t):
    i = -1
    for i in range(t % 4):  # noqa: B007
        pass
    return i


@case
def boolean_operators_give_operands(t):
    return (t % 3 or 50) + (t % 2 and t) + (5 < t <= 20 != t) + (t in (1, 8)) + (t not in [2, 3])


@case
def builtins_take_run_time_values(t):
    return min(t, 20, 90 - t) + max(t, 5) + abs(t - 50) + sum(divmod(t - 40, 7)) + t**2


@case
def a_temporary_may_change_type(t):
    scratch = 0.5
    total = 0
    for i in range(t % 3):
        scratch = i + 1
        total += scratch
    return total


@case
def compile_time_branches_take_one_side(t):
    mode = "double"
    if mode == "double":
        shape = (2,)
    else:
        shape = missing_name  # noqa: F821
    return t * shape[0]


@case
def jump_through_finally(t):
    total = 0
    for i in ck.static_range(3):
        try:
            if i == 1:
                continue
            total += t
        finally:
            total += 1
    return total


@pytest.mark.parametrize("function", CASES)
def test_equals_plain_python(function):
    assert_as_in_python(function)


def test_methods_keep_private_names_and_super():
    class Base:
        def step(self, t):
            return t + 1

    class Derived(Base):
        __offset = 5

        @ck.device
        def step(self, t):
            if t % 2:
                return super().step(t) + self.__offset
            return 0

    assert_as_in_python(lambda t: Derived().step(t))


def test_recursion_on_compile_time_values():
    @ck.device
    def power(x, n):
        if n == 0:
            return 1
        return x * power(x, n - 1) if x % 2 else 0

    assert_as_in_python(lambda t: power(t, 3))


def test_short_circuit_guards_a_load():
    @ck.kernel(block_size=64)
    def count(x: ck.Tensor, out: ck.Tensor):
        t = ck.get_thread_id()
        if t >= 60:
            return
        out[t] = 1 if t < x.lengths[0] and x[t] > 0 else 2

    out = np.zeros(64, np.int32)
    count.launch(np.array([1, -1, 1], np.int32), out)
    assert out.tolist() == [1, 2, 1] + [2] * 57 + [0] * 4


def test_explicit_forms():
    def explicit(t):
        total, n = ck.var(0), ck.var(t)
        with ck.for_(1, t, 2) as i:
            with ck.if_(i % 3 == 0):
                ck.continue_()
            with ck.if_(i > 40):
                ck.break_()
            with ck.else_():
                total += i
        with ck.while_(lambda: n > 9):
            n.set(n // 3)
        return total + n

    def plain(t):
        n = t
        while n > 9:
            n //= 3
        return sum(i for i in range(1, min(t, 41), 2) if i % 3) + n

    assert per_thread(explicit).tolist() == [plain(t) for t in range(THREADS)]


def test_explicit_blocks_may_reuse_a_temporary():
    def explicit(t):
        total = ck.var(0)
        with ck.for_(t) as i:
            step = i * 2
            total += step
        with ck.for_(3) as i:
            step = 5
            total += step
        return total.get()

    assert per_thread(explicit).tolist() == [t * (t - 1) + 15 for t in range(THREADS)]


def test_assert_false_fails_only_where_it_is_reached():
    def checked(x):
        if x > 5:
            assert False, "too large"  # noqa: B011
        return x

    assert per_thread(checked, np.arange(6, dtype=np.int32)).tolist() == list(range(6))
    with pytest.raises(ck.CheckError, match="too large"):
        per_thread(checked, np.arange(7, dtype=np.int32))


def test_any_stops_at_the_deciding_item():
    @ck.kernel(block_size=1)
    def search(x: ck.Tensor, out: ck.Tensor):
        out[0] = any(x[i] == 7 for i in range(4))

    out = np.zeros(1, np.int32)
    search.launch(np.array([1, 7], np.int32), out)
    assert out[0] == 1


def test_variables_index_at_run_time():
    def histogram(t):
        counts = ck.var(ck.ext_vector(ck.int32, 4)())
        for i in range(t % 10):
            counts[i * i % 4] += 1
        return counts[t % 2]

    expected = [sum(i * i % 4 == t % 2 for i in range(t % 10)) for t in range(THREADS)]
    assert per_thread(histogram).tolist() == expected


def test_pointers_are_carried():
    @ck.kernel(block_size=4)
    def ping_pong(out: ck.Tensor, n: ck.int32):
        t = ck.get_thread_id()
        front, back = ck.shared(ck.int32, 4), ck.shared(ck.int32, 4)
        front[t] = t
        cursor = out.data + t
        for _ in range(n):
            back[t] = front[(t + 1) % 4] + 10
            front, back = back, front
            cursor[0] = front[t]
            cursor += 4

    out = np.zeros((3, 4), np.int32)
    ping_pong.launch(out, 3)
    assert out.tolist() == [[11, 12, 13, 10], [22, 23, 20, 21], [33, 30, 31, 32]]
