"""fp6, bf6, fp4, e8m0 and pk_int4 on one lane: casts, packing, and packed memory."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cktile as ck

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FLOATS = [ck.fp6, ck.bf6, ck.fp4]
PACKED = [*FLOATS, ck.pk_int4]
BACKENDS = ["emulator:gfx90a", "compiled:gfx950"]


def codes_of(dtype, count):
    return (np.arange(count) * 37 // 3 % 2**dtype.bits).astype(np.uint8).view(dtype.dtype)


def mapped(function, dtype, *arrays, on=BACKENDS[0]):
    """`function` on each element, in a kernel. The host must give the same bits."""

    @ck.kernel(block_size=64)
    def each(x: ck.Tensor, y: ck.Tensor, out: ck.Tensor):
        for i in range(ck.get_thread_id(), out.lengths[0], 64):
            out[i] = function(*(t[i] for t in (x, y)[: len(arrays)]))

    out = np.zeros(len(arrays[0]), dtype.dtype)
    assert not each.launch(arrays[0], arrays[-1], out, on=on).findings
    on_host = function(*arrays)
    assert on_host.dtype == out.dtype
    assert_array_equal(on_host.astype("f8"), out.astype("f8"))
    return out


@pytest.mark.parametrize("dtype", [*PACKED, ck.e8m0], ids=str)
def test_widening_is_exact(dtype):
    x = np.arange(2**dtype.bits, dtype=np.uint8).view(dtype.dtype)
    found, expected = mapped(ck.fp32, ck.fp32, x), x.astype("f4")
    assert_array_equal(found, expected)
    assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_narrowing_rounds_to_even_and_saturates(dtype):
    ties = np.arange(-1024, 1025, dtype=np.float32) / 32
    x = np.concatenate([ties, *(np.nextafter(ties, np.float32(to)) for to in (-99, 99))])
    x = np.append(x, np.float32([-0.0, np.inf, -np.inf, 1e30, 1e-40]))
    assert_array_equal(mapped(dtype, dtype, x).view("u1"), x.astype(dtype.dtype).view("u1"))
    largest = float(dtype.finfo.max)
    assert mapped(dtype, dtype, np.float32([np.nan, -np.nan])).tolist() == [largest, -largest]


def test_a_double_rounds_once():
    assert mapped(ck.fp4, ck.fp4, np.array([2.5, 2.5 + 1e-12])).tolist() == [2, 3]


def test_e8m0_keeps_the_exponent():
    x = np.float32([1, 1.99, -3, 0, 2.0**-127, 2.0**127, np.inf, np.nan])
    assert mapped(ck.e8m0, ck.e8m0, x).view("u1").tolist() == [127, 127, 128, 0, 0, 254, 255, 255]


def test_pk_int4_wraps_integers_and_saturates_floats():
    assert mapped(ck.pk_int4, ck.pk_int4, np.int32([7, 8, -9, -1])).tolist() == [7, -8, 7, -1]
    assert mapped(ck.uint8, ck.uint8, np.array([-1, 7], ck.pk_int4.dtype)).tolist() == [255, 7]
    x = np.float32([7.9, 99, -99, -1.9, np.nan])
    assert mapped(ck.pk_int4, ck.pk_int4, x).tolist() == [7, 7, -8, -1, 0]


@pytest.mark.parametrize("on", BACKENDS)
def test_a_scaled_cast_divides_to_narrow_and_multiplies_to_widen(on):
    x, scales = np.float32([12, -0.75, 5, -1]), np.uint8([129, 125, 127, 255]).view(ck.e8m0.dtype)
    narrow = mapped(lambda x, s: ck.scaled_type_convert(ck.fp4, x, s), ck.fp4, x, scales, on=on)
    assert narrow.tolist() == [3, -3, 4, -6]
    wide = mapped(
        lambda x, s: ck.scaled_type_convert(ck.bf16, x, s), ck.bf16, narrow, scales, on=on
    )
    assert_array_equal(wide.astype("f4"), [12, -0.75, 4, np.nan])


def test_packing_is_little_endian():
    assert ck.pack(np.array([0.5, -6], ck.fp4.dtype)).tolist() == [0xF1]
    assert ck.pack(np.array([-1, 2], ck.pk_int4.dtype)).tolist() == [0x2F]
    codes = np.uint8([0b000001, 0b111110, 0b010101, 0b100000])
    assert ck.pack(codes.view(ck.fp6.dtype)).tolist() == [0b10000001, 0b01011111, 0b10000001]


@pytest.mark.parametrize("dtype", PACKED, ids=str)
@pytest.mark.parametrize("shape", [(8, 12), (0, 4), (4, 0)])
def test_unpack_undoes_pack_along_any_axis(dtype, shape):
    x = codes_of(dtype, shape[0] * shape[1]).reshape(shape)
    assert_array_equal(ck.pack(x, axis=0), ck.pack(x.T).T)
    for axis in (0, 1):
        back = ck.unpack(ck.pack(x, axis), dtype, axis)
        assert back.dtype == x.dtype
        assert_array_equal(back.view("u1"), x.view("u1"))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ck.pack(np.zeros(4, "f2")), "only fp6, bf6, fp4, pk_int4 are packed, not fp16"),
        (lambda: ck.pack(codes_of(ck.fp6, 6)), "multiple of 4"),
        (lambda: ck.pack(codes_of(ck.fp4, 6), axis=1), "has no axis 1"),
        (lambda: ck.unpack(np.zeros(4, "u1"), ck.fp6), "4 bytes are no whole number of fp6"),
        (lambda: ck.unpack(codes_of(ck.fp4, 2), ck.fp4), "integers such as uint8, not as fp4"),
        (lambda: ck.scaled_type_convert(ck.fp16, 1.0, 2.0), "not from fp32 to fp16"),
        (lambda: ck.scaled_type_convert(ck.fp4, 1.0, np.uint8(127)), "bit_cast"),
    ],
)
def test_refusals_on_the_host(attempt, message):
    with pytest.raises(ck.Error, match=message):
        attempt()


@ck.kernel(block_size=64)
def through_packed_memory(x: ck.Tensor, packed: ck.Tensor, y: ck.Tensor, *, count):
    """Packs vectors into LDS and on into global memory, and reads single elements from LDS."""
    first, cells = ck.get_thread_id() * count, ck.shared(x.dtype, 64 * count)
    cells.store(first, x.data.load(first, count))
    ck.block_sync_lds()
    ck.Buffer(packed.data.view(x.dtype), 64 * count).store(first, (cells + first).load(0, count))
    for i in range(ck.get_thread_id(), 64 * count, 64):
        y[i] = cells[i]


@pytest.mark.parametrize(
    ("dtype", "count", "on"),
    [
        (ck.fp4, 2, BACKENDS[0]),
        (ck.pk_int4, 32, BACKENDS[0]),
        (ck.bf6, 4, BACKENDS[0]),
        (ck.fp6, 32, BACKENDS[0]),
        (ck.fp6, 16, BACKENDS[1]),
    ],
    ids=str,
)
def test_packed_memory_holds_what_the_host_packs(dtype, count, on):
    x = codes_of(dtype, 64 * count)
    packed, y = np.zeros_like(ck.pack(x)), np.zeros_like(x)
    assert not through_packed_memory.launch(x, packed, y, count=count, on=on).findings
    assert_array_equal(packed, ck.pack(x))
    assert_array_equal(y.view("u1"), x.view("u1"))


def run(body):
    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor):
        body(x.data.view(ck.fp4))

    return kernel.launch(np.zeros(256, np.uint8), on=ck.Emulator("gfx950", on_error="collect"))


def test_a_vector_that_starts_inside_a_byte_is_a_finding():
    (finding,) = run(lambda p: ck.insert_dummy_dep(p.load(ck.get_lane_id(), 2))).findings
    assert finding.kind == "assertion" and "multiple of 2" in finding.message
    assert not run(lambda p: ck.insert_dummy_dep(p.load(2 * ck.get_lane_id(), 2))).findings


SCALED, SPARSE = "v_mfma_scale_f32_16x16x128_f8f6f4", "v_smfmac_f32_16x16x32_f16"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda p: p + 3, "must be a multiple of 2"),
        (lambda p: p.store(0, 1.0), "stored in whole bytes"),
        (lambda p: p[0] + p[1], "no arithmetic on fp4"),
        (
            lambda p: ck.Buffer(p, 8).load_raw(ck.var(dtype=ck.ext_vector(ck.fp4, 8))),
            "cannot unpack",
        ),
        (lambda p: ck.mfma(SCALED, p.load(0, 32), p.load(0, 32), 0), "needs scale_a="),
        (lambda p: ck.mfma(SCALED, 1, 1, 0, scale_a=2.0, scale_b=127), r"ck.e8m0\(2.0\)"),
        (lambda p: ck.mfma(SCALED, p.load(0, 16), 1, 0), "takes a as fp4x32 per lane, not fp4x16"),
        (lambda p: ck.mfma(SPARSE, 1, 1, 0), "needs indices="),
        (lambda p: ck.mfma(SPARSE, 1, 1, 0, indices=4, scale_a=1), "takes no scale_a"),
        (lambda p: ck.mfma("v_mfma_f32_16x16x4_f32", 1, 1, 0, fp16_ovfl=True), "not modelled"),
    ],
)
def test_refusals_in_a_kernel(body, message):
    with pytest.raises(ck.KernelError, match=message):
        run(body)


@pytest.mark.parametrize("unwritten", [None, "scale_a", "scale_b"])
def test_an_unwritten_scale_is_found(unwritten):
    def body(p):
        scales = {"scale_a": 127, "scale_b": 127}
        if unwritten:
            scales[unwritten] = ck.shared(ck.e8m0, 64)[ck.get_lane_id()]
        d = ck.mfma(SCALED, p.load(0, 32), p.load(0, 32), 0, **scales)
        p.view(ck.fp32)[ck.get_lane_id()] = d[0]

    assert [finding.kind for finding in run(body).findings] == ["uninitialized"] * bool(unwritten)


@pytest.mark.parametrize("dtype", [ck.fp4, ck.e8m0, ck.pk_int4], ids=str)
def test_the_tools_take_these_types(dtype, tmp_path, capsys):
    @ck.kernel(block_size=64)
    def kernel(x: ck.Tensor, y: ck.Tensor):
        t = ck.get_thread_id()
        value = ck.where(t == 1, dtype(2), ck.warp_shuffle(x[t], t ^ 1))
        ck.probe("value", value)
        if t == 1:
            print(value)
        y[t] = value

    x = np.resize(np.float32([1, 4]), 64).astype(dtype.dtype)
    call, expected = kernel.bind(x, ck.empty(64, dtype)), [4, 2] + [4, 1] * 31
    run = call.run(ck.Emulator(nan_origin=True))
    assert not run.findings and "2" in capsys.readouterr().out
    assert run.outputs["y"].tolist() == run.probes["value"][0, 0].ravel().tolist() == expected
    call.record().save(tmp_path / "small.ckrun")
    recording = ck.load_recording(tmp_path / "small.ckrun")
    assert ck.crosscheck(call, "emulator", "compiled", recording).exact
    recording.outputs["y"][5] = 2
    assert "y[5] is 1" in str(ck.crosscheck(call, "emulator", recording))
