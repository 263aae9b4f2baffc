"""The elementary functions against numpy's in fp64."""

import numpy as np
import pytest

import cktile as ck
from scripts.sweep_elementary import TRUTH, ulp_errors
from tests.cktile_common.lang.elementwise import in_kernel
from tests.support.agreement import same_bits

every_function = pytest.mark.parametrize("name", TRUTH)
pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")


def sweep(step):
    """Evenly spaced bit patterns, more where the functions do their work, and the seams."""
    patterns = np.arange(0, 2**32, step, dtype=np.int64).astype(np.uint32)
    count = len(patterns) // 4
    ranges = [np.linspace(low, high, count) for low, high in ((-152, 130), (-2, 2), (0.6, 1.5))]
    seams = np.float32([0, 2.0**-126, 0.5**0.5, 0.75, 1, 10, 88.72284, 103.97208, 128, 150, np.inf])
    beside = np.concatenate((seams, -seams)).view(np.uint32)[:, None] + np.arange(-40, 41)
    floats = np.concatenate((patterns, beside.astype(np.uint32).ravel())).view(np.float32)
    return np.concatenate((floats, *ranges), dtype=np.float32)


@every_function
def test_portable_math_is_within_2_ulp_in_a_kernel(name):
    x = sweep(4099)
    found = in_kernel(getattr(ck, name), ck.fp32, x)
    assert ulp_errors(name, x, found).max() <= 2


@every_function
@pytest.mark.parametrize("math", ["portable", "hardware"])
def test_the_host_gives_the_same_bits(name, math):
    def function(x):
        return getattr(ck, name)(x, math=math)

    x = sweep(200_003)
    assert same_bits(in_kernel(function, ck.fp32, x), function(x)).all()


@every_function
def test_zeros_infinities_and_nan_are_exact(name):
    x = np.float32([0.0, -0.0, np.inf, -np.inf, np.nan])
    expected = TRUTH[name](x.astype(np.float64)).astype(np.float32)
    assert same_bits(in_kernel(getattr(ck, name), ck.fp32, x), expected).all()


def test_powers_of_two_are_exact_down_to_the_least_subnormal():
    n = np.arange(-149, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), n.astype(int))
    assert (ck.exp2(n) == powers).all()
    assert (ck.log2(powers) == n).all()
    assert ck.log(1.0) == 0


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_keep_their_digits_next_to_their_zeros(name):
    """7.7291789e28 is the fp32 closest to a multiple of pi / 2."""
    multiples = np.float32(np.pi / 2 * np.arange(1, 100_000))
    x = np.concatenate((multiples, np.float32([16367173 * 2.0**72, np.finfo(np.float32).max])))
    assert ulp_errors(name, x, in_kernel(getattr(ck, name), ck.fp32, x)).max() <= 2


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * (1 + TRUTH["erf"](x / np.sqrt(2))) / 2,
    "fast_gelu": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
@pytest.mark.parametrize("math", ["portable", "hardware"])
def test_activations_are_close_and_make_no_infinity_on_the_way(name, math):
    @ck.kernel(block_size=1024, math=math)
    def kernel(x: ck.Tensor, y: ck.Tensor):
        y[ck.get_thread_id()] = getattr(ck, name)(x[ck.get_thread_id()])

    x = np.concatenate((np.linspace(-12, 12, 1018), [0, -100, 100, -1e20, 3e38, -3e38]))
    x, y = x.astype(np.float32), np.zeros(1024, np.float32)
    assert not kernel.launch(x, y, on=ck.Emulator(nan_origin=True)).findings
    np.testing.assert_allclose(y, ACTIVATIONS[name](x.astype(np.float64)), rtol=1e-6, atol=3e-7)


@pytest.mark.parametrize("name", ["erf", "sin", "cos", "fast_gelu"])
def test_compiled_code_gives_the_same_bits(name, also_compiled):
    x = sweep(2_000_003)
    assert same_bits(in_kernel(getattr(ck, name), ck.fp32, x), getattr(ck, name)(x)).all()


def test_the_error_measure_sees_wrong_values():
    x = np.float32([1, 1, 200, np.nan, -200])
    found = np.float32([2 + 3 * 2.0**-22, np.nan, 1e38, 0, -0.0])
    assert (ulp_errors("exp2", x, found) > 2).all()


@every_function
@pytest.mark.parametrize("dtype", [ck.fp16, ck.bf16], ids=str)
def test_narrow_floats_go_through_fp32(name, dtype):
    x = np.arange(0, 65536, 7, dtype=np.uint16).view(dtype)
    function = getattr(ck, name)
    expected = function(x.astype(np.float32)).astype(dtype)
    assert same_bits(in_kernel(function, dtype, x), expected).all()


@pytest.mark.parametrize(("math", "evidence"), [("portable", set()), ("hardware", {"hw_exp2"})])
def test_the_kernel_chooses_the_kind_of_math(math, evidence):
    @ck.kernel(block_size=2, math=math)
    def kernel(x: ck.Tensor):
        x[ck.get_thread_id()] = ck.exp2(x[ck.get_thread_id()])

    x = np.float32([3, -140])
    run = kernel.launch(x, grid=1)
    assert {op for op, level in run.evidence.items() if level == "approximate"} == evidence
    assert x.tolist() == [8, 0 if evidence else 2.0**-140]  # The hardware flushes subnormals.


@every_function
def test_hardware_math_is_close(name):
    x = np.linspace(0.01, 12, 1000, dtype=np.float32)
    found = getattr(ck, name)(x, math="hardware")
    np.testing.assert_allclose(found, TRUTH[name](x.astype(np.float64)), rtol=1e-6)


def test_misuse_is_explained():
    with pytest.raises(ck.KernelError, match="Cast fp64 first"):
        in_kernel(ck.exp, ck.fp64, np.zeros(2))
    with pytest.raises(ck.KernelError, match="'portable' or 'hardware'"):
        ck.exp(1.0, math="fast")
