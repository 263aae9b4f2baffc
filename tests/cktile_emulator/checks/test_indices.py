"""The warnings about index arithmetic: `index`, and the `overflow` that is no int32 address."""

import numpy as np
import pytest

import cktile as ck
from tests.support.findings import clean, findings, ints, marks, only

MATRIX = np.arange(400, dtype=np.int32).reshape(4, 100)


@ck.kernel(block_size=128)
def read(x: ck.Tensor, out: ck.Tensor, n: ck.int32, *, at):
    t = ck.get_thread_id()
    out[t] = at(x, t, n)  # use


@pytest.mark.parametrize(
    ("at", "index", "length", "axis"),
    [
        (lambda x, t, n: x[0, t], 100, 100, 1),
        (lambda x, t, n: x[1, -1], -1, 100, 1),
        (lambda x, t, n: x[0, 0:8][t], 8, 8, 0),
        (lambda x, t, n: x.T[ck.int64(t)][0], 100, 100, 0),
        (lambda x, t, n: x[:2][2].data[t], 2, 2, 0),
    ],
)
def test_an_index_past_its_dimension(at, index, length, axis):
    finding = only("index", read, MATRIX, ints(128), 0, at=at)
    assert finding.severity == "warning"
    assert finding.details == {"index": index, "length": length, "axis": axis}


@ck.device
def row_before_its_guard(x, t, n):
    row, value = x[t], 0
    if t < x.lengths[0]:
        value = row[99]
    return value


@pytest.mark.parametrize(
    "at",
    [
        lambda x, t, n: x[3, t % 100],
        lambda x, t, n: x.data[t],
        lambda x, t, n: x[0].data[t],
        lambda x, t, n: ck.Buffer(x[0, 100:].data, 128)[t],
        row_before_its_guard,
    ],
)
def test_what_is_no_such_index(at):
    clean(read, MATRIX, ints(128), 0, at=at)


def test_an_index_that_leaves_the_array_is_only_out_of_bounds():
    only("out-of-bounds", read, MATRIX, ints(128), 0, at=lambda x, t, n: x[3, t])


@ck.device
def guarded(x, t, n):
    value = 0
    if t >= 0 and t < n * n:  # guard
        value = x[t]
    return value


@ck.device
def looping(x, t, n):
    value = 0
    for _ in range(n * n):
        value += 1
    return value


U = ck.uint32
WRONG = {
    "65536 * 65536 is 4,294,967,296, which wraps to 0 in int32 and reaches a guard": [
        guarded,
        looping,
        lambda x, t, n: ck.Buffer(x.data, 400).load(t, valid=t < n * n),
    ],
    "wraps to 0 in uint32 and reaches an address": [
        lambda x, t, n: x[U(n) * U(n) + U(t)],
        lambda x, t, n: x[(U(n) << 16) + U(t)],
        lambda x, t, n: x[U(n) * 32768 + U(n) * 32768],
        lambda x, t, n: x[U(ck.int64(n) * n)],
    ],
    "int16(65536) is 65,536, which wraps to 0": [
        lambda x, t, n: x[ck.int16(t + n)],
        lambda x, t, n: x[ck.uint16(t + n)],
    ],
    "is divided by zero, and the result reaches an address": [
        lambda x, t, n: x[t // (n - 65536)],
        lambda x, t, n: x[t % (n - 65536)],
        lambda x, t, n: x[ck.int64(t) // (n - 65536)],
    ],
}


@pytest.mark.parametrize(("text", "at"), [(text, at) for text in WRONG for at in WRONG[text]])
def test_arithmetic_that_goes_wrong_is_a_warning(text, at):
    finding = only("overflow", read, MATRIX.ravel(), ints(128), 65536, at=at)
    assert finding.severity == "warning" and text in finding.message


def test_a_guard_is_named_and_is_clean_while_it_fits():
    assert "guard" in marks(findings(read, ints(128), ints(128), 65536, at=guarded)[0])
    clean(read, ints(128), ints(128), 46340, at=guarded)


@ck.device
def dropout(x, t, n):
    state, value = (t + n) * 1_103_515_245 + 2_000_000_000, 0
    if state < 0:
        value = x[t]
    return value


@ck.device
def unsigned_range_check(x, t, n):
    value = 0
    if U(t - 1) < 100:
        value = x[t]
    return value


@pytest.mark.parametrize(
    "at",
    [
        dropout,
        unsigned_range_check,
        lambda x, t, n: x[U(t + 1) + U(n - 65537)],
        lambda x, t, n: x[(U(t) - 1) + 1],
        lambda x, t, n: x[(U(t) * U(n) * U(n)) % 7],
        lambda x, t, n: x[ck.uint16(x[t] + 0)],
        lambda x, t, n: x[ck.where(n == 65536, 0, t // (n - 65536))],
        lambda x, t, n: t // (n - 65536),
    ],
)
def test_wrap_that_is_meant_or_harmless(at):
    table = np.full(400, 0x10001, np.int32)
    clean(read, table, ints(128), 65536, at=at)
