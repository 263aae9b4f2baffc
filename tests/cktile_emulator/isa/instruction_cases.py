"""Instructions and modifiers that C++ seldom reaches, each with a restatement in Python."""

import functools
import math

import ml_dtypes
import numpy as np

WORD = 0xFFFFFFFF


def signed(x, bits=32):
    return (x + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def split(x, width, is_signed=False):
    pieces = [x >> low & (1 << width) - 1 for low in range(0, 32, width)]
    return [signed(piece, width) for piece in pieces] if is_signed else pieces


def join(width, pieces):
    return sum((int(piece) % (1 << width)) << width * n for n, piece in enumerate(pieces))


def clip(x, low, high):
    return max(low, min(high, x))


def value(bits, dtype=np.float32):
    size = np.dtype(dtype).itemsize
    return float(np.array(bits % 256**size, f"u{size}").view(dtype))


def bits(x, dtype=np.float32):
    return int(np.array(x).astype(dtype).view(f"u{np.dtype(dtype).itemsize}"))


half, half_bits = (functools.partial(f, dtype=np.float16) for f in (value, bits))
double_bits = functools.partial(bits, dtype=np.float64)


def dot(a, b, width, is_signed):
    return sum(
        x * y for x, y in zip(split(a, width, is_signed), split(b, width, is_signed), strict=True)
    )


def distance(a, b, width, masked=False):
    pairs = zip(split(a, width), split(b, width), strict=True)
    return sum(abs(x - y) for x, y in pairs if y or not masked)


def permuted(a, b, c):
    source = split(b, 8) + split(a, 8)
    table = source + [255 * (source[n] >> 7) for n in (1, 3, 5, 7)] + [0, 255, 255, 255]
    return join(8, (table[selector & 15] for selector in split(c, 8)))


def directed(exact, direction):
    """The f32 next to an exact double, on the side of `direction`."""
    nearest = np.float32(exact)
    is_wrong_side = (float(nearest) - exact) * (direction - exact) < 0
    return bits(np.nextafter(nearest, np.float32(direction)) if is_wrong_side else nearest)


# In fixed point, by the Bailey-Borwein-Plouffe series.
ONE = 1 << 400
PI = sum(
    weight * ONE // (8 * k + offset) >> 4 * k
    for k in range(100)
    for weight, offset in ((4, 1), (-2, 4), (-1, 5), (-1, 6))
)


def two_over_pi(x, segment):
    skipped = 53 * segment + max(math.frexp(x)[1] + 1022 - 1077, 0)
    return math.ldexp((2 * ONE << skipped + 53) // PI % 2**53, -53 - skipped)


def in_mode(field, setting, text):
    return f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, {field}), {setting}; s_nop 1; {text}"


SMALL = "v_mul_f32 v6, v0, 1.0"
FP8, BF8 = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz

# a, b, c and d start in v0, v2, v4 and v6, and the result is v6. A tuple adds the lane's VCC bit.
INTEGER = {
    "v_bfe_i32 v6, v0, v2, v4": lambda a, b, c, d: (
        signed(signed(a) >> b % 32, c % 32) if c % 32 else 0
    ),
    "v_bfm_b32 v6, v0, v2": lambda a, b, c, d: (1 << a % 32) - 1 << b % 32,
    "v_alignbyte_b32 v6, v0, v2, v4": lambda a, b, c, d: (a << 32 | b) >> 8 * (c % 4),
    "v_and_b32 v4, 0x0f0f0f0f, v4; v_perm_b32 v6, v0, v2, v4": lambda a, b, c, d: permuted(a, b, c),
    "v_xad_u32 v6, v0, v2, v4": lambda a, b, c, d: (a ^ b) + c,
    "v_xnor_b32 v6, v0, v2": lambda a, b, c, d: ~(a ^ b),
    "v_ffbh_i32 v6, v0": lambda a, b, c, d: (
        -1 if a in (0, WORD) else 32 - max(signed(a), ~signed(a)).bit_length()
    ),
    "v_med3_i32 v6, v0, v2, v4": lambda a, b, c, d: sorted(map(signed, (a, b, c)))[1],
    "v_med3_u16 v6, v0, v2, v4 op_sel:[1,0,0,1]": lambda a, b, c, d: join(
        16, (d, sorted((a >> 16, b % 65536, c % 65536))[1])
    ),
    "v_mad_i32_i24 v6, v0, v2, v4": lambda a, b, c, d: signed(a, 24) * signed(b, 24) + c,
    "v_mul_hi_u32_u24 v6, v0, v2": lambda a, b, c, d: a % 2**24 * (b % 2**24) >> 32,
    ".long 0x520c04ff, 0xffffaaab": lambda a, b, c, d: b * 0xAAAB % 65536,  # v_mul_lo_u16
    "v_mad_u16 v6, v0, v2, v4": lambda a, b, c, d: join(16, (a * b + c, d >> 16)),
    "v_mad_legacy_u16 v6, v0, v2, v4": lambda a, b, c, d: (a * b + c) % 65536,
    "v_mad_i32_i16 v6, v0, v2, v4 op_sel:[0,1,0,0] clamp": lambda a, b, c, d: clip(
        signed(a, 16) * signed(b >> 16, 16) + signed(c), -(2**31), 2**31 - 1
    ),
    "v_subrev_co_u32 v6, vcc, v0, v2": lambda a, b, c, d: (b - a, b < a),
    "v_cmp_lt_u32 vcc, v4, v6; s_nop 1; v_subbrev_co_u32 v6, vcc, v0, v2, vcc": lambda a, b, c, d: (
        b - a - (c < d),
        b < a + (c < d),
    ),
    "v_sad_u8 v6, v0, v2, v4": lambda a, b, c, d: distance(a, b, 8) + c,
    "v_sad_hi_u8 v6, v0, v2, v4": lambda a, b, c, d: (distance(a, b, 8) << 16) + c,
    "v_sad_u16 v6, v0, v2, v4": lambda a, b, c, d: distance(a, b, 16) + c,
    "v_sad_u32 v6, v0, v2, v4": lambda a, b, c, d: abs(a - b) + c,
    "v_msad_u8 v6, v0, v2, v4": lambda a, b, c, d: distance(a, b, 8, masked=True) + c,
    "v_lerp_u8 v6, v0, v2, v4": lambda a, b, c, d: join(
        8,
        (
            (x + y + z % 2) // 2
            for x, y, z in zip(split(a, 8), split(b, 8), split(c, 8), strict=True)
        ),
    ),
    "v_dot4c_i32_i8 v6, v0, v2": lambda a, b, c, d: dot(a, b, 8, True) + d,
    "v_dot8_u32_u4 v6, v0, v2, v4": lambda a, b, c, d: dot(a, b, 4, False) + c,
    "v_dot2_i32_i16 v6, v0, v2, v4 clamp": lambda a, b, c, d: clip(
        dot(a, b, 16, True) + signed(c), -(2**31), 2**31 - 1
    ),
    "v_cvt_pk_i16_i32 v6, v0, v2": lambda a, b, c, d: join(
        16, (clip(signed(x), -32768, 32767) for x in (a, b))
    ),
    "v_sat_pk_u8_i16 v6, v0": lambda a, b, c, d: join(
        8, (clip(x, 0, 255) for x in split(a, 16, True))
    ),
    "v_pk_sub_i16 v6, v0, v2 op_sel:[1,0] op_sel_hi:[0,0] clamp": lambda a, b, c, d: join(
        16, (clip(x - signed(b, 16), -32768, 32767) for x in split(a, 16, True)[::-1])
    ),
    "v_pk_mov_b32 v[6:7], v[0:1], v[2:3] op_sel:[0,0]; v_sub_u32 v6, v6, v7": lambda a, b, c, d: (
        a - b
    ),
    "v_swap_b32 v0, v6; v_sub_u32 v6, v6, v0": lambda a, b, c, d: a - d,
    "v_accvgpr_write_b32 a3, v2; v_accvgpr_mov_b32 a1, a3; v_accvgpr_read_b32 v6, a1": (
        lambda a, b, c, d: b
    ),
    "v_add_u32_sdwa v6, sext(v0), v2 dst_sel:BYTE_1 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_3 "
    "src1_sel:WORD_1": lambda a, b, c, d: d & ~0xFF00 | ((a >> 24) + (b >> 16)) % 256 << 8,
    "v_mov_b32_sdwa v6, sext(v0) dst_sel:DWORD src0_sel:BYTE_2": lambda a, b, c, d: signed(
        a >> 16, 8
    ),
    "v_not_b32_sdwa v6, v0 dst_sel:BYTE_2 dst_unused:UNUSED_SEXT": lambda a, b, c, d: (
        signed(~a, 8) << 16
    ),
    "v_cmp_gt_i32_sdwa vcc, sext(v0), v2 src0_sel:WORD_0 src1_sel:BYTE_1": lambda a, b, c, d: (
        d,
        signed(a, 16) > b >> 8 & 255,
    ),
    "s_mov_b64 s[20:21], exec; v_cmpx_lt_u32 vcc, v0, v2; "
    "v_mov_b32 v6, 7; s_mov_b64 exec, s[20:21]": (lambda a, b, c, d: (7 if a < b else d, a < b)),
    "v_cvt_f32_ubyte2 v6, v0": lambda a, b, c, d: bits(a >> 16 & 255),
    "v_cvt_off_f32_i4 v6, v0": lambda a, b, c, d: bits(signed(a, 4) / 16),
    "v_and_b32 v0, 0x7f7f7f7f, v0; v_cvt_f32_bf8_sdwa v6, v0 src0_sel:BYTE_2": (
        lambda a, b, c, d: bits(value(a >> 16 & 127, BF8))
    ),
    "v_and_b32 v0, 0x807fffff, v0; " + in_mode("4, 2", 0, SMALL): lambda a, b, c, d: a & 1 << 31,
    "v_and_b32 v0, 0x807fffff, v0; " + in_mode("4, 2", 3, SMALL): lambda a, b, c, d: a & 0x807FFFFF,
    in_mode("4, 4", 6, "s_getreg_b32 s20, hwreg(HW_REG_MODE, 0, 10); v_mov_b32 v6, s20"): (
        lambda a, b, c, d: 0x360
    ),
}

# The same, on finite f32 operands.
SINGLE = {
    "v_fmamk_f32 v6, v0, 0x41000000, v2": lambda a, b, c, d: bits(a * 8 + b),
    "v_fmaak_f32 v6, 2.0, v2, 0x41000000": lambda a, b, c, d: bits(2 * b + 8),
    "v_subrev_f32_e64 v6, -|v0|, v2 clamp": lambda a, b, c, d: bits(clip(b + abs(a), 0, 1)),
    "v_med3_f32 v6, v0, v2, v4": lambda a, b, c, d: bits(sorted((a, b, c))[1]),
    "v_fract_f32 v6, v0": lambda a, b, c, d: bits(a % 1),
    "v_frexp_mant_f32 v6, v0": lambda a, b, c, d: bits(math.frexp(a)[0]),
    "v_frexp_exp_i32_f32 v6, v0": lambda a, b, c, d: math.frexp(a)[1],
    "v_cvt_rpi_i32_f32 v6, v0": lambda a, b, c, d: math.floor(a + 0.5),
    "v_cvt_flr_i32_f32 v6, v0": lambda a, b, c, d: math.floor(a),
    "v_cvt_u32_f32 v6, v0": lambda a, b, c, d: max(int(a), 0),
    "v_sin_f32 v6, v0": lambda a, b, c, d: bits(math.sin(math.tau * math.remainder(a, 1))),
    "v_cos_f32 v6, v0": lambda a, b, c, d: bits(math.cos(math.tau * math.remainder(a, 1))),
    "v_cvt_pknorm_i16_f32 v6, v0, v2": lambda a, b, c, d: join(
        16, (round(clip(x, -1, 1) * 32767) for x in (a, b))
    ),
    "v_cvt_pk_fp8_f32 v6, v0, v2 op_sel:[0,0,1]": lambda a, b, c, d: join(
        8, (bits(d), bits(d) >> 8, bits(a, FP8), bits(b, FP8))
    ),
    in_mode("23, 1", 1, "v_mul_f32 v0, 0x46000000, v0; v_cvt_f16_f32 v6, v0"): (
        lambda a, b, c, d: half_bits(clip(a * 8192, -65504, 65504))
    ),
    in_mode("0, 2", 1, "v_mul_f32 v6, v0, v2"): lambda a, b, c, d: directed(a * b, math.inf),
    in_mode("0, 2", 2, "v_mul_f32 v6, v0, v2"): lambda a, b, c, d: directed(a * b, -math.inf),
    in_mode("0, 2", 3, "v_mul_f32 v6, v0, v2"): lambda a, b, c, d: directed(a * b, 0),
    "v_cvt_f64_f32 v[0:1], v0; v_ldexp_f64 v[0:1], v[0:1], 60; "
    "v_trig_preop_f64 v[6:7], v[0:1], 2": (
        lambda a, b, c, d: double_bits(two_over_pi(a * 2**60, 2))
    ),
}

# The same, on pairs of finite f16: each operand is (low, high).
HALVES = {
    "v_pk_fma_f16 v6, v0, v2, v4 op_sel:[1,0,0] neg_lo:[0,1,0] neg_hi:[0,0,1]": lambda a, b, c, d: (
        join(16, map(half_bits, (a[1] * -b[0] + c[0], a[1] * b[1] - c[1])))
    ),
    "v_pk_add_f16 v6, v0, 2.0 op_sel_hi:[1,0]": lambda a, b, c, d: join(
        16, (half_bits(x + 2) for x in a)
    ),
    "v_fma_f16 v6, v0, v2, v4 op_sel:[0,1,0,1]": lambda a, b, c, d: join(
        16, map(half_bits, (d[0], a[0] * b[1] + c[0]))
    ),
    "v_mac_f16 v6, v0, v2": lambda a, b, c, d: half_bits(half(half_bits(a[0] * b[0])) + d[0]),
    "v_fma_mix_f32 v6, -v0, |v2|, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]": (
        lambda a, b, c, d: bits(-a[1] * abs(b[0]) + 1)
    ),
    "v_fma_mixhi_f16 v6, v0, v2, v4 op_sel_hi:[1,1,1]": lambda a, b, c, d: join(
        16, map(half_bits, (d[0], np.float32(a[0] * b[0] + c[0])))
    ),
    "v_dot2_f32_f16 v6, v0, v2, 4.0": lambda a, b, c, d: bits(a[0] * b[0] + a[1] * b[1] + 4),
    "v_pack_b32_f16 v6, -v0, v2 op_sel:[1,0,0]": lambda a, b, c, d: join(
        16, map(half_bits, (-a[1], b[0]))
    ),
    "v_max_f16_sdwa v6, -v0, v2 dst_sel:WORD_1 dst_unused:UNUSED_PAD "
    "src0_sel:WORD_1 src1_sel:WORD_0": (lambda a, b, c, d: half_bits(max(-a[1], b[0])) << 16),
}


def within_row(lane, source):
    return source if source // 16 == lane // 16 else None


# The lane whose v0 each lane gets: None leaves v6 as it was, and -1 gives zero.
DPP = "v_mov_b32_dpp v6, v0 "
LANES = {
    DPP + "quad_perm:[2,0,3,3]": lambda l: l // 4 * 4 + (2, 0, 3, 3)[l % 4],
    DPP + "row_shl:3": lambda l: within_row(l, l + 3),
    DPP + "row_shr:5 bound_ctrl:1": lambda l: l - 5 if l % 16 >= 5 else -1,
    DPP + "row_ror:3 row_mask:0x5": lambda l: None if l & 16 else l // 16 * 16 + (l - 3) % 16,
    DPP + "row_mirror bank_mask:0x3": lambda l: l // 16 * 16 + 15 - l % 16 if l % 16 < 8 else None,
    DPP + "row_half_mirror": lambda l: l // 8 * 8 + 7 - l % 8,
    DPP + "row_newbcast:6": lambda l: l // 16 * 16 + 6,
    DPP + "wave_shl:1": lambda l: l + 1 if l < 63 else None,
    DPP + "wave_ror:1": lambda l: (l - 1) % 64,
    f"s_mov_b32 exec_lo, -3; {DPP}wave_shr:1; s_mov_b32 exec_lo, -1": lambda l: (
        l - 1 if l > 2 else None
    ),
    "ds_swizzle_b32 v6, v0 offset:swizzle(SWAP,8)": lambda l: l + (-8 if l & 8 else 8),
    "ds_swizzle_b32 v6, v0 offset:swizzle(REVERSE,16)": lambda l: l // 16 * 16 + 15 - l % 16,
    "ds_swizzle_b32 v6, v0 offset:swizzle(BROADCAST,8,5)": lambda l: l // 8 * 8 + 5,
    "ds_swizzle_b32 v6, v0 offset:swizzle(QUAD_PERM,1,1,0,2)": lambda l: (
        l // 4 * 4 + (1, 1, 0, 2)[l % 4]
    ),
    "ds_swizzle_b32 v6, v0 offset:swizzle(ROTATE,0,3)": lambda l: l // 32 * 32 + (l + 3) % 32,
    "v_mbcnt_lo_u32_b32 v2, -1, 0; v_mbcnt_hi_u32_b32 v2, -1, v2; v_lshlrev_b32 v2, 2, v2; "
    "ds_permute_b32 v6, v2, v0 offset:28": lambda l: (l - 7) % 64,
    "v_readlane_b32 s20, v0, 40; s_nop 1; v_writelane_b32 v6, s20, 3": lambda l: (
        40 if l == 3 else None
    ),
}

# 64-bit a, b and d are in s[10:11], s[12:13] and s[16:17]. Gives d, or d and SCC.
LONG = 2**64 - 1
SCALAR = {
    "s_subb_u32 s16, s10, s12": lambda a, b, d, scc: (a - b - scc, a % 2**32 < b % 2**32 + scc),
    "s_add_i32 s16, s10, s12": lambda a, b, d, scc: (a + b, signed(a) + signed(b) != signed(a + b)),
    "s_addk_i32 s16, 0x8001": lambda a, b, d, scc: (d - 32767, signed(d) - 32767 < -(2**31)),
    "s_mulk_i32 s16, 0xfffd": lambda a, b, d, scc: (d * -3, scc),
    "s_cmovk_i32 s16, 0xfff0": lambda a, b, d, scc: (-16 if scc else d, scc),
    "s_cmpk_lt_u32 s10, 0xfff0": lambda a, b, d, scc: (d, a % 2**32 < 0xFFF0),
    "s_cmpk_ge_i32 s10, 0xfff0": lambda a, b, d, scc: (d, signed(a) >= -16),
    "s_lshl3_add_u32 s16, s10, s12": lambda a, b, d, scc: (
        8 * a + b,
        8 * (a & WORD) + (b & WORD) > WORD,
    ),
    "s_min_u32 s16, s10, s12": lambda a, b, d, scc: (min(a & WORD, b & WORD), a & WORD < b & WORD),
    "s_absdiff_i32 s16, s10, s12": lambda a, b, d, scc: (abs(signed(a - b)), signed(a - b) != 0),
    "s_pack_lh_b32_b16 s16, s10, s12": lambda a, b, d, scc: (join(16, (a, b >> 16)), scc),
    "s_bitcmp1_b64 s[10:11], s12": lambda a, b, d, scc: (d, a >> b % 64 & 1),
    "s_flbit_i32_i64 s16, s[10:11]": lambda a, b, d, scc: (
        -1 if a in (0, LONG) else 64 - max(signed(a, 64), ~signed(a, 64)).bit_length(),
        scc,
    ),
    "s_bcnt0_i32_b64 s16, s[10:11]": lambda a, b, d, scc: (64 - a.bit_count(), a != LONG),
    "s_ff0_i32_b32 s16, s10": lambda a, b, d, scc: (f"{a & WORD:032b}"[::-1].find("0"), scc),
    "s_quadmask_b64 s[16:17], s[10:11]": lambda a, b, d, scc: (
        join(1, (a >> 4 * n & 15 != 0 for n in range(16))),
        a != 0,
    ),
    "s_wqm_b64 s[16:17], s[10:11]": lambda a, b, d, scc: (
        join(4, (15 * (a >> 4 * n & 15 != 0) for n in range(16))),
        a != 0,
    ),
    "s_bitreplicate_b64_b32 s[16:17], s10": lambda a, b, d, scc: (
        join(2, (3 * (a >> n & 1) for n in range(32))),
        scc,
    ),
    "s_bitset0_b64 s[16:17], s10": lambda a, b, d, scc: (d & ~(1 << a % 64), scc),
    "s_bfm_b64 s[16:17], s10, s12": lambda a, b, d, scc: ((1 << a % 64) - 1 << b % 64, scc),
    "s_bfe_i64 s[16:17], s[10:11], 0x280005": lambda a, b, d, scc: (
        signed(a >> 5, 40),
        signed(a >> 5, 40) != 0,
    ),
    "s_mov_b64 exec, s[12:13]; s_andn1_saveexec_b64 s[20:21], s[10:11]; s_mov_b64 s[16:17], exec; "
    "s_mov_b64 exec, 1": lambda a, b, d, scc: (~a & b, ~a & b != 0),
    "s_mov_b32 m0, 2; s_nop 0; s_movrels_b64 s[16:17], s[10:11]": lambda a, b, d, scc: (b, scc),
    "s_mov_b32 m0, 6; s_nop 0; s_movreld_b32 s10, s12": lambda a, b, d, scc: (b, scc),
    "s_mov_b64 vcc, s[10:11]; s_mov_b32 s16, src_vccz": lambda a, b, d, scc: (a == 0, scc),
}

# Each thread has 8 bytes that hold d: in LDS at v1, and globally at v[8:9]. Gives what they hold
# afterwards, and v6.
MEMORY = {
    "ds_inc_rtn_u32 v6, v1, v0": lambda a, b, d: (0 if d >= a else d + 1, d),
    "ds_dec_u32 v1, v0": lambda a, b, d: (a if d == 0 or d > a else d - 1, d),
    "ds_rsub_u32 v1, v0": lambda a, b, d: (a - d, d),
    "ds_min_rtn_i32 v6, v1, v0": lambda a, b, d: (min(signed(a), signed(d)), d),
    "ds_mskor_b32 v1, v0, v2": lambda a, b, d: (d & ~a | b, d),
    "ds_cmpst_rtn_b32 v6, v1, v0, v2": lambda a, b, d: (b if d == a else d, d),
    "ds_write_b8_d16_hi v1, v0 offset:1": lambda a, b, d: (d & ~0xFF00 | a >> 8 & 0xFF00, d),
    "ds_read_i8_d16_hi v6, v1 offset:2": lambda a, b, d: (d, signed(d >> 16, 8) << 16),
    "ds_read_i16 v6, v1 offset:2": lambda a, b, d: (d, signed(d) >> 16),
    "global_atomic_umax v6, v[8:9], v0, off sc0": lambda a, b, d: (max(a, d), d),
    "global_atomic_sub v[8:9], v0, off": lambda a, b, d: (d - a, d),
    "v_mov_b32 v3, v0; flat_atomic_cmpswap v6, v[8:9], v[2:3] sc0": lambda a, b, d: (
        b if d == a else d,
        d,
    ),
    "global_load_sbyte_d16 v6, v[8:9], off offset:3": lambda a, b, d: (
        d,
        signed(d >> 24, 8) & 0xFFFF,
    ),
    "global_store_short_d16_hi v[8:9], v0, off": lambda a, b, d: (d & ~0xFFFF | a >> 16, d),
}
