"""Hand-written HIP C++, against numpy."""

import functools
import math

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build, check_against_objdump, needs_objdump
from tests.cktile_emulator.isa.samples import assert_same_bits, samples

BUILDS = [("gfx942", 0), ("gfx942", 1), ("gfx942", 3), ("gfx950", 3), ("gfx90a", 0), ("gfx90a", 3)]


@functools.cache
def load(target, optimize):
    return ck.load_code_object(build("everyday", target, optimize=optimize))


@pytest.fixture(params=BUILDS, ids="{0[0]}-O{0[1]}".format)
def launch(request):
    def launch(name, *arguments, grid=1, block=64, **options):
        run = load(*request.param)[name].launch(*arguments, grid=grid, block=block, **options)
        assert not run.findings
        return run

    return launch


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_reduction(launch, rng):
    x, sums = rng.integers(-99, 99, 1000).astype(np.float32), np.zeros(4, np.float32)
    launch("reduce", x, sums, np.int32(len(x)), grid=4, block=256)
    np.testing.assert_array_equal(sums, np.add.reduceat(x, range(0, 1000, 256)))


@pytest.mark.parametrize(("name", "block"), [("scan", 200), ("scan", 1024), ("wave_scan", 64)])
def test_scan(launch, rng, name, block):
    x = rng.integers(-99, 99, (2, block), np.int32)
    y = np.zeros_like(x)
    launch(name, x, y, grid=2, block=block, lds_bytes=8 * block)
    np.testing.assert_array_equal(y, x.cumsum(1))


def test_histogram(launch, rng):
    x = rng.binomial(250, 0.5, 3000).astype(np.uint8)
    counts, total, largest = np.zeros(256, np.uint32), np.zeros(1, "f"), np.zeros(1, np.int32)
    launch("histogram", x, np.int32(len(x)), counts, total, largest, grid=3, block=128)
    np.testing.assert_array_equal(counts, np.bincount(x, minlength=256))
    assert (total, largest) == (x.sum(), x.max())


def test_compare_and_swap_loop(launch, rng):
    factors, product = rng.integers(0, 50, 256, np.int32) * 2 + 1, np.ones(1, np.uint64)
    launch("multiply_atomically", factors, product, grid=2, block=128)
    assert product.item() == math.prod(factors.tolist()) % 2**64


@pytest.mark.parametrize("type", ["i32", "u32", "i64", "u64"])
def test_integer_division(launch, rng, type):
    a, b = samples(f"{type[0]}{int(type[1:]) // 8}", (2, 4096))
    b >>= rng.integers(0, 8 * b.itemsize, len(b)).astype(b.dtype)
    b[(b == 0) | (b == -1)] = 7
    q = np.zeros_like(a)
    launch(f"divide_{type}", a, b, q, grid=16, block=256)
    np.testing.assert_array_equal(q, (a - np.fmod(a, b)) // b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_division_rounds_correctly(launch, rng, dtype):
    a, b = samples(dtype, (2, 1 << 16))
    limits, part = np.finfo(dtype), 1 << 14
    with np.errstate(all="ignore"):
        # Quotients at both ends of the range, where the helpers must scale.
        a[:part] = (
            b[:part] * (rng.integers(0, 999, part) / 2).astype(dtype) * limits.tiny * limits.eps
        )
        a[-part:] = b[-part:] * rng.uniform(0.2, 1, part).astype(dtype) * limits.max
        expected = a / b
    q = np.zeros_like(a)
    launch(f"divide_f{limits.bits}", a, b, q, grid=256, block=256)
    assert_same_bits(q, expected, "a / b", (a, b))


def test_local_array_in_scratch(launch, rng):
    assert load("gfx942", 3)["sort_rows"].scratch_bytes >= 400
    rows = rng.integers(-999, 999, (70, 37), np.int16)
    expected = np.sort(rows)
    launch("sort_rows", rows, np.int32(37), block=70)
    np.testing.assert_array_equal(rows, expected)


def test_indexed_registers(launch, rng):
    rows, places = rng.integers(0, 99, (128, 16), np.int32), rng.integers(0, 256, 128, np.int32)
    y = np.zeros(128, np.int32)
    launch("pick_from_registers", rows, places, y, block=128)
    picked = rows[np.arange(128), places >> 4]
    np.testing.assert_array_equal(y, np.where(places >> 4 == places & 15, -1, picked))


def test_recursion_function_pointers_and_constant_data(launch, rng):
    x, y = rng.integers(0, 10, 64, np.int32), np.zeros(64, np.int32)
    launch("call_functions", x, y)
    fibonacci, primes = np.array([0, 1, 1, 2, 3, 5, 8, 13, 21, 34]), [2, 3, 5, 7, 11, 13, 17, 19]
    expected = np.where(np.arange(64) % 2, x * x, fibonacci[x]) + np.take(primes, x % 8)
    np.testing.assert_array_equal(y, expected)


def test_flat_addresses(launch):
    x, lane = np.full(64, 5, np.int32), np.arange(64)
    launch("any_address_space", x)
    np.testing.assert_array_equal(x, 200_100_005 + lane * 1000 ** (lane % 3))


def test_struct_argument_with_pointers(launch):
    x, y = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    scaling = (np.int8(-1), x, {"offset": np.float64(0.25), "y": y}, np.int16(100))
    launch("scale", scaling, np.float32(3), grid=2)
    np.testing.assert_array_equal(y, 0.25 - 3 * x)


def test_table_of_pointers(launch, rng):
    rows, y = [rng.integers(0, 99, 64, np.int32) for _ in range(3)], np.zeros((3, 64), np.int32)
    launch("gather_rows", np.fromiter(rows, object), y, grid=3)
    np.testing.assert_array_equal(y, rows)


def test_three_dimensional_launch(launch):
    out = np.zeros((2, 3, 4, 3, 5, 7, 6), np.int32)
    launch("coordinates", out, grid=(4, 3, 2), block=(7, 5, 3))
    np.testing.assert_array_equal(out, np.stack(np.indices(out.shape[:-1]), -1))


def test_device_variables_last_from_one_launch_to_the_next(launch):
    y = np.zeros(1, np.int32)
    for expected in (41, 42):
        launch("count_launch", y, block=1)
        assert y == expected


def test_mfma(launch, rng):
    a, b = rng.integers(-9, 9, (2, 32, 8))
    lane, d = np.arange(64)[:, None], np.zeros((64, 16), np.float32)
    k, slot = lane // 32 * 4 + np.arange(4), np.arange(16)
    launch("mfma", a[lane % 32, k].astype(np.float16), b[lane % 32, k].astype(np.float16), d)
    np.testing.assert_array_equal(
        d, (a @ b.T)[slot // 4 * 8 + lane // 32 * 4 + slot % 4, lane % 32]
    )


@needs_objdump
@pytest.mark.parametrize(("target", "optimize"), BUILDS)
def test_the_decoder_agrees_with_objdump(target, optimize):
    assert check_against_objdump(build("everyday", target, optimize=optimize)) > 1000
