"""Runs each of `instruction_cases` from inline assembly."""

import functools

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build_source, check_against_objdump, needs_objdump
from tests.cktile_emulator.isa.instruction_cases import (
    HALVES,
    INTEGER,
    LANES,
    LONG,
    MEMORY,
    SCALAR,
    SINGLE,
    WORD,
)
from tests.cktile_emulator.isa.samples import samples

COUNT = 256


def _kernel(name, text, before, constraints, after):
    text = text.replace("; ", "\\n") + "\\ns_waitcnt 0\\ns_mov_b64 s[22:23], vcc"
    return f"""KERNEL {name}(const u64 (*x)[{COUNT}], u64* y, u64* z) {{
        u64 a = x[0][INDEX], b = x[1][INDEX], c = x[2][INDEX], d = x[3][INDEX], flag;
        {before} asm volatile("{text}" : {constraints}, "s20", "s21", "m0", "vcc", "scc", "memory");
        y[INDEX] = d; {after} }}\n"""


VECTOR_REGISTERS = '"+{v[0:1]}"(a), "+{v[2:3]}"(b), "+{v[4:5]}"(c), "+{v[6:7]}"(d)'
TEXTS = [*INTEGER, *SINGLE, *HALVES, *LANES, *SCALAR, *MEMORY]


@functools.cache
def compiled():
    source = '#pragma clang diagnostic ignored "-Winline-asm"\n'
    for number, text in enumerate(TEXTS):
        name = f"case{number}"
        if text in SCALAR:
            text = f"s_bitcmp1_b32 s14, 0; {text}; s_cselect_b64 vcc, 1, 0"
            registers = VECTOR_REGISTERS
            for low in range(0, 8, 2):
                registers = registers.replace(f"v[{low}:{low + 1}]", f"s[1{low}:1{low + 1}]")
            kernel = _kernel(
                name, text, "", f'{registers}, "={{s[22:23]}}"(flag) :: "a3"', "z[INDEX] = flag;"
            )
            source += kernel.replace("INDEX", "BLOCK")
        elif text in MEMORY:
            before = (
                "SHARED u64 lds[64]; lds[THREAD] = z[INDEX] = d; a = u32(a) | u64(THREAD) << 35;"
            )
            constraints = f'{VECTOR_REGISTERS} : "{{v[8:9]}}"(z + INDEX), "v"(lds) : "s22", "s23"'
            source += _kernel(
                name, text, before, constraints, "z[INDEX] = lds[THREAD];" * text.startswith("ds_")
            )
        else:
            constraints = f'{VECTOR_REGISTERS}, "={{s[22:23]}}"(flag) :: "a1", "a3"'
            source += _kernel(name, text, "", constraints, "z[INDEX] = flag >> THREAD & 1;")
    return build_source(source, line_tables=False)


@functools.cache
def kernels():
    return ck.load_code_object(compiled())


def run(text, x, block=64):
    y, z = np.zeros((2, COUNT), np.uint64)
    kernel = kernels()[f"case{TEXTS.index(text)}"]
    kernel.launch(x.astype(np.uint64), y, z, grid=COUNT // block, block=block)
    return y.tolist(), z.tolist()


def check_lanes(text, x, operands, function):
    for got, flag, lane_operands in zip(*run(text, x), operands, strict=True):
        with np.errstate(over="ignore"):
            result = function(*lane_operands)
        expected, expected_flag = result if isinstance(result, tuple) else (result, flag)
        assert (got & WORD, flag) == (expected & WORD, expected_flag), lane_operands


@pytest.mark.parametrize("text", INTEGER)
def test_on_integers(text):
    x = samples(np.uint32, (4, COUNT))
    check_lanes(text, x, x.T.tolist(), INTEGER[text])


@pytest.mark.parametrize("text", SINGLE)
def test_on_f32(text):
    x = np.random.default_rng(0).normal(0, 5, (4, COUNT)).astype(np.float32)
    check_lanes(text, x.view(np.uint32), x.T.tolist(), SINGLE[text])


@pytest.mark.parametrize("text", HALVES)
def test_on_f16(text):
    x = np.random.default_rng(0).normal(0, 5, (4, COUNT, 2)).astype(np.float16)
    check_lanes(text, x.view(np.uint32)[..., 0], x.swapaxes(0, 1).tolist(), HALVES[text])


@pytest.mark.parametrize("text", LANES)
def test_between_lanes(text):
    x = np.arange(1, 4 * COUNT + 1).reshape(4, COUNT)
    sources = [LANES[text](lane) for lane in range(64)]
    expected = [x[3, l] if s is None else 0 if s < 0 else x[0, s] for l, s in enumerate(sources)]
    assert run(text, x)[0][:64] == expected


@pytest.mark.parametrize("text", SCALAR)
def test_on_the_scalar_unit(text):
    x = samples(np.uint64, (4, COUNT))
    mask = LONG if "s[16:17]" in text else WORD
    for got, flag, (a, b, c, d) in zip(*run(text, x, block=1), x.T.tolist(), strict=True):
        expected, expected_flag = SCALAR[text](a, b, d, c & 1)
        assert (got & mask, flag) == (expected & mask, expected_flag), (a, b, d, c & 1)


@pytest.mark.parametrize("text", MEMORY)
def test_on_memory(text):
    x = samples(np.uint32, (4, COUNT))
    x[0, ::5] = x[3, ::5]
    for returned, held, (a, b, _, d) in zip(*run(text, x), x.T.tolist(), strict=True):
        assert [held, returned] == [n & WORD for n in MEMORY[text](a, b, d)], (a, b, d)


@needs_objdump
def test_the_decoder_agrees_with_objdump():
    assert check_against_objdump(compiled()) > len(TEXTS)
