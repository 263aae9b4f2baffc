"""C++ as people paste it. Both readers, Python's and the page's, are held to these."""

import re

from tests.support import ck_tables

COPY = ((1,), ((2, 4, 8), (8, 8)), ((1,), (1, 2)), ((1,), (2, 0)), (1, 2), (0, 1))

PLAIN = """tile_distribution_encoding<sequence<1>,
    tuple<sequence<2, 4, 8>, sequence<8, 8>>,
    tuple<sequence<1>, sequence<1, 2>>,
    tuple<sequence<1>, sequence<2, 0>>,
    sequence<1, 2>,
    sequence<0, 1>>"""
NAMED = PLAIN.replace("2, 4, 8", "M0, M1, M2").replace("8, 8", "K0, K1")
FLAT = " ".join(PLAIN.split())
QUALIFIED = "ck_tile::" + FLAT.replace("seq", "ck_tile::seq").replace("tuple", "ck_tile::tuple")


def with_m0(expression, before=""):
    """The encoding, with `expression` where a 2 belongs."""
    return before + "\n" + PLAIN.replace("<2, 4", f"<{expression}, 4")


POLICY = f"""
template <typename Problem, index_t kBlockSize = 256>
CK_TILE_HOST_DEVICE static constexpr auto MakeADramTileDistribution()
{{
    using ADataType = ck_tile::half_t;
    constexpr index_t kUnused = Problem::template Whatever<3>();
    constexpr index_t kMPerBlock = 64, kKPerBlock{{64}};
    constexpr index_t K1 = ck_tile::min(16 / sizeof(ADataType), kKPerBlock);
    constexpr index_t K0 = kKPerBlock / K1;
    constexpr index_t M2 = get_warp_size() / K0;  // lanes along M
    constexpr index_t M1 = kBlockSize / ck_tile::get_warp_size();
    static_assert(M1 != 0, "M1 = 0 would divide by zero");
    constexpr index_t M0 = kMPerBlock /
                           (M2 * M1);
    return make_static_tile_distribution({NAMED}{{}});
}}"""

EMBED = "detail::make_embed_tile_distribution_encoding"

BLOCK_GEMM = f"""
static constexpr auto MakeCTile()
{{
    using WarpGemm = decltype(config.at(0));
    constexpr index_t MIter = 128 / (2 * WarpGemm::kM), NIter = 128 / (2 * WarpGemm::kN);
    constexpr auto outer = tile_distribution_encoding<sequence<>,
        tuple<sequence<MIter, 2>, sequence<NIter, 2>>,
        tuple<sequence<1, 2>>, tuple<sequence<1, 1>>, sequence<1, 2>, sequence<0, 0>>{{}};
    constexpr auto whole = {EMBED}(outer, typename WarpGemm::CWarpDstrEncoding{{}});
    return make_static_tile_distribution(whole);
}}"""

BRANCHING = f"""
template <typename Problem>
auto MakeTile()
{{
    constexpr index_t M = Problem::kM;
    static_assert(M % 2 == 0, "an even number");
    if constexpr(std::is_same_v<Layout, Row>) {{ return {FLAT.replace("<2, 4", "<M, 4")}{{}}; }}
    else if constexpr(M > 4) return {FLAT.replace("<2, 4", "<M / 2, 4")}{{}};
    else
    {{
        static_assert(M > 1);
        return {FLAT.replace("<2, 4", "<M * 4, 4")}{{}};
    }}
}}"""


def encoding_in_cpp(arguments):
    def spell(value, depth):
        if depth == 1:
            return f"sequence<{', '.join(map(str, value))}>"
        return f"tuple<{', '.join(spell(each, 1) for each in value)}>"

    return f"tile_distribution_encoding<{', '.join(map(spell, arguments, (1, 2, 2, 2, 1, 1)))}>"


def raked(arguments, method="make_2d_static_tile_distribution"):
    return f"using P = tile_distribution_encoding_pattern_2d<{arguments}>; return P::{method}();"


def _made_by_ck():
    """(text, constants, arguments), where the real CK made the arguments."""
    for case in ck_tables.load("distributions")[0]:
        expected = ck_tables.arguments(case["encoding"])
        if case.get("op") == "embed":
            outer, inner = (
                encoding_in_cpp(ck_tables.arguments(case[k])) for k in ("outer", "inner")
            )
            yield f"auto a = {outer}{{}}; using B = {inner}; {EMBED}(a, B{{}});", {}, expected
        elif found := re.fullmatch(r"gemm_(\w+_raked)(_shuffled)?_b(.*)", case["name"]):
            sizes = ", ".join(re.findall(r"\d+", found[3]))
            method = f"make{found[2] or ''}_2d_static_tile_distribution"
            yield raked(f"{sizes}, tile_distribution_pattern::{found[1]}", method), {}, expected
            yield raked(f"{sizes}, GetPattern(), 1", method), {"GetPattern()": found[1]}, expected
    for case in ck_tables.load("warp_gemms")[0]:
        if (case["arch"], case["a_type"], case["via_dispatcher"]) == ("gfx942", "f16", True):
            name = f"fp16_{case['kM']}x{case['kN']}x{case['kK']}"
            name += "_transposed" * case["transpose_c"] + "_swizzled" * case["swizzle"]
            nothing = encoding_in_cpp(((), ((), ()), (), (), (), ()))
            for operand in "abc":
                text = f"{EMBED}({nothing}{{}}, typename WG::{operand.upper()}WarpDstrEncoding{{}})"
                yield text, {"WG": name}, ck_tables.arguments(case[operand])


MADE_BY_CK = list(_made_by_ck())

READABLE = {
    "plain": PLAIN,
    "policy": POLICY,
    "windows file": "\ufeff" + POLICY.replace("\n", "\r\n"),
    "old mac": POLICY.replace("\n", "\r"),
    "using": f"using Encoding = {QUALIFIED};",
    "constexpr": f"static constexpr auto encoding = ::{QUALIFIED}{{}};",
    "comments": PLAIN.replace(",\n", ", // sequence<9>, it's >\n /* tuple<\n */"),
    "commented out": "// " + PLAIN.replace("\n", "\n// "),
    "an old version in a comment": f"// {FLAT.replace('8, 8', '4, 16')}\n{PLAIN}",
    "spaced closers": PLAIN.replace(">>", "> >"),
    "web page": PLAIN.replace("<", "&lt;").replace(">", "&gt;").replace(" ", "\xa0"),
    "patch": "+" + PLAIN.replace("\n", "\n+"),
    "fenced": f"```cpp\n{PLAIN}\n```",
    "arguments alone": PLAIN.removeprefix("tile_distribution_encoding<")[:-1],
    "clang": (
        f"\x1b[1ma.hpp:41:9: \x1b[0;31merror: \x1b[0mno member named 'x' in 'const Enc' "
        f"(aka 'const {QUALIFIED}')\n"
        "   41 |     tile_distribution_encoding<sequence<R>,\n      |     ^~~~\n"
        f"a.hpp:9:1: note: in instantiation of 'tile_distribution<{QUALIFIED}, int>'"
    ),
    "doubled slash in a path": f"/opt/rocm//include/a.hpp:3:1: error: '{QUALIFIED}' is odd",
    "gcc": f"a.hpp:3: note: [with Encoding = {QUALIFIED}; int N = 3]",
    "gutters": "\n".join(f"  {n} | {line}" for n, line in enumerate(PLAIN.split("\n"), 98)),
    "values after": NAMED + "\nThese are its values.\nM0 = 2, M1 = 4\nM2=8 K0=8 K1=8",
    "aliases": "using Hs = tuple<S<2, 4, 8>, S<8, 8>>;"
    + PLAIN.replace("tuple<sequence<2, 4, 8>, sequence<8, 8>>", "Hs"),
    "switched off": with_m0(
        "M", "#if 1\nint M = 2;\n#else\nint M = 4;\n#endif\n#if 0\nint M = 8;\n#endif"
    ),
    "given over a lambda": with_m0("M", "constexpr int M = []() { return f(); }();") + "\nM = 2",
    "given over a policy": "{" + with_m0("M", "constexpr int M = Problem::kM;") + "}\nM = 2;",
    "macro is text": with_m0("ONE_MORE * 0", "#define ONE_MORE 2 + \\\n 5"),
    "struct member": with_m0("Shape::kM", "struct Shape { static constexpr int kM = 2; };"),
    "qualified value": with_m0("Warps::at(number<0>{})", "Warps::at( number<0>{} ) = 2"),
    "inner scope": with_m0("M", "void f() { constexpr int M = 9; } int M = 5; { int M = 2;"),
    "truncating division": with_m0("-7 / 2 + 5"),
    "remainder": with_m0("-7 % 3 + 3"),
    "precedence": with_m0("1 + 2 * 3 - 10 / 2"),
    "shifts": with_m0("(1 << 4 >> 3)"),
    "literals": with_m0("0x10 - 010 - 0b110u + 1'000UL - 1000"),
    "casts": with_m0("(int)1 + static_cast<ck_tile::index_t>(1) * index_t{1}"),
    "number": with_m0("number<1>{} + ck_tile::constant<1>::value"),
    "integral constant": with_m0("std::integral_constant<int, 2>{}"),
    "choice": with_m0("M", "constexpr int Z = 0; constexpr int M = Z > 0 ? 8 / Z + Other : 2;"),
    "comparison": with_m0("M", "constexpr int A = 1, M = A < 2 && A >= 1 ? 2 : 3;"),
    "lambda": with_m0("M", "constexpr int M = [&]() { return 2; }();"),
    "lambda that chooses": with_m0(
        "M", "int M = [] { if constexpr (sizeof(int) > 4) { return 8; } else return 2; }();"
    ),
    "settled by one side": with_m0("(0 && A) + (B || 1) + (1 || 1 / 0)"),
    "a namesake changes": with_m0("M", "int M = 2; void f() { for (int M = 0;; M++) {} }"),
    "functions": with_m0("integer_divide_ceil(std::max<int>(3, 1), gcd(4, 6))"),
}

REFUSED = {
    "empty": ("", "found no tile_distribution_encoding"),
    "unknown names": (NAMED, "no value for M0, M1, M2, K0, K1"),
    "unknown behind a definition": (
        with_m0("M", "constexpr int M = Problem::kM / sizeof(T);"),
        "no value for Problem::kM (for M), sizeof(T) (for M)",
    ),
    "another struct's member": (with_m0("Warp::kM", "int kM = 2;"), "no value for Warp::kM"),
    "lambda": (with_m0("M", "constexpr int M = [&]() { return f(); }();"), "no value for M"),
    "lambda with a loop": (
        with_m0("M", "int M = [] { for (;;) return 2; }();"),
        "give the value of M instead",
    ),
    "undecided lambda": (
        with_m0("M", "int M = [] { if (X) return 4; return 2; }();"),
        "no value for M",
    ),
    **{
        f"changed by {change}": (with_m0("M", f"int M = 2;\n{change};"), "line 2: M is changed")
        for change in ("M *= 2", "M >>= 1", "M++", "--M", "if (x) { M = 4; }")
    },
    "another function's constant": (
        "auto f() { constexpr int M = 2; } template <int M> auto g() {" + with_m0("M") + "}",
        "no value for M",
    ),
    "another template's default": (
        "struct P { template <int M = 2> auto f() {} template <int M> auto g() {" + with_m0("M"),
        "no value for M",
    ),
    "embedded in a warp GEMM": (BLOCK_GEMM, "no value for WarpGemm (for MIter)"),
    "embedded in an unknown": (f"{EMBED}({PLAIN}{{}}, Other::Inner{{}})", "for Other::Inner"),
    "embedded in a number": (f"{EMBED}({PLAIN}{{}}, 3)", "takes two encodings"),
    "embedded in a line": (
        f"{EMBED}({PLAIN}{{}}, {encoding_in_cpp(((), ((4,),), (), (), (1,), (0,)))}{{}})",
        "lengths (4,) in one of (64, 64)",
    ),
    "transposed": (
        f"auto e = {PLAIN}{{}}; return InputTileDistributionTraits<decltype(e), T>::Enc{{}};",
        "InputTileDistributionTraits turns the encoding into another",
    ),
    "handed on": (
        "auto MakeQDistribution() { return Base::template MakeXDistribution<Problem>(); }",
        "the result of Base::MakeXDistribution: paste that function",
    ),
    "another pattern": ("return P::make_2d_static_tile_distribution();", "Paste its `using` line"),
    "uneven pattern": (raked("256, 8, 24, 8, thread_raked"), "cannot rake a 8x24 tile"),
    "groups of waves": (raked("256, 64, 64, 8, thread_raked, 2"), "at most 1 group of waves"),
    "branches": ("if (a) b;" * 5000 + PLAIN, "over 4000 branches"),
    "member of a temporary": (
        with_m0("A{}.get_lengths()[I0]"),
        "no value for A{}.get_lengths()[I0]",
    ),
    "two values": (with_m0("M", "int M = 2;\nint M = 4;"), "different values on lines 1 and 2"),
    "two macros": (with_m0("M", "#define M 2\n#define M 4"), "no value for M"),
    "circle": (with_m0("A", "int A = B; int B = A;"), "A depends on itself"),
    "zero": (with_m0("2 / 0"), "line 3: division by zero"),
    "float": (with_m0("2.5"), "expected an integer but found '2.5'"),
    "cut short": (PLAIN[:-1], "found the end of the text"),
    "missing comma": (PLAIN.replace("2, 4", "2 4"), "line 2: expected ',' or '>' but found '4'"),
    "five arguments": (PLAIN.replace("sequence<1>,\n", "", 1), "has 6 arguments"),
    "flat": (PLAIN.replace("tuple<sequence<2, 4, 8>, sequence<8, 8>>", "S<8>"), "hs_lengthss"),
    "elided": ("tile_distribution_encoding<[2 * ...], sequence<1>>", "-fno-elide-type"),
    "python": (with_m0("__import__('os').getpid()"), "no value for __import__"),
    "huge shift": (with_m0("1 << 9999999999"), "overflows"),
    "huge literal": (with_m0("9" * 5000), "expected an integer"),
    "oversized": (PLAIN + " " * 300_000, "limit is 250,000"),
    "deep": (with_m0("(" * 5000 + "2" + ")" * 5000), "nest more than"),
    "deep signs": (with_m0("- " * 5000 + "2"), "nest more than"),
    "deep templates": ("tile_distribution_encoding<" + "tuple<" * 5000, "nest more than"),
    "long chain": (
        with_m0("A0", "".join(f"int A{n} = A{n + 1};" for n in range(2000))),
        "nest more than",
    ),
    "macro bomb": (
        with_m0("A0", "".join(f"#define A{n} A{n + 1} A{n + 1}\n" for n in range(40))),
        "expand too far",
    ),
    "alias bomb": (
        with_m0("A0", "".join(f"using A{n} = S<{f'A{n + 1},' * 9} 1>;" for n in range(20))),
        "too long",
    ),
}
