// <cmath> and HIP's intrinsics for device code, over the compiler's builtins and AMD's OCML.
#pragma once
#pragma clang system_header

// As in C++: arguments of mixed or integer types are computed in double.
template <class... __T>
using __cktile_double_for = std::enable_if_t<
    (std::is_arithmetic<__T>::value && ...) && !(std::is_same<__T, float>::value && ...), double>;

// Each defines namef(float), and name() for float, double and mixed arguments.
#define __CKTILE_UNARY(name, single, twice)                                                        \
  __CKTILE_DEVICE float name##f(float x) { return single(x); }                                     \
  __CKTILE_DEVICE float name(float x) { return single(x); }                                        \
  __CKTILE_DEVICE double name(double x) { return twice(x); }                                       \
  template <class __X> __CKTILE_DEVICE __cktile_double_for<__X> name(__X x) { return twice(x); }
#define __CKTILE_BINARY(name, single, twice)                                                       \
  __CKTILE_DEVICE float name##f(float x, float y) { return single(x, y); }                         \
  __CKTILE_DEVICE float name(float x, float y) { return single(x, y); }                            \
  __CKTILE_DEVICE double name(double x, double y) { return twice(x, y); }                          \
  template <class __X, class __Y>                                                                  \
  __CKTILE_DEVICE __cktile_double_for<__X, __Y> name(__X x, __Y y) { return twice(x, y); }

#define __CKTILE_OCML extern "C" __device__
#define __CKTILE_OCML_1(name, ocml)                                                                \
  __CKTILE_OCML float __ocml_##ocml##_f32(float);                                                  \
  __CKTILE_OCML double __ocml_##ocml##_f64(double);                                                \
  __CKTILE_UNARY(name, __ocml_##ocml##_f32, __ocml_##ocml##_f64)
#define __CKTILE_LIBRARY_1(name) __CKTILE_OCML_1(name, name)
#define __CKTILE_LIBRARY_2(name)                                                                   \
  __CKTILE_OCML float __ocml_##name##_f32(float, float);                                           \
  __CKTILE_OCML double __ocml_##name##_f64(double, double);                                        \
  __CKTILE_BINARY(name, __ocml_##name##_f32, __ocml_##name##_f64)
#define __CKTILE_BUILTIN_1(name) __CKTILE_UNARY(name, __builtin_##name##f, __builtin_##name)
#define __CKTILE_BUILTIN_2(name) __CKTILE_BINARY(name, __builtin_##name##f, __builtin_##name)

__CKTILE_BUILTIN_1(ceil) __CKTILE_BUILTIN_1(fabs) __CKTILE_BUILTIN_1(floor)
__CKTILE_BUILTIN_1(nearbyint) __CKTILE_BUILTIN_1(rint) __CKTILE_BUILTIN_1(round)
__CKTILE_BUILTIN_1(sqrt) __CKTILE_BUILTIN_1(trunc)
__CKTILE_BUILTIN_2(copysign) __CKTILE_BUILTIN_2(fmax) __CKTILE_BUILTIN_2(fmin)

__CKTILE_LIBRARY_1(acos) __CKTILE_LIBRARY_1(acosh) __CKTILE_LIBRARY_1(asin)
__CKTILE_LIBRARY_1(asinh) __CKTILE_LIBRARY_1(atan) __CKTILE_LIBRARY_1(atanh)
__CKTILE_LIBRARY_1(cbrt) __CKTILE_LIBRARY_1(cos) __CKTILE_LIBRARY_1(cosh) __CKTILE_LIBRARY_1(cospi)
__CKTILE_LIBRARY_1(erf) __CKTILE_LIBRARY_1(erfc) __CKTILE_LIBRARY_1(erfcinv)
__CKTILE_LIBRARY_1(erfcx) __CKTILE_LIBRARY_1(erfinv) __CKTILE_LIBRARY_1(exp)
__CKTILE_LIBRARY_1(exp10) __CKTILE_LIBRARY_1(exp2) __CKTILE_LIBRARY_1(expm1) __CKTILE_LIBRARY_1(j0)
__CKTILE_LIBRARY_1(j1) __CKTILE_LIBRARY_1(lgamma) __CKTILE_LIBRARY_1(log) __CKTILE_LIBRARY_1(log10)
__CKTILE_LIBRARY_1(log1p) __CKTILE_LIBRARY_1(log2) __CKTILE_LIBRARY_1(logb)
__CKTILE_LIBRARY_1(rcbrt) __CKTILE_LIBRARY_1(rsqrt) __CKTILE_LIBRARY_1(sin) __CKTILE_LIBRARY_1(sinh)
__CKTILE_LIBRARY_1(sinpi) __CKTILE_LIBRARY_1(tan) __CKTILE_LIBRARY_1(tanh)
__CKTILE_LIBRARY_1(tgamma) __CKTILE_LIBRARY_1(y0) __CKTILE_LIBRARY_1(y1)
__CKTILE_OCML_1(cyl_bessel_i0, i0) __CKTILE_OCML_1(cyl_bessel_i1, i1)
__CKTILE_OCML_1(normcdf, ncdf) __CKTILE_OCML_1(normcdfinv, ncdfinv)
__CKTILE_LIBRARY_2(atan2) __CKTILE_LIBRARY_2(fdim) __CKTILE_LIBRARY_2(fmod)
__CKTILE_LIBRARY_2(hypot) __CKTILE_LIBRARY_2(nextafter) __CKTILE_LIBRARY_2(pow)
__CKTILE_LIBRARY_2(remainder) __CKTILE_LIBRARY_2(rhypot)

// OCML gives a second result through a pointer to private memory.
#define __CKTILE_PRIVATE(type) __attribute__((address_space(5))) type*

// The functions of other shapes. `f` ends the C name, and `c` the builtin's.
#define __CKTILE_SHAPES(T, f, c, bits)                                                             \
  __CKTILE_OCML int __ocml_ilogb_f##bits(T);                                                       \
  __CKTILE_OCML T __ocml_pown_f##bits(T, int);                                                     \
  __CKTILE_OCML T __ocml_len3_f##bits(T, T, T);                                                    \
  __CKTILE_OCML T __ocml_len4_f##bits(T, T, T, T);                                                 \
  __CKTILE_OCML T __ocml_rlen3_f##bits(T, T, T);                                                   \
  __CKTILE_OCML T __ocml_rlen4_f##bits(T, T, T, T);                                                \
  __CKTILE_OCML T __ocml_modf_f##bits(T, __CKTILE_PRIVATE(T));                                     \
  __CKTILE_OCML T __ocml_sincos_f##bits(T, __CKTILE_PRIVATE(T));                                   \
  __CKTILE_OCML T __ocml_sincospi_f##bits(T, __CKTILE_PRIVATE(T));                                 \
  __CKTILE_OCML T __ocml_remquo_f##bits(T, T, __CKTILE_PRIVATE(int));                              \
  __CKTILE_DEVICE T fma##f(T x, T y, T z) { return __builtin_fma##c(x, y, z); }                    \
  __CKTILE_DEVICE T frexp##f(T x, int* power) { return __builtin_frexp##c(x, power); }             \
  __CKTILE_DEVICE T ldexp##f(T x, int power) { return __builtin_ldexp##c(x, power); }              \
  __CKTILE_DEVICE T scalbn##f(T x, int power) { return __builtin_ldexp##c(x, power); }             \
  __CKTILE_DEVICE T scalbln##f(T x, long power) {                                                  \
    return __builtin_ldexp##c(x, power < -9999 ? -9999 : power > 9999 ? 9999 : int(power));        \
  }                                                                                                \
  __CKTILE_DEVICE int ilogb##f(T x) { return __ocml_ilogb_f##bits(x); }                            \
  __CKTILE_DEVICE long lrint##f(T x) { return __builtin_rint##c(x); }                              \
  __CKTILE_DEVICE long lround##f(T x) { return __builtin_round##c(x); }                            \
  __CKTILE_DEVICE long long llrint##f(T x) { return __builtin_rint##c(x); }                        \
  __CKTILE_DEVICE long long llround##f(T x) { return __builtin_round##c(x); }                      \
  __CKTILE_DEVICE T powi##f(T x, int n) { return __ocml_pown_f##bits(x, n); }                      \
  __CKTILE_DEVICE T norm3d##f(T x, T y, T z) { return __ocml_len3_f##bits(x, y, z); }              \
  __CKTILE_DEVICE T rnorm3d##f(T x, T y, T z) { return __ocml_rlen3_f##bits(x, y, z); }            \
  __CKTILE_DEVICE T norm4d##f(T x, T y, T z, T w) { return __ocml_len4_f##bits(x, y, z, w); }      \
  __CKTILE_DEVICE T rnorm4d##f(T x, T y, T z, T w) { return __ocml_rlen4_f##bits(x, y, z, w); }    \
  __CKTILE_DEVICE T modf##f(T x, T* whole) {                                                       \
    T second, first = __ocml_modf_f##bits(x, (__CKTILE_PRIVATE(T))&second);                        \
    return *whole = second, first;                                                                 \
  }                                                                                                \
  __CKTILE_DEVICE T remquo##f(T x, T y, int* quotient) {                                           \
    int second;                                                                                    \
    T first = __ocml_remquo_f##bits(x, y, (__CKTILE_PRIVATE(int))&second);                         \
    return *quotient = second, first;                                                              \
  }                                                                                                \
  __CKTILE_DEVICE void sincos##f(T x, T* sine, T* cosine) {                                        \
    T second;                                                                                      \
    *sine = __ocml_sincos_f##bits(x, (__CKTILE_PRIVATE(T))&second), *cosine = second;              \
  }                                                                                                \
  __CKTILE_DEVICE void sincospi##f(T x, T* sine, T* cosine) {                                      \
    T second;                                                                                      \
    *sine = __ocml_sincospi_f##bits(x, (__CKTILE_PRIVATE(T))&second), *cosine = second;            \
  }
__CKTILE_SHAPES(float, f, f, 32)
__CKTILE_SHAPES(float, , f, 32)
__CKTILE_SHAPES(double, , , 64)

#define __CKTILE_CLASSES(T, f)                                                                     \
  __CKTILE_DEVICE bool isfinite(T x) { return __builtin_isfinite(x); }                             \
  __CKTILE_DEVICE bool isinf(T x) { return __builtin_isinf(x); }                                   \
  __CKTILE_DEVICE bool isnan(T x) { return __builtin_isnan(x); }                                   \
  __CKTILE_DEVICE bool isnormal(T x) { return __builtin_isnormal(x); }                             \
  __CKTILE_DEVICE bool signbit(T x) { return __builtin_signbit(x); }                               \
  __CKTILE_DEVICE bool __finite##f(T x) { return __builtin_isfinite(x); }                          \
  __CKTILE_DEVICE bool __isinf##f(T x) { return __builtin_isinf(x); }                              \
  __CKTILE_DEVICE bool __isnan##f(T x) { return __builtin_isnan(x); }                              \
  __CKTILE_DEVICE bool __signbit##f(T x) { return __builtin_signbit(x); }                          \
  /* The numbers are glibc's FP_NAN, FP_INFINITE, FP_NORMAL, FP_SUBNORMAL and FP_ZERO. */          \
  __CKTILE_DEVICE int fpclassify(T x) { return __builtin_fpclassify(0, 1, 4, 3, 2, x); }           \
  __CKTILE_DEVICE T nan##f(const char*) { return __builtin_nan##f(""); }                           \
  __CKTILE_DEVICE T abs(T x) { return __builtin_fabs##f(x); }                                      \
  __CKTILE_BOTH T min(T x, T y) { return __builtin_fmin##f(x, y); }                                \
  __CKTILE_BOTH T max(T x, T y) { return __builtin_fmax##f(x, y); }
__CKTILE_CLASSES(float, f)
__CKTILE_CLASSES(double, )

__CKTILE_DEVICE int abs(int x) { return x < 0 ? -x : x; }
__CKTILE_DEVICE long abs(long x) { return x < 0 ? -x : x; }
__CKTILE_DEVICE long long abs(long long x) { return x < 0 ? -x : x; }
__CKTILE_DEVICE long labs(long x) { return abs(x); }
__CKTILE_DEVICE long long llabs(long long x) { return abs(x); }

#define __CKTILE_EXTREMES(R, X, Y)                                                                 \
  __CKTILE_BOTH R min(X x, Y y) { return (R)x < (R)y ? (R)x : (R)y; }                              \
  __CKTILE_BOTH R max(X x, Y y) { return (R)x > (R)y ? (R)x : (R)y; }
#define __CKTILE_INTEGER_EXTREMES(S, U)                                                            \
  __CKTILE_EXTREMES(S, S, S) __CKTILE_EXTREMES(U, U, U)                                            \
  __CKTILE_EXTREMES(U, S, U) __CKTILE_EXTREMES(U, U, S)
__CKTILE_INTEGER_EXTREMES(int, unsigned)
__CKTILE_INTEGER_EXTREMES(long, unsigned long)
__CKTILE_INTEGER_EXTREMES(long long, unsigned long long)
__CKTILE_BOTH double min(float x, double y) { return min(double(x), y); }
__CKTILE_BOTH double min(double x, float y) { return min(x, double(y)); }
__CKTILE_BOTH double max(float x, double y) { return max(double(x), y); }
__CKTILE_BOTH double max(double x, float y) { return max(x, double(y)); }
template <class __T> __CKTILE_DEVICE __T min(__T x, __T y) { return x < y ? x : y; }
template <class __T> __CKTILE_DEVICE __T max(__T x, __T y) { return x > y ? x : y; }

// The fast intrinsics: one or two of the hardware's approximate instructions.
__CKTILE_OCML float __ocml_native_sin_f32(float);
__CKTILE_OCML float __ocml_native_cos_f32(float);
__CKTILE_OCML float __ocml_native_sqrt_f32(float);
__CKTILE_DEVICE float __sinf(float x) { return __ocml_native_sin_f32(x); }
__CKTILE_DEVICE float __cosf(float x) { return __ocml_native_cos_f32(x); }
__CKTILE_DEVICE float __tanf(float x) { return __sinf(x) * __builtin_amdgcn_rcpf(__cosf(x)); }
__CKTILE_DEVICE void __sincosf(float x, float* sine, float* cosine) {
  *sine = __sinf(x), *cosine = __cosf(x);
}
__CKTILE_DEVICE float __expf(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504f); }
__CKTILE_DEVICE float __exp10f(float x) { return __builtin_amdgcn_exp2f(x * 3.32192809f); }
__CKTILE_DEVICE float __log2f(float x) { return __builtin_amdgcn_logf(x); }
__CKTILE_DEVICE float __logf(float x) { return logf(x); }
__CKTILE_DEVICE float __log10f(float x) { return log10f(x); }
__CKTILE_DEVICE float __powf(float x, float y) { return powf(x, y); }
__CKTILE_DEVICE float __saturatef(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }
__CKTILE_DEVICE float fdividef(float x, float y) { return x / y; }
__CKTILE_DEVICE float __fdividef(float x, float y) { return x / y; }
__CKTILE_DEVICE float __fsqrt_rn(float x) { return __ocml_native_sqrt_f32(x); }
__CKTILE_DEVICE double __dsqrt_rn(double x) { return sqrt(x); }
__CKTILE_DEVICE float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }
__CKTILE_DEVICE float __fmaf_rn(float x, float y, float z) { return fmaf(x, y, z); }
__CKTILE_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define __CKTILE_ROUNDED(T, prefix)                                                                \
  __CKTILE_DEVICE T prefix##add_rn(T x, T y) { return x + y; }                                     \
  __CKTILE_DEVICE T prefix##sub_rn(T x, T y) { return x - y; }                                     \
  __CKTILE_DEVICE T prefix##mul_rn(T x, T y) { return x * y; }                                     \
  __CKTILE_DEVICE T prefix##div_rn(T x, T y) { return x / y; }                                     \
  __CKTILE_DEVICE T prefix##rcp_rn(T x) { return 1 / x; }
__CKTILE_ROUNDED(float, __f)
__CKTILE_ROUNDED(double, __d)

// clang's headers declare these too, and CK calls them.
#define __CKTILE_HALF(name) __CKTILE_OCML _Float16 __ocml_##name##_f16(_Float16);
__CKTILE_HALF(ceil) __CKTILE_HALF(cos) __CKTILE_HALF(exp) __CKTILE_HALF(exp10) __CKTILE_HALF(exp2)
__CKTILE_HALF(fabs) __CKTILE_HALF(floor) __CKTILE_HALF(log) __CKTILE_HALF(log10) __CKTILE_HALF(log2)
__CKTILE_HALF(rint) __CKTILE_HALF(rsqrt) __CKTILE_HALF(sin) __CKTILE_HALF(sqrt) __CKTILE_HALF(trunc)
