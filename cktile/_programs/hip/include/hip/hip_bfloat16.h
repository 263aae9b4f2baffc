// HIP's older bfloat16 type, for `cktile cc` without ROCm.
#pragma once
#pragma clang system_header

#include <cktile/rounding.h>

struct hip_bfloat16 {
  unsigned short data;

  enum truncate_t { truncate };

  hip_bfloat16() = default;
  explicit __CKTILE_BOTH hip_bfloat16(float x) : data(__cktile::nearest_bfloat16(x)) {}
  explicit __CKTILE_BOTH hip_bfloat16(float x, truncate_t)
      : data(__cktile::narrow<7>(x, __cktile::rounding::rz)) {}
  __CKTILE_BOTH hip_bfloat16& operator=(float x) { return *this = hip_bfloat16(x); }
  __CKTILE_BOTH operator float() const { return __builtin_bit_cast(float, unsigned(data) << 16); }
  static __CKTILE_BOTH hip_bfloat16 round_to_bfloat16(float x) { return hip_bfloat16(x); }
};

#define __CKTILE_BFLOAT16_OPERATOR(op)                                                             \
  __CKTILE_BOTH hip_bfloat16 operator op(hip_bfloat16 x, hip_bfloat16 y) {                         \
    return hip_bfloat16(float(x) op float(y));                                                     \
  }                                                                                                \
  __CKTILE_BOTH hip_bfloat16& operator op##=(hip_bfloat16& x, hip_bfloat16 y) { return x = x op y; }
__CKTILE_BFLOAT16_OPERATOR(+) __CKTILE_BFLOAT16_OPERATOR(-)
__CKTILE_BFLOAT16_OPERATOR(*) __CKTILE_BFLOAT16_OPERATOR(/)
__CKTILE_BOTH hip_bfloat16 operator-(hip_bfloat16 x) { return x.data ^= 0x8000, x; }
