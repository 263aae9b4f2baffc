// Conversions to the 16-bit floats in each rounding direction, for hip_fp16.h and hip_bf16.h.
#pragma once
#pragma clang system_header

namespace __cktile {

enum class rounding { rn, rz, rd, ru };

// The bits of `x` in a 16-bit format that has `fraction` bits after the point. It rounds once.
template <int fraction>
__CKTILE_BOTH constexpr unsigned short narrow(double x, rounding mode = rounding::rn) {
  using u64 = unsigned long long;
  constexpr int bias = (1 << (14 - fraction)) - 1;
  constexpr u64 infinity = u64(2 * bias + 1) << fraction;
  const u64 bits = __builtin_bit_cast(u64, x), sign = (bits >> 63) << 15;
  const int stored = (bits >> 52) & 0x7ff;
  const u64 digits = (bits & ((1ull << 52) - 1)) | (u64(stored != 0) << 52);
  if (stored == 0x7ff) return sign | infinity | (u64(x != x) << (fraction - 1));

  const int exponent = stored - 1023 + bias, lacking = exponent < 1 ? 1 - exponent : 0;
  const int dropped = 52 - fraction + lacking > 60 ? 60 : 52 - fraction + lacking;
  const u64 rest = digits & ((1ull << dropped) - 1), half = 1ull << (dropped - 1);
  // The leading digit adds one to the exponent's field, and so does a carry out of the fraction.
  u64 result = (u64(exponent + lacking - 1) << fraction) + (digits >> dropped);
  const bool outward = mode == (sign ? rounding::rd : rounding::ru);
  if (mode == rounding::rn) result += rest > half || (rest == half && (result & 1));
  if (outward) result += rest != 0;
  if (result >= infinity) result = mode == rounding::rn || outward ? infinity : infinity - 1;
  return sign | result;
}

// The common case, in a few instructions.
__CKTILE_BOTH constexpr unsigned short nearest_bfloat16(float x) {
  const unsigned bits = __builtin_bit_cast(unsigned, x);
  return x != x ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// An integer as a double that rounds to 16 bits as it would: digits that do not fit leave a trace.
template <class T> __CKTILE_BOTH constexpr double exactly_enough(T x) {
  if constexpr (std::is_integral<T>::value && sizeof(T) == 8) {
    if (x > (T(1) << 53) || (x < 0 && x < -(T(1) << 53))) {
      return double((x & ~T(0xfff)) | ((x & 0xfff) ? 0x800 : 0));
    }
  }
  return double(x);
}

// Rounds to a whole number, and saturates as the hardware's conversions do.
template <class T> __CKTILE_BOTH T to_integer(float x, rounding mode) {
  x = mode == rounding::rn   ? __builtin_rintf(x)
      : mode == rounding::rd ? __builtin_floorf(x)
      : mode == rounding::ru ? __builtin_ceilf(x)
                             : __builtin_truncf(x);
  using limits = std::numeric_limits<T>;
  if (x != x) return 0;
  if (x <= float(limits::min())) return limits::min();
  return x >= float(limits::max()) ? limits::max() : T(x);
}

}  // namespace __cktile
