// AMD's floating-point operations and conversions, on an NVIDIA GPU.

namespace ck {

template <int Bits, int Fraction, int Bias, u32 Largest, bool HasInfinity> struct format_of {
  static constexpr int fraction = Fraction, bias = Bias, least_exponent = 1 - Bias;
  static constexpr u32 sign = 1u << (Bits - 1), largest = Largest;
  static constexpr bool has_infinity = HasInfinity;
  static constexpr bool negative_zero_is_nan = Largest == sign - 1;
};
template <class T> struct format;
template <> struct format<f32> : format_of<32, 23, 127, 0x7f7fffff, true> {};
template <> struct format<f16> : format_of<16, 10, 15, 0x7bff, true> {};
template <> struct format<bf16> : format_of<16, 7, 127, 0x7f7f, true> {};
template <> struct format<fp8_fnuz> : format_of<8, 3, 8, 0x7f, false> {};
template <> struct format<bf8_fnuz> : format_of<8, 2, 16, 0x7f, false> {};
template <> struct format<fp8_ocp> : format_of<8, 3, 7, 0x7e, false> {};
template <> struct format<bf8_ocp> : format_of<8, 2, 15, 0x7b, true> {};
template <class T>
constexpr bool is_float8 =
    is_same<T, fp8_fnuz> || is_same<T, bf8_fnuz> || is_same<T, fp8_ocp> || is_same<T, bf8_ocp>;

constexpr u32 infinity_bits = 0x7f800000, nan_bits = 0xffc00000;

CK_FN u32 bits(f32 a) { return __float_as_uint(a); }
CK_FN f32 from_bits(u32 a) { return __uint_as_float(a); }
// n is the exponent of a normal number.
CK_FN f32 power_of_two(i32 n) { return from_bits(u32(n + 127) << 23); }
CK_FN f64 wide_power_of_two(i32 n) { return __hiloint2double((n + 1023) << 20, 0); }
CK_FN bool is_finite(f32 a) { return fabsf(a) < from_bits(infinity_bits); }
CK_FN f32 flushed(f32 a) { return bits(a) & infinity_bits ? a : from_bits(bits(a) & 1u << 31); }

// The same bits, of which the compiler then knows nothing.
CK_FN u32 opaque(u32 x) {
  asm("" : "+r"(x));
  return x;
}
// On integers, as NVIDIA's float instructions would replace a NaN with their own.
template <class T> CK_FN T with_sign(T a, u32 keep, u32 flip) {
  auto words = same_bytes<vec<u32, words_in<T>>>(a);
  u32& top = words.word[words_in<T> - 1];
  top = opaque((opaque(top) & (keep << 31 | 0x7fffffff)) ^ flip << 31);
  return bitcast<T>(words);
}

template <class T> CK_FN f32 widen_float8(T a) {
  using F = format<T>;
  const u32 code = u32(a), size = code & 0x7f;
  if (F::negative_zero_is_nan && code == F::sign) return from_bits(nan_bits);
  const u32 sign = (code & F::sign) << 24;
  if (size > F::largest)
    return from_bits(F::has_infinity && size == F::largest + 1 ? sign | infinity_bits : nan_bits);
  return from_bits(sign | size << (23 - F::fraction)) * power_of_two(127 - F::bias);
}

// Adds the sign to a rounded magnitude. The code after the largest is what overflow gives.
template <class T> CK_FN T finish_float8(f32 a, u32 code) {
  using F = format<T>;
  const u32 sign = bits(a) >> 24 & F::sign;
  code = scalar::min(code, F::largest + 1);
  if constexpr (F::negative_zero_is_nan) return T(a != a ? F::sign : code ? code | sign : 0);
  else return T((a != a ? 0x7f - F::has_infinity : code) | sign);
}

CK_FN u32 drop_to_nearest_even(u32 x, int count) {
  return (x + (1u << (count - 1)) - 1 + (x >> count & 1)) >> count;
}

template <class T> CK_FN T narrow_float8(f32 a) {
  using F = format<T>;
  const u32 rebiased = (bits(a) & 0x7fffffff) - ((127 - F::bias) << 23);
  const u32 subnormal = __float2uint_rn(fabsf(a) * power_of_two(F::fraction - F::least_exponent));
  const bool is_subnormal = fabsf(a) < power_of_two(F::least_exponent);
  return finish_float8<T>(
      a, is_subnormal ? subnormal : drop_to_nearest_even(rebiased, 23 - F::fraction));
}

namespace scalar {

#define CK_FLOAT_FUNCTIONS(T, suffix, letter, kind)                                        \
  CK_FN T neg(T a) { return with_sign(a, 1, 1); }                                          \
  CK_FN T abs(T a) { return with_sign(a, 0, 0); }                                          \
  CK_FN T min(T a, T b) {                                                                  \
    asm("min." #T " %0, %0, %1;" : "+" kind(a) : kind(b));                                 \
    return a;                                                                              \
  }                                                                                        \
  CK_FN T max(T a, T b) {                                                                  \
    asm("max." #T " %0, %0, %1;" : "+" kind(a) : kind(b));                                 \
    return a;                                                                              \
  }                                                                                        \
  CK_FN T div(T a, T b) { return __##letter##div_rn(a, b); }                               \
  CK_FN T fma(T a, T b, T c) { return __fma##suffix##_rn(a, b, c); }                       \
  CK_FN T sqrt(T a) { return __##letter##sqrt_rn(a); }                                     \
  CK_FN T floor(T a) { return ::floor##suffix(a); }                                        \
  CK_FN T ceil(T a) { return ::ceil##suffix(a); }                                          \
  CK_FN T trunc(T a) { return ::trunc##suffix(a); }                                        \
  CK_FN T rint(T a) { return ::rint##suffix(a); }
CK_FLOAT_FUNCTIONS(f32, f, f, "f")
CK_FLOAT_FUNCTIONS(f64, , d, "d")

// Only the last multiplication can round: a step down leaves room for all of a's digits.
template <int Digits, int Most, class T> CK_FN T scale_in_steps(T a, i32 n) {
  const auto power = [](i32 e) {
    if constexpr (is_same<T, f32>) return power_of_two(e);
    else return wide_power_of_two(e);
  };
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const i32 step = n > Most ? Most : n < 1 - Most ? 1 - Most + Digits : 0;
    a *= power(step);
    n -= step;
  }
  return a * power(max(min(n, Most), 1 - Most));
}
CK_FN f32 ldexp(f32 a, i32 n) { return scale_in_steps<24, 127>(a, n); }
CK_FN f64 ldexp(f64 a, i32 n) { return scale_in_steps<53, 1023>(a, n); }

// AMD promises 1 ulp. As on the emulator, these round a far more precise value.
CK_CALLED f32 hw_exp2(f32 a) { return flushed(f32(::exp2(f64(flushed(a))))); }
CK_CALLED f32 hw_log2(f32 a) { return flushed(f32(::log2(f64(flushed(a))))); }
CK_FN f32 hw_rcp(f32 a) { return flushed(div(1.0f, flushed(a))); }
CK_CALLED f32 hw_rsqrt(f32 a) { return flushed(f32(div(1.0, sqrt(f64(flushed(a)))))); }

// NVIDIA's instruction spreads the sign of any byte, and has no constants.
CK_FN u32 byte_permute(u32 high, u32 low, u32 selector) {
  const u64 both = u64(high) << 32 | low;
  u32 result = 0;
#pragma unroll
  for (int shift = 0; shift < 32; shift += 8) {
    const u32 choice = selector >> shift & 0xff;
    const bool is_filled = choice < 12 ? both >> (choice % 4 * 16 + 15) & 1 : choice > 12;
    result |= (choice < 8 ? u32(both >> choice * 8) & 0xff : is_filled ? 0xff : 0) << shift;
  }
  return result;
}

template <class T> CK_FN T popcount(T a) { return __popcll(unsigned_of<T>(a)); }
template <class T> CK_FN T clz(T a) { return sizeof(T) == 4 ? __clz(i32(a)) : __clzll(a); }

template <class To, class From> CK_FN To cast(From a) {
  if constexpr (is_same<To, f16>) {
    u16 code;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(a));
    return To(code);
  } else if constexpr (is_same<From, f16>) {
    f32 wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(u16(a)));
    return wide;
  } else if constexpr (is_same<To, bf16>) {
    return To(a != a ? bits(a) >> 16 | 0x40 : drop_to_nearest_even(bits(a), 16));
  } else if constexpr (is_same<From, bf16>) return from_bits(u32(a) << 16);
  else if constexpr (is_float8<To>) return narrow_float8<To>(a);
  else if constexpr (is_float8<From>) return widen_float8(a);
  else if constexpr (is_float<From> && !is_float<To>) return to_integer<To>(a);
  else return To(a);
}

template <class To> CK_FN To cast_toward_zero(f32 a) {
  u16 code;
  asm("cvt.rz.f16.f32 %0, %1;" : "=h"(code) : "f"(a));
  return To(code);
}

template <class To, class From> CK_FN To cast_stochastic(From a, u32 random) {
  using F = format<To>;
  constexpr u32 lowest_field = 127 + F::least_exponent;
  const u32 size = bits(a) & 0x7fffffff, field = min(size >> 23, lowest_field);
  // A result below the normal range shows its implicit one, and loses a bit more per binade.
  const u32 significand = size - ((max(field, 1u) - 1) << 23);
  const u32 dropped = 23 - F::fraction + lowest_field - field, count = min(dropped, 24u);
  return finish_float8<To>(a, dropped > 24 ? 0 : (significand + (random >> (32 - count))) >> count);
}

}  // namespace scalar
}  // namespace ck
