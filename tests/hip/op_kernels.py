"""Launches, written directly in the IR, that together use every op with every type it takes.

They are few and dense, so that compiling them for every target is quick.
"""

import contextlib
import itertools

import numpy as np
import pytest

from cktile_common import dtypes as dt
from cktile_common.ir.nodes import Kernel, Op, Parameter, SharedBuffer, Type
from cktile_common.ir.ops import OPS
from cktile_common.ir.typing_rules import ATOMICS, WIDE, IllFormed
from cktile_common.ir.verifier import verify
from cktile_common.launch import Launch
from cktile_common.mfma import mfma_instructions
from cktile_common.targets import ACCESS_BYTES, TARGETS

THREADS = 64
ROW_BYTES = 256
"""Each thread has this much of every input, output and LDS row."""
STORABLE = (*dt.INTEGERS, *dt.FLOATS)
I32, BOOL = Type(dt.int32), Type(dt.bool_)
each_target = pytest.mark.parametrize(
    "target", [t for t in TARGETS.values() if t.compilable], ids=str
)


def _edge_values(dtype, rng, count):
    unsigned = dt.unsigned_of(dtype).dtype
    values = rng.integers(0, 1 << dtype.bits, count, unsigned).view(dtype.dtype)
    if dtype in (dt.fp32, dt.fp64):
        tiny = np.finfo(dtype.dtype).smallest_subnormal
        edges = [0, tiny, 0.5, 1, 1.5, 2.5, 240, 65520, 2.0**31, 2.0**32, 2.0**63, np.inf, np.nan]
        edges = np.array([*edges, *rng.normal(0, 8, 12)], dtype.dtype)
        edges = np.concatenate((edges, -edges))
    else:
        top = 1 << dtype.bits - 1
        edges = [0, 1, 2, 3, 7, 31, 32, 33, 64, top - 1, top, 2 * top - 7, 2 * top - 1]
        edges = np.array(edges, unsigned).view(dtype.dtype)
    return np.where(rng.random(count) < 0.8, rng.choice(edges, count), values)


class Program:
    """Builds a kernel with an input and an output tensor for each type."""

    def __init__(self, name, target):
        names = itertools.product(("in", "out"), STORABLE)
        parameters = tuple(Parameter(f"{side}_{t}", t, 1) for side, t in names)
        shared = (SharedBuffer("rows", dt.uint8, THREADS * ROW_BYTES, 0),)
        self.kernel = Kernel(name, target, THREADS, parameters, shared)
        self.region = self.kernel.body
        self.rows = dict.fromkeys(STORABLE, 0)
        self.inputs = itertools.count()
        self.bases = {
            slot.name: self.op("parameter", (), Type(dt.int64), slot=index)
            for index, slot in enumerate(self.kernel.slots)
            if slot.is_address
        }
        self.thread = self.op("thread_id", (), I32)
        self.offset = self.op("mul", (self.thread, self.constant(ROW_BYTES)), I32)
        self.wide_offset = self.op("cast", (self.offset,), Type(dt.int64))

    def op(self, op_name, operands=(), type_=None, regions=(), **attrs):
        self.region.append(Op(op_name, tuple(operands), type_, attrs, regions))
        return self.region[-1]

    def takes(self, name, operands, type_, **attrs):
        """Whether the op is well formed, and the target has it."""
        op = Op(name, tuple(Op("stand-in", type=t) for t in operands), type_, attrs)
        try:
            OPS[name].check(op, self.kernel)
        except IllFormed:
            return False
        return not OPS[name].lacking(op, self.kernel.target)

    @contextlib.contextmanager
    def inside(self, region):
        outer, self.region = self.region, region
        yield
        self.region = outer

    def constant(self, bits, dtype=dt.int32):
        return self.op("constant", (), Type(dtype), bits=(bits,))

    def address(self, tensor, offset):
        start = self.op(
            "add", (self.bases[tensor], self.constant(offset, dt.int64)), Type(dt.int64)
        )
        return self.op("add", (start, self.wide_offset), Type(dt.int64))

    def output_row(self, dtype):
        self.rows[dtype] += 1
        return self.address(f"out_{dtype}", (self.rows[dtype] - 1) * THREADS * ROW_BYTES)

    def _pieces(self, type_):
        count = 16 // type_.dtype.itemsize
        count = count if type_.length % count == 0 else 1
        return Type(type_.dtype, count), range(0, type_.length, count)

    def load(self, type_):
        dtype, length = type_
        if dtype is dt.bool_:
            numbers = self.load(Type(dt.int32, length))
            return self.op("lt", (numbers, self.constant(3)), type_)
        first = next(self.inputs) % 8 * 16
        piece, starts = self._pieces(type_)
        addresses = (self.address(f"in_{dtype}", first + i * dtype.itemsize) for i in starts)
        parts = [self.op("global_load", (address,), piece) for address in addresses]
        return self.op("pick", parts, type_, indices=tuple(range(length)))

    def store(self, value):
        if value.result.dtype is dt.bool_:
            value = self.op("cast", (value,), Type(dt.int32, value.result.length))
        row, (piece, starts) = self.output_row(value.result.dtype), self._pieces(value.result)
        for i in starts:
            step = self.constant(i * piece.dtype.itemsize, dt.int64)
            part = self.op("pick", (value,), piece, indices=tuple(range(i, i + piece.length)))
            self.op("global_store", (self.op("add", (row, step), Type(dt.int64)), part))

    def launch(self, tame=False):
        """With `tame`, floats are small integers, whose sums are exact."""
        verify(self.kernel)
        rng, arrays = np.random.default_rng(0), []
        for dtype in STORABLE:
            count = THREADS * ROW_BYTES // dtype.itemsize
            if tame and dtype.is_float:
                arrays.append(rng.integers(-3, 4, count).astype(dtype.dtype))
            else:
                arrays.append(_edge_values(dtype, rng, count))
        for dtype in STORABLE:
            arrays.append(np.ones(self.rows[dtype] * THREADS * ROW_BYTES // dtype.itemsize, dtype))
        return Launch(self.kernel, (1, 1, 1), tuple(arrays))


def _signatures(p, name):
    arity = len(OPS[name].operands.split(","))
    for a, result in itertools.product(dt.DTYPES, repeat=2):
        shapes = [(a,) * arity, (a, dt.int32), (a, dt.uint32), (dt.bool_, a, a)]
        for operands in dict.fromkeys(shapes):
            if len(operands) == arity and p.takes(name, map(Type, operands), Type(result)):
                yield operands, result


def _elementwise(p, wanted):
    for name in (name for name, spec in OPS.items() if spec.elementwise and wanted(name)):
        for operands, result in _signatures(p, name):
            # A scalar, then a vector whose last operand is broadcast.
            p.store(p.op(name, [p.load(Type(t)) for t in operands], Type(result)))
            length = 2 if result in WIDE else 3
            lengths = [length] * max(len(operands) - 1, 1) + [1]
            values = [p.load(Type(t, n)) for t, n in zip(operands, lengths, strict=False)]
            p.store(p.op(name, values, Type(result, length)))
    return p.launch()


def divisions(p):
    return _elementwise(p, lambda name: name.startswith(("div", "rem")))


def casts(p):
    return _elementwise(p, lambda name: name.startswith("cast"))


def arithmetic(p):
    return _elementwise(p, lambda name: not name.startswith(("div", "rem", "cast")))


def moves(p):
    rng = np.random.default_rng(1)
    for dtype in dt.DTYPES:
        a, b = p.load(Type(dtype, 8)), p.load(Type(dtype))
        for indices in ((8, 8, 8), (1, 2, 3), (4, 5, 6, 7, 0, 1), (7, 0, 8, 3, 3), (5,)):
            p.store(p.op("pick", (a, b), Type(dtype, len(indices)), indices=indices))
        patterns = rng.integers(0, 1 << dtype.bits, 3, np.uint64).tolist()
        top = 1 << dtype.bits - 1
        for bits in (tuple(patterns), (top,), (2 * top - 1,), (1,) * 3):
            p.store(p.op("constant", (), Type(dtype, len(bits)), bits=bits))
        variable = p.op("declare", (), Type(dtype, 8), name="int")
        p.op("write", (variable, a), start=0)
        p.op("write", (variable, b), start=3)
        p.store(p.op("read", (variable,), Type(dtype, 5), start=1))
        if dtype is not dt.bool_:
            p.store(p.op("bitcast", (b,), Type(dt.uint8, dtype.itemsize)))
            p.store(p.op("bitcast", (p.load(Type(dt.uint8, dtype.itemsize)),), Type(dtype)))
    return p.launch()


def waves(p):
    for name in ("lane_id", "warp_id"):
        p.store(p.op(name, (), I32))
    for name, axis in itertools.product(("block_id", "grid_size"), range(3)):
        p.store(p.op(name, (), I32, axis=axis))
    p.store(p.op("shuffle", (p.load(I32), p.load(I32)), I32))
    p.store(p.op("ballot", (p.load(BOOL),), Type(dt.uint64)))
    p.store(p.op("readfirstlane", (p.load(I32),), I32))
    p.op("sched_barrier", mask=0)
    p.op("keep_alive", (p.load(Type(dt.fp16, 3)),))
    p.op("barrier")
    return p.launch()


def matrices(p):
    for found in mfma_instructions(p.kernel.target).values():
        a, b = (p.load(Type(t, found.ab_per_lane)) for t in (found.a_dtype, found.b_dtype))
        c = p.load(Type(found.c_dtype, found.c_per_lane))
        cbsz = found.blocks.bit_length() - 1 if found.accepts_cbsz else 0
        controls = {"cbsz": cbsz, "abid": min(cbsz, 1), "blgp": int(found.blgp != "none")}
        p.store(p.op("mfma", (a, b, c), c.result, instruction=found.name, **controls))
    return p.launch(tame=True)


def _buffer(p, base):
    """The last threads are out of range, and some others are not valid."""
    return base, p.constant((THREADS - 3) * ROW_BYTES + 8), p.offset, p.load(BOOL)


def _output_buffer(p, dtype):
    p.rows[dtype] += 1
    start = p.constant((p.rows[dtype] - 1) * THREADS * ROW_BYTES, dt.int64)
    return _buffer(p, p.op("add", (p.bases[f"out_{dtype}"], start), Type(dt.int64)))


def memory(p):
    lds = {"buffers": (0,)}
    for dtype, size in itertools.product((dt.uint8, dt.fp16, dt.fp32, dt.int64), ACCESS_BYTES):
        if size < dtype.itemsize:
            continue
        type_, base = Type(dtype, size // dtype.itemsize), p.bases[f"in_{dtype}"]
        value = p.op("global_load", (p.address(f"in_{dtype}", 0),), type_)
        p.op("global_store", (p.output_row(dtype), value))
        p.op("buffer_store", (*_output_buffer(p, dtype), value))
        p.store(p.op("buffer_load", _buffer(p, base), type_))
        p.op("lds_store", (p.offset, value), **lds)
        neighbour = p.op("xor", (p.offset, p.constant(ROW_BYTES)), I32)
        p.store(p.op("lds_load", (neighbour,), type_, **lds))
        if size >= 4:
            variable = p.op("declare", (), Type(dtype, 2 * type_.length))
            p.op("write", (variable, p.load(variable.result)), start=0)
            count = type_.length
            p.op("buffer_load_raw", (variable, *_buffer(p, base)), start=0, count=count)
            p.op("lds_load_raw", (variable, neighbour), start=count, count=count, **lds)
            p.op("waitcnt", vmcnt=0, lgkmcnt=0)
            p.store(p.op("read", (variable,), variable.result, start=0))
        if p.takes("lds_load_transpose", [I32], type_):
            p.store(p.op("lds_load_transpose", (p.offset,), type_, **lds))
    for size in p.kernel.target.direct_to_lds_bytes:
        p.op(
            "buffer_load_lds", (*_buffer(p, p.bases["in_int32"]), p.constant(0)), bytes=size, **lds
        )
        p.op("waitcnt", vmcnt=0)
        place = p.op("mul", (p.thread, p.constant(4 if size == 4 else 16)), I32)
        p.store(p.op("lds_load", (place,), I32, **lds))
    return p.launch()


def atomics(p):
    for type_, kind in ((t, kind) for t, kinds in ATOMICS.items() for kind in kinds):
        dtype = type_.dtype
        for name, address, attrs in (
            ("global_atomic", (p.output_row(dtype),), {}),
            ("buffer_atomic", _output_buffer(p, dtype), {}),
            ("lds_atomic", (p.offset,), {"buffers": (0,)}),
        ):
            if p.takes(name, [*(part.result for part in address), type_], type_, kind=kind):
                if attrs:
                    p.op("lds_store", (p.offset, p.load(type_)), **attrs)
                p.store(p.op(name, (*address, p.load(type_)), type_, kind=kind, **attrs))
                if attrs:
                    p.store(p.op("lds_load", address, type_, **attrs))
    return p.launch(tame=True)


def control(p):
    """Lanes leave nested regions at different times, and record who was with them."""
    count, seen = p.op("declare", (), I32), p.op("declare", (), Type(dt.uint64))
    p.op("write", (count, p.constant(0)), start=0)
    p.op("write", (seen, p.constant(0, dt.uint64)), start=0)

    def note_company():
        before = p.op("read", (seen,), seen.result, start=0)
        scaled = p.op("mul", (before, p.constant(3, dt.uint64)), seen.result)
        company = p.op("ballot", (p.constant(1, dt.bool_),), seen.result)
        p.op("write", (seen, p.op("add", (scaled, company), seen.result)), start=0)

    def when(now, shift, *terminator, **attrs):
        bits = p.op("shr", (p.thread, p.constant(shift)), I32)
        due = p.op("eq", (now, p.op("and", (bits, p.constant(7)), I32)), BOOL)
        then, otherwise = p.op("if", (due,), regions=([], [])).regions
        with p.inside(otherwise):
            note_company()
        with p.inside(then):
            note_company()
            p.op(*terminator, **attrs)

    with p.inside(p.op("loop", regions=([],), label=1).regions[0]):
        now = p.op("read", (count,), I32, start=0)
        p.op("write", (count, p.op("add", (now, p.constant(1)), I32)), start=0)
        with p.inside(p.op("scope", regions=([],), label=2).regions[0]):
            when(now, 0, "leave", label=1)
            when(now, 3, "leave", label=2)
            when(p.op("add", (now, p.constant(5)), I32), 1, "return")
        note_company()
    p.store(p.op("read", (seen,), seen.result, start=0))
    return p.launch()


def debugging(p):
    for dtype, length in itertools.product(dt.DTYPES, (1, 3)):
        p.op("probe", (p.load(Type(dtype, length)),), name=f"{dtype}x{length}")
    p.op("print", (p.thread,), parts=("thread ", (0, "", None)))
    p.op("assert", (p.op("lt", (p.thread, p.constant(THREADS)), BOOL),), message="in the block")
    with p.inside(
        p.op("if", (p.op("lt", (p.thread, p.constant(0)), BOOL),), regions=([], [])).regions[0]
    ):
        p.op("breakpoint", names=())
    return p.launch()


FAMILIES = (
    arithmetic,
    divisions,
    casts,
    moves,
    waves,
    matrices,
    memory,
    atomics,
    control,
    debugging,
)


def family_launch(family, target):
    return family(Program(family.__name__, target))
