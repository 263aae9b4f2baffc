// HIP's bfloat16 types, for `cktile cc` without ROCm.
#pragma once
#pragma clang system_header

#include <cktile/rounding.h>
#include <hip/hip_runtime.h>

struct __hip_bfloat16_raw {
  unsigned short x;
};

struct __hip_bfloat16 {
  unsigned short __x;

  __hip_bfloat16() = default;
  __CKTILE_BOTH constexpr __hip_bfloat16(const __hip_bfloat16_raw& raw) : __x(raw.x) {}
  __CKTILE_BOTH constexpr __hip_bfloat16(float x) : __x(__cktile::nearest_bfloat16(x)) {}
  __CKTILE_BOTH __hip_bfloat16(__bf16 x) : __x(__builtin_bit_cast(unsigned short, x)) {}
  template <class T, std::enable_if_t<std::is_arithmetic<T>::value, int> = 0>
  __CKTILE_BOTH constexpr __hip_bfloat16(T x)
      : __x(__cktile::narrow<7>(__cktile::exactly_enough(x))) {}
  __CKTILE_BOTH constexpr operator float() const {
    return __builtin_bit_cast(float, unsigned(__x) << 16);
  }
  __CKTILE_BOTH constexpr operator __hip_bfloat16_raw() const { return {__x}; }
};

struct __hip_bfloat162_raw {
  unsigned short x, y;
};

struct alignas(4) __hip_bfloat162 {
  __hip_bfloat16 x, y;

  __hip_bfloat162() = default;
  __CKTILE_BOTH constexpr __hip_bfloat162(const __hip_bfloat16& low, const __hip_bfloat16& high)
      : x(low), y(high) {}
  __CKTILE_BOTH constexpr __hip_bfloat162(const __hip_bfloat162_raw& raw)
      : x(__hip_bfloat16_raw{raw.x}), y(__hip_bfloat16_raw{raw.y}) {}
  __CKTILE_BOTH constexpr operator __hip_bfloat162_raw() const { return {x.__x, y.__x}; }
};

#define _ONE __hip_bfloat16
#define _TWO __hip_bfloat162
#define _FRACTION 7
#define _WIDE float
#define _FMA __builtin_fmaf
#define _TO(from, rest) __##from##2bfloat16##rest
#define _FROM(to, rest) __bfloat162##to##rest
#define _PAIR_OF(prefix) __##prefix##2bfloat162
#define _LOW __low2bfloat16
#define _HIGH __high2bfloat16
#define _SPREAD __bfloat162bfloat162
#define _JOIN __halves2bfloat162
#define _AS(to) __bfloat16_as_##to
#define _BITS_OF(from) __##from##_as_bfloat16
#include <cktile/narrow_float.inc>
