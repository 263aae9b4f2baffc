import operator

import numpy as np
import pytest

from cktile_emulator import native as nv
from cktile_emulator.native import f32, i32, load, native, store, u16, u32, u64

RNG = np.random.default_rng(0)


def run(function, *arrays, **static):
    return function.callable(**static)(*(array.ctypes.data for array in arrays))


@native(None, u64, u64, u64)
def binary(d, a, b, *, element, apply):
    store(d, apply(load(element[64], a), load(element[64], b)).to(element))


@pytest.mark.parametrize(("element", "dtype"), [(i32, "i4"), (u16, "u2"), (f32, "f4")])
@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (operator.sub, np.subtract),
        (operator.lt, np.less),
        (nv.maximum, np.maximum),
        (lambda a, b: 3 - abs(a) * b[5], lambda a, b: 3 - abs(a) * b[5]),
        (
            lambda a, b: nv.concat(a[7], b[1:40], a[::-1][:24]),
            lambda a, b: np.r_[a[7], b[1:40], a[:39:-1]],
        ),
        (lambda a, b: nv.interleave(a[:32], b[:32]), lambda a, b: np.c_[a[:32], b[:32]].ravel()),
    ],
)
def test_operators_match_numpy(element, dtype, ours, numpys):
    a, b, d = RNG.integers(-999, 999, (3, 64)).astype(dtype)
    run(binary, d, a, b, element=element, apply=ours)
    np.testing.assert_array_equal(d, numpys(a, b))


def test_control_flow():
    @native(i32, i32)
    def collatz_steps(start):
        with nv.if_(start < 1):
            nv.return_(i32(-1))
        n, steps = nv.Local(start), nv.Local(i32(0))
        with nv.loop() as this:
            this.break_if(n.get() == 1)
            nv.switch(
                n.get() & 1, {0: lambda: n.set(n.get() >> 1), 1: lambda: n.set(3 * n.get() + 1)}
            )
            steps.set(steps.get() + 1)
        return steps.get()

    @native(i32, u64)
    def total(function):
        result = nv.Local(i32(0))
        with nv.for_range(i32(25), 28) as n:
            result.set(result.get() + nv.call(function, i32, n))
        return result.get()

    assert [collatz_steps.callable()(n) for n in (0, 1, 27)] == [-1, 0, 111]
    assert total.callable()(collatz_steps.address()) == 23 + 10 + 111


def test_masked_lanes_touch_no_memory():
    @native(u64, u64, u64, u64)
    def copy(d, a, index):
        offsets = load(u64[64], index) * 8
        valid = offsets < 512
        nv.scatter(d + offsets, nv.gather(u32[2], a + offsets, valid), valid)
        return valid.view(u64)

    a, d = np.arange(1, 65), np.zeros(64, np.int64)
    index = np.where(np.arange(64) % 2, 2**50, np.arange(64))
    assert run(copy, d, a, index) == 0x5555555555555555
    np.testing.assert_array_equal(d, a * (a % 2))


def test_half_conversions():
    @native(None, u64, u64, u64, u64)
    def convert(wide, halves, narrow, floats):
        with nv.for_range(0, 65536, 8) as i:
            store(wide + 4 * i, nv.half_to_float(load(u16[8], halves + 2 * i)))
            store(narrow + 2 * i, nv.float_to_half(load(f32[8], floats + 4 * i)))

    halves = np.arange(65536, dtype=np.uint16).view(np.float16)
    nudges = RNG.choice(np.uint32([0, 0xFFF, 0x1000, 0x1001, 0x2000]), 65536)
    with np.errstate(all="ignore"):
        floats = (halves.astype(np.float32).view(np.uint32) + nudges).view(np.float32)
        wide, narrow = np.empty_like(floats), np.empty_like(halves)
        run(convert, wide, halves, narrow, floats)
        np.testing.assert_array_equal(wide, halves.astype(np.float32))
        np.testing.assert_array_equal(narrow, floats.astype(np.float16))


@pytest.mark.parametrize("source", [f32, nv.f64], ids=repr)
@pytest.mark.parametrize("result", [i32, u32, nv.i64, u64], ids=repr)
def test_float_to_integer_saturates(source, result):
    @native(None, u64, u64)
    def convert(d, a):
        store(d, load(source[16], a).to(result, saturate=True))

    sizes = [0.9, 1.5, 2.0**31 - 0.5, 2.0**31, 2.0**32, 2.0**63, 2.0**64, np.inf]
    a = np.array([np.nan, *sizes[1:], *(-x for x in sizes)], f"f{source.size}")
    d = np.empty(16, f"{result.kind}{result.size}")
    run(convert, d, a)
    limits = np.iinfo(d.dtype)
    assert d.tolist() == [0] + [int(min(max(x, limits.min), limits.max)) for x in a[1:].tolist()]


def test_fma_rounds_once():
    fused = native(f32, f32)(lambda x: nv.fma(x, x, -1.0 - 2.0**-11))
    assert fused.callable()(1 + 2.0**-12) == 2.0**-24


def test_types_never_mix_silently():
    with pytest.raises(TypeError, match="expected i32, not u32"):
        native(i32, i32, u32)(lambda a, b: a + b).address()
