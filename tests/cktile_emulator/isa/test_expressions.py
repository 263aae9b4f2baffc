"""Whatever instructions the compiler picks for ordinary C++ expressions, against numpy."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build_source, check_against_objdump, needs_objdump
from tests.cktile_emulator.isa.samples import assert_same_bits, samples

COUNT = 1024
INTEGERS = {f"{sign}{8 * n}": np.dtype(f"{sign}{n}") for sign in "iu" for n in (1, 2, 4, 8)}
FLOATS = {f"f{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)}
TYPES = INTEGERS | FLOATS


def exactly(function):
    """Applies a function of Python numbers, and wraps its result."""

    def apply(a, b, c):
        size = 8 * a.itemsize
        results = map(function, a.tolist(), b.tolist(), c.tolist(), [size] * len(a))
        return np.array([int(x) % 2**size for x in results], f"u{a.itemsize}").view(a.dtype)

    return apply


def saturate(x, like):
    limits = np.iinfo(like.dtype)
    return np.clip(x, limits.min, limits.max).astype(like.dtype)


def fused(a, b, c):
    result = (a.astype(np.longdouble) * b + c).astype(a.dtype)
    for i in np.flatnonzero(np.isfinite(result) & (result != 0)):
        exact = Fraction(a[i].item()) * Fraction(b[i].item()) + Fraction(c[i].item())
        near = [result[i], *np.nextafter(result[i], np.array([-np.inf, np.inf], a.dtype))]
        result[i] = min(filter(np.isfinite, near), key=lambda x: abs(Fraction(x.item()) - exact))
    return result


def truncated(a, b):
    return math.trunc(Fraction(a, b))


# These compile for scalars and for vectors of two, which gives the packed instructions.
LANEWISE = {
    "a + b": lambda a, b, c: a + b,
    "c - a * b": lambda a, b, c: c - a * b,
    "-a * T(3) + T(17)": lambda a, b, c: -a * 3 + 17,
    "a < b ? c : a": lambda a, b, c: np.where(a < b, c, a),
    "a >= b ? -c : T(1)": lambda a, b, c: np.where(a >= b, -c, 1),
    "a != c ? b : a": lambda a, b, c: np.where(a != c, b, a),
}
INTEGER = {
    "a & ~b | c ^ a": lambda a, b, c: a & ~b | c ^ a,
    "a << (b & T(BITS - 1))": exactly(lambda a, b, c, n: a << b % n),
    "a >> (b & T(BITS - 1))": exactly(lambda a, b, c, n: a >> b % n),
    "(a << 3) + b + c": lambda a, b, c: (a << 3) + b + c,
    "a / T(7) + b % T(10)": exactly(lambda a, b, c, n: truncated(a, 7) + b - truncated(b, 10) * 10),
    "a % (b & T(63) | T(2))": exactly(
        lambda a, b, c, n: a - truncated(a, b & 63 | 2) * (b & 63 | 2)
    ),
    "EACH(min)(EACH(max)(a, b), c)": lambda a, b, c: np.minimum(np.maximum(a, b), c),
    "EACH(max)(EACH(max)(a, b), c)": lambda a, b, c: np.maximum(np.maximum(a, b), c),
    "EACH(add_sat)(a, b)": lambda a, b, c: saturate(a.astype(object) + b.astype(object), a),
    "EACH(sub_sat)(a, b)": lambda a, b, c: saturate(a.astype(object) - b.astype(object), a),
    "EACH(popcount)(a)": exactly(lambda a, b, c, n: (a % 2**n).bit_count()),
    "EACH(bitreverse)(a)": exactly(lambda a, b, c, n: int(f"{a % 2**n:0{n}b}"[::-1], 2)),
    "EACH(clzg)(a, b)": exactly(lambda a, b, c, n: n - (a % 2**n).bit_length() if a else b),
    "EACH(ctzg)(a, b)": exactly(lambda a, b, c, n: (a & -a).bit_length() - 1 if a else b),
    "EACH(fshl)(a, b, c)": exactly(lambda a, b, c, n: (a << n | b % 2**n) << c % n >> n),
}
FLOAT = {
    "a / b": lambda a, b, c: a / b,
    "EACH(fma)(a, -b, c)": lambda a, b, c: fused(a, -b, c),
    "EACH(abs)(a) * -EACH(abs)(b)": lambda a, b, c: abs(a) * -abs(b),
    "EACH(copysign)(a, b)": lambda a, b, c: np.copysign(a, b),
    "EACH(sqrt)(a)": lambda a, b, c: np.sqrt(a),
    "EACH(floor)(a) + EACH(ceil)(b)": lambda a, b, c: np.floor(a) + np.ceil(b),
    "EACH(trunc)(a) - EACH(rint)(b)": lambda a, b, c: np.trunc(a) - np.rint(b),
    "EACH(min)(EACH(max)(a, b), c) + T(0)": lambda a, b, c: (
        np.fmin(np.fmax(a * 1, b * 1), c * 1) + 0
    ),
    "EACH(min)(EACH(max)(a * b, T(0)), T(1)) + T(0)": lambda a, b, c: (
        np.fmin(np.fmax(a * b, 0), 1) + 0
    ),
}
SCALAR_FLOAT = {
    "T(__builtin_isnormal(a) + 2 * __builtin_isinf(b) + 4 * __builtin_isunordered(a, c))": (
        lambda a, b, c: (
            (np.isfinite(a) & (abs(a) >= np.finfo(a.dtype).tiny))
            + 2 * np.isinf(b)
            + 4 * (np.isnan(a) | np.isnan(c))
        )
    ),
    "EACH(ldexp)(a, int(i * 37 % 601) - 300)": (
        lambda a, b, c: np.ldexp(a, np.arange(len(a)) * 37 % 601 - 300)
    ),
}

CASES = [
    (type, width, text, expected)
    for table, types, widths in (
        (LANEWISE, TYPES, (1, 2)),
        (INTEGER, INTEGERS, (1, 2)),
        (FLOAT, FLOATS, (1, 2)),
        (SCALAR_FLOAT, FLOATS, (1,)),
    )
    for type in types
    for width in widths
    for text, expected in table.items()
    if width == 1 or type[1:] in ("8", "16") or type == "f32"
]
CASTS = [(source, result) for source in TYPES for result in TYPES if "f" in source + result]


@functools.cache
def compiled(target="gfx942"):
    """Each case twice: an element for each thread, and one for each block, on the scalar unit."""
    source = "#define EACH(name) __builtin_elementwise_##name\n#define BITS (8 * sizeof(E))\n"
    for number, (type, width, text, _) in enumerate(CASES):
        element = type if width == 1 else f"vec<{type}, {width}>"
        for name, index in (("lanes", "BLOCK * 64 + THREAD"), ("blocks", "BLOCK")):
            source += f"""KERNEL {name}{number}(const {element}* x, {element}* __restrict y) {{
                using E = {type}; using T = {element}; const int i = {index}, n = {COUNT // width};
                const T a = x[i], b = x[n + i], c = x[2 * n + i];
                y[i] = {text}; }}\n"""
    for a, b in CASTS:
        source += f"KERNEL cast_{a}_{b}({a}* x, {b}* y) {{ y[INDEX] = {b}(x[INDEX]); }}\n"
    return build_source(source, target, line_tables=False)


@functools.cache
def kernels(target):
    return ck.load_code_object(compiled(target))


@pytest.mark.parametrize("type", TYPES)
def test_expressions(type, isa_target):
    x = samples(TYPES[type], (3, COUNT))
    for number, (case_type, width, text, function) in enumerate(CASES):
        if case_type != type:
            continue
        with np.errstate(all="ignore"):
            expected = function(*x).astype(x.dtype)
        for name, block in (("lanes", 64), ("blocks", 1)):
            y = np.zeros(COUNT, x.dtype)
            kernel = kernels(isa_target)[f"{name}{number}"]
            kernel.launch(x, y, grid=COUNT // width // block, block=block)
            # Division and square root of f16 rest on approximations, and may miss by one place.
            slack = int(type == "f16" and ("/" in text or "sqrt" in text))
            assert_same_bits(y, expected, f"{text} on {name} of {width} {type}", x, slack)


@pytest.mark.parametrize("source", TYPES)
def test_casts(source, isa_target):
    for result in (b for a, b in CASTS if a == source):
        x, y = samples(TYPES[source], COUNT), np.zeros(COUNT, TYPES[result])
        with np.errstate(all="ignore"):
            if result in INTEGERS:  # Out of range, C++ promises nothing.
                limits = np.iinfo(y.dtype)
                x[~((x.astype(float) >= limits.min) & (x.astype(float) < limits.max))] = 3.75
            expected = x.astype(y.dtype)
        kernels(isa_target)[f"cast_{source}_{result}"].launch(x, y, grid=COUNT // 64, block=64)
        assert_same_bits(y, expected, f"{source} to {result}", [x])


@needs_objdump
def test_the_decoder_agrees_with_objdump(isa_target):
    assert check_against_objdump(compiled(isa_target)) > 10_000
