// Comes first in every file that `cktile cc` compiles without ROCm. It stands in for the headers of
// clang that the ziglang wheel leaves out: HIP's keywords, device mathematics and the device heap.
#pragma once
#pragma clang system_header

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define __CLANG_HIP_RUNTIME_WRAPPER_INCLUDED__ 1

#define __CKTILE_DEVICE static inline __device__ __attribute__((always_inline))
#define __CKTILE_BOTH inline __host__ __device__ __attribute__((always_inline))

#include <limits>
#include <type_traits>

// Before <cmath> and <cstdlib>, whose using-declarations then carry these into namespace std.
#include <cktile/device_math.h>

// Each block of the device heap is an allocation of the runtime's, with bounds of its own.
extern "C" __device__ unsigned long __ockl_devmem_request(unsigned long, unsigned long);
__CKTILE_DEVICE void* malloc(__SIZE_TYPE__ size) {
  return size ? (void*)__ockl_devmem_request(0, size) : nullptr;
}
__CKTILE_DEVICE void free(void* block) {
  if (block) __ockl_devmem_request((unsigned long)block, 0);
}

namespace std {
using ::fpclassify, ::isfinite, ::isinf, ::isnan, ::isnormal, ::signbit;
}

// Programs rely on clang's own prelude including these.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <new>

// libstdc++ before version 14 lacks these.
namespace std {
using ::acosf, ::acoshf, ::asinf, ::asinhf, ::atanf, ::atan2f, ::atanhf, ::cbrtf, ::ceilf,
    ::copysignf, ::cosf, ::coshf, ::erff, ::erfcf, ::expf, ::exp2f, ::expm1f, ::fabsf, ::fdimf,
    ::floorf, ::fmaf, ::fmaxf, ::fminf, ::fmodf, ::frexpf, ::hypotf, ::ilogbf, ::ldexpf, ::lgammaf,
    ::llrintf, ::llroundf, ::logf, ::log10f, ::log1pf, ::log2f, ::logbf, ::lrintf, ::lroundf,
    ::modff, ::nearbyintf, ::nextafterf, ::powf, ::remainderf, ::remquof, ::rintf, ::roundf,
    ::scalblnf, ::scalbnf, ::sinf, ::sinhf, ::sqrtf, ::tanf, ::tanhf, ::tgammaf, ::truncf;
}

inline __device__ void* operator new(std::size_t size) { return malloc(size ? size : 1); }
inline __device__ void* operator new[](std::size_t size) { return malloc(size ? size : 1); }
inline __device__ void operator delete(void* block) noexcept { free(block); }
inline __device__ void operator delete[](void* block) noexcept { free(block); }
inline __device__ void operator delete(void* block, std::size_t) noexcept { free(block); }
inline __device__ void operator delete[](void* block, std::size_t) noexcept { free(block); }
inline __device__ void* operator new(std::size_t, void* place) noexcept { return place; }
inline __device__ void* operator new[](std::size_t, void* place) noexcept { return place; }
inline __device__ void operator delete(void*, void*) noexcept {}
inline __device__ void operator delete[](void*, void*) noexcept {}

// The tables of abstract classes point at these.
extern "C" __device__ __attribute__((weak, noreturn)) void __cxa_pure_virtual() {
  __builtin_trap();
}
extern "C" __device__ __attribute__((weak, noreturn)) void __cxa_deleted_virtual() {
  __builtin_trap();
}

#if defined(__GLIBCXX__) && !defined(__HIP_DEVICE_COMPILE__)
// The host's code calls these, and libgcc has them only from GCC 12 or 13 on.
#include <cktile/rounding.h>
#define __CKTILE_NARROW(name, From, To, fraction)                                                  \
  extern "C" __attribute__((weak, visibility("hidden"))) To name(From x) {                         \
    return __builtin_bit_cast(To, __cktile::narrow<fraction>(x));                                  \
  }
__CKTILE_NARROW(__truncsfhf2, float, _Float16, 10)
__CKTILE_NARROW(__truncdfhf2, double, _Float16, 10)
__CKTILE_NARROW(__truncsfbf2, float, __bf16, 7)
__CKTILE_NARROW(__truncdfbf2, double, __bf16, 7)
extern "C" __attribute__((weak, visibility("hidden"))) float __extendhfsf2(_Float16 x) {
  const unsigned bits = __builtin_bit_cast(unsigned short, x), rest = (bits & 0x7fff) << 13;
  const float size = (bits & 0x7c00) == 0x7c00 ? __builtin_bit_cast(float, rest | 0x7f800000)
                                               : __builtin_bit_cast(float, rest) * 0x1p112f;
  return bits >> 15 ? -size : size;
}
#endif

#ifdef _LIBCPP_VERSION
// This header of HIP's defines a macro whose name libc++ uses.
#include <hip/amd_detail/device_library_decls.h>
#undef __local

// libc++'s own limits of _Float16 do not compile.
template <> struct std::numeric_limits<_Float16> : std::numeric_limits<float> {
  static constexpr int digits = 11, digits10 = 3, max_digits10 = 5;
  static constexpr int min_exponent = -13, max_exponent = 16;
  static constexpr int min_exponent10 = -4, max_exponent10 = 4;
  static constexpr _Float16 min() noexcept { return 0x1p-14f; }
  static constexpr _Float16 max() noexcept { return 65504.0f; }
  static constexpr _Float16 lowest() noexcept { return -65504.0f; }
  static constexpr _Float16 epsilon() noexcept { return 0x1p-10f; }
  static constexpr _Float16 round_error() noexcept { return 0.5f; }
  static constexpr _Float16 denorm_min() noexcept { return 0x1p-24f; }
  static constexpr _Float16 infinity() noexcept { return __builtin_inff16(); }
  static constexpr _Float16 quiet_NaN() noexcept { return __builtin_nanf16(""); }
  static constexpr _Float16 signaling_NaN() noexcept { return __builtin_nansf16(""); }
};
#endif
