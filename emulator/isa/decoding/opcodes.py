"""Opcode numbers, as in chapter 13 of AMD's CDNA ISA guides, under the mnemonics that LLVM uses.

In a table, a number is the opcode of the name after it, and further names count up from there.
`{a,b}` stands for each of its choices in turn. Operand types follow from a name: its one type
holds for all operands, and of two the first is the result's. `name:result=source,...` says
otherwise.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from cktile_common.targets import GFX90A, GFX942, GFX950, Target

_ORDERS = "{eq,lg,gt,ge,lt,le}"
_FLOAT_TESTS = "{f,lt,eq,le,gt,lg,ge,o,u,nge,nlg,ngt,nle,neq,nlt,tru}"
_INTEGER_TESTS = "{f,lt,eq,le,gt,ne,ge,t}"
_ATOMICS = "{swap,cmpswap,add,sub,smin,umin,smax,umax,and,or,xor,inc,dec}"
_LOGIC = "{and,or,xor,andn2,orn2,nand,nor,xnor}"
_FLOAT8_PAIRS = "{bf8,fp8}_{bf8,fp8}"
_VECTOR_MEMORY = f"""
    16 load_{{ubyte,sbyte,ushort,sshort}} load_dword{{,x2,x3,x4}} store_{{byte,short}}{{,_d16_hi}}
    store_dword{{,x2,x3,x4}} load_{{ubyte,sbyte,short}}_d16{{,_hi}}
    64 atomic_{_ATOMICS} atomic_add_f32 atomic_pk_add_f16 atomic_{{add,min,max}}_f64
    96 atomic_{_ATOMICS}_x2"""


def _lds_atomics(rtn: str, n: int) -> str:
    return (
        f"{{add,sub,rsub,inc,dec}}{rtn}_u{n} {{min,max}}{rtn}_i{n} {{min,max}}{rtn}_u{n} "
        f"{{and,or,xor,mskor}}{rtn}_b{n} {'wrxchg' if rtn else 'write'}{{,2,2st64}}{rtn}_b{n} "
        f"cmpst{rtn}_{{b,f}}{n} {{min,max}}{rtn}_f{n}"
    )


_FAMILY = {
    "SOP2": f"""
        0 {{add,sub}}_u32 {{add,sub}}_i32 {{addc,subb}}_u32 {{min,max}}_{{i,u}}32
        cselect_b{{32,64}} {_LOGIC}_b{{32,64}} lshl_b32 lshl_b64:b64=b64,b32 lshr_b32
        lshr_b64:b64=b64,b32 ashr_i32 ashr_i64:i64=i64,b32 bfm_b32 bfm_b64:b64=b32,b32 mul_i32
        bfe_{{u,i}}32 bfe_u64:u64=u64,b32 bfe_i64:i64=i64,b32 cbranch_g_fork:=b64,b64 absdiff_i32
        rfe_restore_b64:=b64,b32 mul_hi_{{u,i}}32 lshl{{1,2,3,4}}_add_u32
        pack_{{ll,lh,hh}}_b32_b16:b32=b32,b32""",
    "SOPK": f"""
        0 movk_i32 cmovk_i32 cmpk_{_ORDERS}_i32 cmpk_{_ORDERS}_u32 addk_i32 mulk_i32
        cbranch_i_fork:b64= getreg_b32 setreg_b32 20 setreg_imm32_b32 call_b64""",
    "SOP1": f"""
        0 {{mov,cmov,not,wqm,brev}}_b{{32,64}} {{bcnt0,bcnt1,ff0,ff1,flbit}}_i32_b{{32,64}}
        flbit_i32 flbit_i32_i64 sext_i32_i{{8,16}}:i32=b32 bitset0_b32 bitset0_b64:b64=b32
        bitset1_b32 bitset1_b64:b64=b32 getpc_b64:b64= setpc_b64:=b64 swappc_b64 rfe_b64:=b64
        {_LOGIC}_saveexec_b64 {{quadmask,movrels,movreld}}_b{{32,64}} cbranch_join:=b32 48 abs_i32
        50 set_gpr_idx_idx:=b32 {{andn1,orn1}}_saveexec_b64 andn{{1,2}}_wrexec_b64
        bitreplicate_b64_b32""",
    "SOPC": f"""
        0 cmp_{_ORDERS}_i32 cmp_{_ORDERS}_u32 bitcmp{{0,1}}_b32 bitcmp{{0,1}}_b64:=b64,b32
        setvskip:=b32,b32 set_gpr_idx_on:=b32 cmp_{{eq,lg}}_u64""",
    "SOPP": """
        0 nop endpgm branch wakeup cbranch_{scc0,scc1,vccz,vccnz,execz,execnz} barrier setkill
        waitcnt sethalt sleep setprio sendmsg sendmsghalt trap icache_inv {inc,dec}perflevel
        ttracedata cbranch_cdbg{sys,user,sys_or_user,sys_and_user} endpgm_saved
        set_gpr_idx_{off,mode}""",
    "SMEM": f"""
        0 load_dword{{,x2,x4,x8,x16}} scratch_load_dword{{,x2,x4}}
        buffer_load_dword{{,x2,x4,x8,x16}} 16 store_dword{{,x2,x4}}
        21 {{scratch,buffer}}_store_dword{{,x2,x4}} 32 dcache_{{inv,wb}} dcache_{{inv,wb}}_vol
        memtime memrealtime 64 buffer_atomic_{_ATOMICS} 96 buffer_atomic_{_ATOMICS}_x2
        128 atomic_{_ATOMICS} 160 atomic_{_ATOMICS}_x2""",
    "VOP2": """
        0 cndmask_b32 {add,sub,subrev}_f32 fmac_f64 mul_f32 mul{,_hi}_i32_i24 mul{,_hi}_u32_u24
        {min,max}_f32 {min,max}_i32 {min,max}_u32 lshrrev_b32 ashrrev_i32 {lshlrev,and,or,xor}_b32
        25 {add,sub,subrev,addc,subb,subbrev}_co_u32 {add,sub,subrev,mul,mac,madmk,madak}_f16
        {add,sub,subrev,mul_lo}_u16 {lshl,lshr}rev_b16 ashrrev_i16 {max,min}_f16 {max,min}_{u,i}16
        ldexp_f16:f16=f16,i16 {add,sub,subrev}_u32 dot2c_f32_f16 dot2c_i32_i16 dot4c_i32_i8
        dot8c_i32_i4 fmac_f32 pk_fmac_f16 xnor_b32""",
    "VOP1": """
        0 nop:= mov_b32 readfirstlane_b32 cvt_i32_f64 cvt_f64_i32 cvt_f32_{i,u}32 cvt_{u,i}32_f32
        10 cvt_f16_f32 cvt_f32_f16 cvt_{rpi,flr}_i32_f32 cvt_off_f32_i4 cvt_f32_f64 cvt_f64_f32
        cvt_f32_ubyte{0,1,2,3}:f32=u32 cvt_u32_f64 cvt_f64_u32 {trunc,ceil,rndne,floor}_f64
        {fract,trunc,ceil,rndne,floor,exp,log,rcp,rcp_iflag,rsq}_f32 {rcp,rsq}_f64 sqrt_f{32,64}
        {sin,cos}_f32 {not,bfrev}_b32 ffbh_u32 ffbl_b32 ffbh_i32 frexp_exp_i32_f64
        {frexp_mant,fract}_f64 frexp_exp_i32_f32 frexp_mant_f32 clrexcp:=
        57 cvt_f16_{u,i}16 cvt_{u,i}16_f16 {rcp,sqrt,rsq,log,exp,frexp_mant}_f16 frexp_exp_i16_f16
        {floor,ceil,trunc,rndne,fract,sin,cos}_f16 {exp,log}_legacy_f32 cvt_norm_{i,u}16_f16
        sat_pk_u8_i16:u16=b32 81 swap_b32 accvgpr_mov_b32""",
    "VOPC": f"""
        16 cmp{{,x}}_class_f32:=f32,u32 cmp{{,x}}_class_f64:=f64,u32 cmp{{,x}}_class_f16:=f16,u32
        32 cmp{{,x}}_{_FLOAT_TESTS}_f16 cmp{{,x}}_{_FLOAT_TESTS}_f32 cmp{{,x}}_{_FLOAT_TESTS}_f64
        160 """
    + " ".join(
        f"{test}_{_INTEGER_TESTS}_{sign}{bits}"
        for bits in (16, 32, 64)
        for test in ("cmp", "cmpx")
        for sign in "iu"
    ),
    "VOP3": """
        450 mad_i32_i24:i32=i24,i24,i32 mad_u32_u24:u32=u24,u24,u32 cube{id,sc,tc,ma}_f32
        bfe_{u,i}32 bfi_b32 fma_f{32,64} lerp_u8:u32=u32,u32,u32 align{bit,byte}_b32
        {min3,max3,med3}_{f,i,u}32 sad_{u8,hi_u8,u16,u32}:u32=u32,u32,u32
        cvt_pk_u8_f32:u32=f32,u32,u32 div_{fixup,scale,fmas}_f{32,64} msad_u8:u32=u32,u32,u32
        {qsad,mqsad}_pk_u16_u8:u64=u64,u32,u64 488 mad_u64_u32:u64=u32,u32,u64
        mad_i64_i32:i64=i32,i32,i64 mad_legacy_{f,u,i}16 perm_b32 {fma,div_fixup}_legacy_f16
        cvt_pkaccum_u8_f32:u32=f32,u32 mad_u32_u16:u32=u16,u16,u32 mad_i32_i16:i32=i16,i16,i32
        xad_u32 {min3,max3,med3}_{f,i,u}16 {lshl_add,add_lshl,add3}_u32 {lshl_or,and_or,or3}_b32
        mad_{f,u,i}16 {fma,div_fixup}_f16
        640 {add,mul,min,max}_f64 ldexp_f64:f64=f64,i32 mul_{lo,hi}_u32 mul_hi_i32
        ldexp_f32:f32=f32,i32 {read,write}lane_b32 {bcnt,mbcnt_lo,mbcnt_hi}_u32_b32
        655 {lshl,lshr}rev_b64:b64=b32,b64 ashrrev_i64:i64=b32,i64 trig_preop_f64:f64=f64,u32
        bfm_b32 cvt_{pknorm_i16,pknorm_u16,pkrtz_f16}_f32:b32=f32,f32 cvt_pk_u16_u32:b32=u32,u32
        cvt_pk_i16_i32:b32=i32,i32 cvt_pknorm_{i,u}16_f16:b32=f16,f16
        668 {add,sub}_i32 {add,sub}_i16 pack_b32_f16 mul_legacy_f32""",
    "VOP3P": """
        0 pk_mad_i16:i16=i16,i16,i16 pk_mul_lo_u16 pk_{add,sub}_i16 pk_{lshl,lshr}rev_b16
        pk_{ashrrev,max,min}_i16 pk_mad_u16:u16=u16,u16,u16 pk_{add,sub,max,min}_u16
        pk_fma_f16:f16=f16,f16,f16 pk_{add,mul,min,max}_f16 32 fma_mix_f32:f32=f16,f16,f16
        fma_mix{lo,hi}_f16:f16=f16,f16,f16 dot2_f32_f16:f32=f16,f16,f32
        38 dot2_i32_i16:i32=i16,i16,i32 dot2_u32_u16:u32=u16,u16,u32 dot4_i32_i8:i32=i8,i8,i32
        dot4_u32_u8:u32=u8,u8,u32 dot8_i32_i4:i32=i4,i4,i32 dot8_u32_u4:u32=u4,u4,u32
        48 pk_fma_f32:f32=f32,f32,f32 pk_{mul,add}_f32 pk_mov_b32
        88 accvgpr_{read,write}_b32:b32=b32""",
    "DS": f"""
        0 {_lds_atomics("", 32)} nop add_f32 29 write_addtid_b32 write_b{{8,16}}
        {_lds_atomics("_rtn", 32)} wrap_rtn_b32 add_rtn_f32 read{{,2,2st64}}_b32 read_{{i,u}}8
        read_{{i,u}}16 {{swizzle,permute,bpermute}}_b32 {_lds_atomics("", 64)}
        write_b{{8,16}}_d16_hi read_{{u8,i8,u16}}_d16{{,_hi}} add_f64 96 {_lds_atomics("_rtn", 64)}
        118 read{{,2,2st64}}_b64 124 add_rtn_f64 126 condxchg32_rtn_b64 182 read_addtid_b32
        222 write_b{{96,128}} 254 read_b{{96,128}}""",
    "MUBUF": "0 {load,store}_format_{x,xy,xyz,xyzw} 40 wbl2 " + _VECTOR_MEMORY,
    "FLAT": _VECTOR_MEMORY,
    "MTBUF": "0 {load,store}_format_{x,xy,xyz,xyzw} {load,store}_format_d16_{x,xy,xyz,xyzw}",
}

_CDNA2 = {
    "VOP2": "22 {mac,madmk,madak}_f32",
    "VOP3": "448 mad_legacy_f32 mad_f32",
    "VOP3P": """
        64 mfma_f32_{32x32,16x16,4x4}x1f32 68 mfma_f32_{32x32x2,16x16x4}f32
        72 mfma_f32_{32x32,16x16,4x4}x4f16 76 mfma_f32_{32x32x8,16x16x16}f16
        80 mfma_i32_{32x32,16x16,4x4}x4i8 84 mfma_i32_{32x32x8,16x16x16}i8
        99 mfma_f32_{32x32x4,16x16x4,4x4x4,32x32x8,16x16x16}bf16_1k mfma_f32_{32x32,16x16}x2bf16
        107 mfma_f32_{4x4x2,32x32x4,16x16x8}bf16 mfma_f64_{16x16,4x4}x4f64""",
    "MUBUF": "41 invl2 62 wbinvl1{,_vol}",
}

_BLOCKED = "{32x32x4_2b,16x16x4_4b,4x4x4_16b}"
_SINCE_CDNA3 = {
    "VOP2": "23 {fmamk,fmaak}_f32",
    "VOP1": "56 mov_b64 84 cvt_f32_{fp8,bf8}:f32=b32 cvt_pk_f32_{fp8,bf8}:b64=b32",
    "VOP3": """
        520 lshl_add_u64:u64=u64,u32,u64 674 cvt_pk_{fp8,bf8}_f32:b32=f32,f32
        cvt_sr_{fp8,bf8}_f32:b32=f32,u32""",
    "VOP3P": f"""
        64 mfma_f32_{{32x32x1_2b,16x16x1_4b,4x4x1_16b}}_f32 68 mfma_f32_{{32x32x2,16x16x4}}_f32
        72 mfma_f32_{_BLOCKED}_f16 76 mfma_f32_{{32x32x8,16x16x16}}_f16 80 mfma_i32_{_BLOCKED}_i8
        86 mfma_i32_{{32x32x16,16x16x32}}_i8 93 mfma_f32_{_BLOCKED}_bf16
        mfma_f32_{{32x32x8,16x16x16}}_bf16 smfmac_f32_16x16x32_f16 100 smfmac_f32_32x32x16_f16
        102 smfmac_f32_16x16x32_bf16 104 smfmac_f32_32x32x16_bf16 106 smfmac_i32_16x16x64_i8
        108 smfmac_i32_32x32x32_i8 110 mfma_f64_{{16x16x4,4x4x4_4b}}_f64
        mfma_f32_{{16x16x32,32x32x16}}_{_FLOAT8_PAIRS}
        smfmac_f32_{{16x16x64,32x32x32}}_{_FLOAT8_PAIRS}""",
    "DS": "23 pk_add_{f16,bf16} 183 pk_add_rtn_{f16,bf16}",
    "MUBUF": "41 inv",
    "FLAT": "38 load_lds_{ubyte,sbyte,ushort,sshort,dword} 82 atomic_pk_add_bf16",
}

_CDNA3 = {"VOP3P": "62 mfma_f32_{16x16x8,32x32x4}_xf32"}

_CDNA4 = {
    "VOP2": "22 dot2c_f32_bf16",
    "VOP1": "88 prng_b32 permlane{16,32}_swap_b32 cvt_f32_bf16",
    "VOP3": """
        563 bitop3_b{16,32} 613 ashr_pk_{i,u}8_i32:u16=i32,i32,u32
        cvt_pk_{f16,bf16}_f32:b32=f32,f32 678 cvt_sr_{f16,bf16}_f32:b32=f32,u32
        {minimum3,maximum3}_f32:f32=f32,f32,f32""",
    "VOP3P": """
        26 dot2_f32_bf16:f32=bf16,bf16,f32 pk_{minimum3,maximum3}_f16:f16=f16,f16,f16
        45 mfma_f32_{16x16x128,32x32x64}_f8f6f4 53 mfma_f32_16x16x32_bf16 mfma_i32_16x16x64_i8
        mfma_f32_32x32x16_bf16 mfma_i32_32x32x32_i8 84 mfma_f32_{16x16x32,32x32x16}_f16""",
    "DS": "224 read_b64_tr_b4 read_b96_tr_b6 read_b64_tr_b{8,16}",
    "MUBUF": "82 atomic_pk_add_bf16",
    "FLAT": "125 load_lds_dword{x4,x3}",
}

_TABLES = {
    GFX90A: (_FAMILY, _CDNA2),
    GFX942: (_FAMILY, _SINCE_CDNA3, _CDNA3),
    GFX950: (_FAMILY, _SINCE_CDNA3, _CDNA4),
}
DECODED_TARGETS = tuple(_TABLES)

_PREFIXES = {"DS": "ds_", "MUBUF": "buffer_", "MTBUF": "tbuffer_", "FLAT": ""}
_TYPE = re.compile(r"(?<=_)(?:bf|[fiub])(?:4|8|16|24|32|64|96|128)(?=_|$)")
_FIRST_TWO_SOURCE_VOP3 = 640
_VOP3_OFFSETS = {"VOPC": 0, "VOP2": 256, "VOP1": 320}
"""Each short vector instruction is also a VOP3 one, at this distance."""


@dataclass(frozen=True)
class Opcode:
    name: str
    format: str
    """Its own format, also when it is encoded as VOP3."""
    result: str
    """A type such as `f32`, or nothing."""
    sources: tuple[str, ...]


def _expand(pattern: str) -> Iterator[str]:
    parts = re.split(r"[{}]", pattern)
    choices = [part.split(",") if index % 2 else [part] for index, part in enumerate(parts)]
    return map("".join, itertools.product(*choices))


def _opcode(format: str, number: int, entry: str) -> Opcode:
    stem, _, signature = entry.partition(":")
    name = _PREFIXES.get(format, f"{format[0].lower()}_") + stem
    if signature:
        result, _, sources = signature.partition("=")
        return Opcode(name, format, result, tuple(filter(None, sources.split(","))))
    types = _TYPE.findall(name) or [""]
    count = {"SOP1": 1, "VOP1": 1, "VOP3": 2 + (number < _FIRST_TWO_SOURCE_VOP3)}.get(format, 2)
    return Opcode(name, format, "" if format.endswith("C") else types[0], (types[-1],) * count)


@functools.cache
def opcode_table(target: Target) -> dict[tuple[str, int], Opcode]:
    """Every instruction of `target`, by format and number."""
    opcodes = {}
    for format, text in itertools.chain.from_iterable(map(dict.items, _TABLES[target])):
        number = 0
        for entry in itertools.chain.from_iterable(map(_expand, text.split())):
            if entry.isdigit():
                number = int(entry)
                continue
            opcode = opcodes[format, number] = _opcode(format, number, entry)
            if format in _VOP3_OFFSETS and not entry.startswith(("madmk", "madak", "fmam", "fmaa")):
                opcodes["VOP3", number + _VOP3_OFFSETS[format]] = opcode
            number += 1
    return opcodes


def has_architected_scratch(target: Target) -> bool:
    """Whether it is CDNA3 or later, where scratch needs no descriptor and cache bits are scopes."""
    return _SINCE_CDNA3 in _TABLES[target]
