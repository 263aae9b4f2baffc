// HIP's half-precision types, for `cktile cc` without ROCm.
#pragma once
#pragma clang system_header

#include <cktile/rounding.h>
#include <hip/hip_runtime.h>

struct __half_raw {
  union {
    _Float16 data;
    unsigned short x;
  };
};

struct __half {
  _Float16 data;

  __half() = default;
  __CKTILE_BOTH constexpr __half(const __half_raw& raw) : data(raw.data) {}
  __CKTILE_BOTH constexpr __half(_Float16 x) : data(x) {}
#ifndef __HIP_NO_HALF_CONVERSIONS__
#define __CKTILE_HALF_CONVERSION
#else
#define __CKTILE_HALF_CONVERSION explicit
#endif
  template <class T, std::enable_if_t<std::is_arithmetic<T>::value, int> = 0>
  __CKTILE_HALF_CONVERSION __CKTILE_BOTH constexpr __half(T x) : data(_Float16(x)) {}
  __CKTILE_HALF_CONVERSION __CKTILE_BOTH constexpr operator float() const { return data; }
  explicit __CKTILE_BOTH constexpr operator _Float16() const { return data; }
  __CKTILE_BOTH operator __half_raw() const { return {data}; }
};

struct __half2_raw {
  __half_raw x, y;
};

struct alignas(4) __half2 {
  __half x, y;

  __half2() = default;
  __CKTILE_BOTH constexpr __half2(const __half& low, const __half& high) : x(low), y(high) {}
  __CKTILE_BOTH constexpr __half2(const __half2_raw& raw) : x(raw.x), y(raw.y) {}
  __CKTILE_BOTH operator __half2_raw() const { return {x, y}; }
};

using half = __half;
using half2 = __half2;

__CKTILE_BOTH __half2 make_half2(__half low, __half high) { return __half2(low, high); }

#define _ONE __half
#define _TWO __half2
#define _FRACTION 10
#define _WIDE _Float16
#define _FMA __builtin_fmaf16
#define _TO(from, rest) __##from##2half##rest
#define _FROM(to, rest) __half2##to##rest
#define _PAIR_OF(prefix) __##prefix##2half2
#define _LOW __low2half
#define _HIGH __high2half
#define _SPREAD __half2half2
#define _JOIN __halves2half2
#define _AS(to) __half_as_##to
#define _BITS_OF(from) __##from##_as_half
#include <cktile/narrow_float.inc>
