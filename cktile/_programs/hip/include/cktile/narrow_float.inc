// What __half and __hip_bfloat16 share. Each header defines these, and then includes this file:
//   _ONE, _TWO           the scalar and the pair: structs with operator float, and with x and y
//   _FRACTION           the bits after the point
//   _WIDE               the type in which arithmetic is done, and _FMA its builtin
//   _TO(from, rest)     a name such as __float2half_rn; _FROM(to, rest) one such as __half2float
//   _PAIR_OF(prefix)    a name such as __lows2half2; _LOW, _HIGH, _SPREAD and _JOIN the irregular ones
//   _AS(to), _BITS_OF(from)  the names of the reinterpretations
#pragma clang system_header

// Conversions.
__CKTILE_BOTH unsigned short _AS(ushort)(_ONE x) { return __builtin_bit_cast(unsigned short, x); }
__CKTILE_BOTH short _AS(short)(_ONE x) { return __builtin_bit_cast(short, x); }
__CKTILE_BOTH _ONE _BITS_OF(ushort)(unsigned short x) { return __builtin_bit_cast(_ONE, x); }
__CKTILE_BOTH _ONE _BITS_OF(short)(short x) { return __builtin_bit_cast(_ONE, x); }
__CKTILE_BOTH _ONE _TO(float, )(float x) { return _ONE(x); }
__CKTILE_BOTH _ONE _TO(double, )(double x) { return _ONE(x); }
__CKTILE_BOTH float _FROM(float, )(_ONE x) { return float(x); }

#define _NARROWING(T, name, mode)                                                                  \
  __CKTILE_BOTH _ONE _TO(name, _##mode)(T x) {                                                     \
    if (__cktile::rounding::mode == __cktile::rounding::rn) return _ONE(x);                        \
    const double wide = __cktile::exactly_enough(x);                                               \
    return _BITS_OF(ushort)(__cktile::narrow<_FRACTION>(wide, __cktile::rounding::mode));          \
  }
#define _BOTH_WAYS(T, name, mode)                                                                  \
  _NARROWING(T, name, mode)                                                                        \
  __CKTILE_BOTH T _FROM(name, _##mode)(_ONE x) {                                                   \
    return __cktile::to_integer<T>(float(x), __cktile::rounding::mode);                            \
  }
#define _EACH_MODE(define, T, name)                                                                \
  define(T, name, rn) define(T, name, rz) define(T, name, rd) define(T, name, ru)
_EACH_MODE(_NARROWING, float, float)
_EACH_MODE(_BOTH_WAYS, short, short)
_EACH_MODE(_BOTH_WAYS, unsigned short, ushort)
_EACH_MODE(_BOTH_WAYS, int, int)
_EACH_MODE(_BOTH_WAYS, unsigned, uint)
_EACH_MODE(_BOTH_WAYS, long long, ll)
_EACH_MODE(_BOTH_WAYS, unsigned long long, ull)

// Pairs, put together and taken apart.
__CKTILE_BOTH _TWO _JOIN(_ONE low, _ONE high) { return _TWO(low, high); }
__CKTILE_BOTH _TWO _SPREAD(_ONE x) { return _TWO(x, x); }
__CKTILE_BOTH _ONE _LOW(_TWO x) { return x.x; }
__CKTILE_BOTH _ONE _HIGH(_TWO x) { return x.y; }
__CKTILE_BOTH float __low2float(_TWO x) { return float(x.x); }
__CKTILE_BOTH float __high2float(_TWO x) { return float(x.y); }
__CKTILE_BOTH _TWO __lowhigh2highlow(_TWO x) { return _TWO(x.y, x.x); }
__CKTILE_BOTH _TWO _PAIR_OF(low)(_TWO x) { return _TWO(x.x, x.x); }
__CKTILE_BOTH _TWO _PAIR_OF(high)(_TWO x) { return _TWO(x.y, x.y); }
__CKTILE_BOTH _TWO _PAIR_OF(lows)(_TWO x, _TWO y) { return _TWO(x.x, y.x); }
__CKTILE_BOTH _TWO _PAIR_OF(highs)(_TWO x, _TWO y) { return _TWO(x.y, y.y); }
__CKTILE_BOTH _TWO _TO(float, 2_rn)(float x) { return _TWO(_ONE(x), _ONE(x)); }
__CKTILE_BOTH _TWO _TO(floats, 2_rn)(float x, float y) { return _TWO(_ONE(x), _ONE(y)); }
__CKTILE_BOTH _TWO _TO(float2, 2_rn)(float2 x) { return _TWO(_ONE(x.x), _ONE(x.y)); }
__CKTILE_BOTH float2 _FROM(2float2, )(_TWO x) { return make_float2(float(x.x), float(x.y)); }

// Arithmetic. A float has over twice the digits of either type, so rounding twice is harmless.
__CKTILE_BOTH _ONE __cktile_saturate(_ONE x) {
  return float(x) > 1 ? _ONE(1.0f) : float(x) > 0 ? x : _ONE(0.0f);
}
#define _ARITHMETIC(name, op)                                                                      \
  __CKTILE_BOTH _ONE operator op(const _ONE& x, const _ONE& y) { return _ONE(_WIDE(x) op _WIDE(y)); }\
  __CKTILE_BOTH _TWO operator op(const _TWO& x, const _TWO& y) { return _TWO(x.x op y.x, x.y op y.y); }\
  __CKTILE_BOTH _ONE& operator op##=(_ONE& x, const _ONE& y) { return x = x op y; }                \
  __CKTILE_BOTH _TWO& operator op##=(_TWO& x, const _TWO& y) { return x = x op y; }                \
  __CKTILE_BOTH _ONE __h##name(_ONE x, _ONE y) { return x op y; }                                  \
  __CKTILE_BOTH _TWO __h##name##2(_TWO x, _TWO y) { return x op y; }                               \
  __CKTILE_BOTH _ONE __h##name##_rn(_ONE x, _ONE y) {                                              \
    _Pragma("clang fp contract(off)") return _ONE(_WIDE(x) op _WIDE(y));                           \
  }                                                                                                \
  __CKTILE_BOTH _TWO __h##name##2_rn(_TWO x, _TWO y) {                                             \
    return _TWO(__h##name##_rn(x.x, y.x), __h##name##_rn(x.y, y.y));                               \
  }                                                                                                \
  __CKTILE_BOTH _ONE __h##name##_sat(_ONE x, _ONE y) { return __cktile_saturate(x op y); }         \
  __CKTILE_BOTH _TWO __h##name##2_sat(_TWO x, _TWO y) {                                            \
    return _TWO(__h##name##_sat(x.x, y.x), __h##name##_sat(x.y, y.y));                             \
  }
_ARITHMETIC(add, +) _ARITHMETIC(sub, -) _ARITHMETIC(mul, *) _ARITHMETIC(div, /)
__CKTILE_BOTH _TWO __h2div(_TWO x, _TWO y) { return x / y; }

__CKTILE_BOTH _ONE __hneg(_ONE x) { return _BITS_OF(ushort)(_AS(ushort)(x) ^ 0x8000); }
__CKTILE_BOTH _ONE __habs(_ONE x) { return _BITS_OF(ushort)(_AS(ushort)(x) & 0x7fff); }
__CKTILE_BOTH _TWO __hneg2(_TWO x) { return _TWO(__hneg(x.x), __hneg(x.y)); }
__CKTILE_BOTH _TWO __habs2(_TWO x) { return _TWO(__habs(x.x), __habs(x.y)); }
#define _UNARY_OPERATORS(T, negate, one)                                                           \
  __CKTILE_BOTH T operator+(const T& x) { return x; }                                              \
  __CKTILE_BOTH T operator-(const T& x) { return negate(x); }                                      \
  __CKTILE_BOTH T& operator++(T& x) { return x += one; }                                           \
  __CKTILE_BOTH T& operator--(T& x) { return x -= one; }                                           \
  __CKTILE_BOTH T operator++(T& x, int) { T old = x; return ++x, old; }                            \
  __CKTILE_BOTH T operator--(T& x, int) { T old = x; return --x, old; }
_UNARY_OPERATORS(_ONE, __hneg, _ONE(1.0f))
_UNARY_OPERATORS(_TWO, __hneg2, _SPREAD(_ONE(1.0f)))

#define _TERNARY(rest, result)                                                                     \
  __CKTILE_DEVICE _ONE __hfma##rest(_ONE x, _ONE y, _ONE z) {                                      \
    const _ONE sum = _ONE(_FMA(_WIDE(x), _WIDE(y), _WIDE(z)));                                     \
    return result;                                                                                 \
  }                                                                                                \
  __CKTILE_DEVICE _TWO __hfma2##rest(_TWO x, _TWO y, _TWO z) {                                     \
    return _TWO(__hfma##rest(x.x, y.x, z.x), __hfma##rest(x.y, y.y, z.y));                         \
  }
_TERNARY(, sum)
_TERNARY(_sat, __cktile_saturate(sum))
_TERNARY(_relu, float(sum) < 0 ? _ONE(0.0f) : sum)

// Comparisons. Those that end in u are also true of a NaN.
__CKTILE_BOTH bool __hisnan(_ONE x) { return __builtin_isnan(float(x)); }
__CKTILE_BOTH bool __hisinf(_ONE x) { return __builtin_isinf(float(x)); }
__CKTILE_BOTH _TWO __hisnan2(_TWO x) { return _TWO(_ONE(int(__hisnan(x.x))), _ONE(int(__hisnan(x.y)))); }
__CKTILE_BOTH _TWO __hisinf2(_TWO x) { return _TWO(_ONE(int(__hisinf(x.x))), _ONE(int(__hisinf(x.y)))); }
#define _PREDICATE(name, holds)                                                                    \
  __CKTILE_BOTH bool __h##name(_ONE x, _ONE y) { return holds; }                                   \
  __CKTILE_BOTH bool __hb##name##2(_TWO x, _TWO y) {                                               \
    return __h##name(x.x, y.x) && __h##name(x.y, y.y);                                             \
  }                                                                                                \
  __CKTILE_BOTH _TWO __h##name##2(_TWO x, _TWO y) {                                                \
    return _TWO(_ONE(int(__h##name(x.x, y.x))), _ONE(int(__h##name(x.y, y.y))));                   \
  }
#define _COMPARISON(name, op)                                                                      \
  __CKTILE_BOTH bool operator op(const _ONE& x, const _ONE& y) { return _WIDE(x) op _WIDE(y); }    \
  _PREDICATE(name, !__hisnan(x) && !__hisnan(y) && x op y)                                         \
  _PREDICATE(name##u, __hisnan(x) || __hisnan(y) || x op y)
_COMPARISON(eq, ==) _COMPARISON(ne, !=) _COMPARISON(lt, <)
_COMPARISON(le, <=) _COMPARISON(gt, >) _COMPARISON(ge, >=)
__CKTILE_BOTH bool operator==(const _TWO& x, const _TWO& y) { return __hbeq2(x, y); }
__CKTILE_BOTH bool operator!=(const _TWO& x, const _TWO& y) { return !__hbeq2(x, y); }
__CKTILE_BOTH bool operator<(const _TWO& x, const _TWO& y) { return __hblt2(x, y); }
__CKTILE_BOTH bool operator<=(const _TWO& x, const _TWO& y) { return __hble2(x, y); }
__CKTILE_BOTH bool operator>(const _TWO& x, const _TWO& y) { return __hbgt2(x, y); }
__CKTILE_BOTH bool operator>=(const _TWO& x, const _TWO& y) { return __hbge2(x, y); }

#define _EXTREME(name)                                                                             \
  __CKTILE_BOTH _ONE __h##name(_ONE x, _ONE y) { return _ONE(__builtin_f##name##f(x, y)); }        \
  __CKTILE_BOTH _ONE __h##name##_nan(_ONE x, _ONE y) {                                             \
    return __hisnan(x) ? x : __hisnan(y) ? y : __h##name(x, y);                                    \
  }                                                                                                \
  __CKTILE_BOTH _TWO __h##name##2(_TWO x, _TWO y) {                                                \
    return _TWO(__h##name(x.x, y.x), __h##name(x.y, y.y));                                         \
  }
_EXTREME(min) _EXTREME(max)

// Functions, which go through float.
#define _FUNCTION(name, through)                                                                   \
  __CKTILE_DEVICE _ONE h##name(_ONE x) { return _ONE(through(float(x))); }                         \
  __CKTILE_DEVICE _TWO h2##name(_TWO x) { return _TWO(h##name(x.x), h##name(x.y)); }
_FUNCTION(ceil, ceilf) _FUNCTION(floor, floorf) _FUNCTION(rint, rintf) _FUNCTION(trunc, truncf)
_FUNCTION(sin, sinf) _FUNCTION(cos, cosf) _FUNCTION(exp, expf) _FUNCTION(exp2, exp2f)
_FUNCTION(exp10, exp10f) _FUNCTION(log, logf) _FUNCTION(log2, log2f) _FUNCTION(log10, log10f)
_FUNCTION(sqrt, sqrtf) _FUNCTION(rsqrt, rsqrtf) _FUNCTION(rcp, __frcp_rn)

// Loads and shuffles. HIP's own templates build the _sync forms on these.
#define _SHUFFLE(name, Lane)                                                                       \
  __device__ inline _ONE name(_ONE x, Lane lane, int width = warpSize) {                           \
    return _BITS_OF(ushort)(name(int(_AS(ushort)(x)), lane, width));                               \
  }                                                                                                \
  __device__ inline _TWO name(_TWO x, Lane lane, int width = warpSize) {                           \
    return __builtin_bit_cast(_TWO, name(__builtin_bit_cast(int, x), lane, width));                \
  }
_SHUFFLE(__shfl, int) _SHUFFLE(__shfl_xor, int)
_SHUFFLE(__shfl_up, unsigned) _SHUFFLE(__shfl_down, unsigned)
__CKTILE_DEVICE _ONE __ldg(const _ONE* from) { return *from; }
__CKTILE_DEVICE _TWO __ldg(const _TWO* from) { return *from; }

// Atomic additions, by compare-and-swap.
#define _ATOMIC_ADD(T, Bits)                                                                       \
  __device__ inline T atomicAdd(T* place, T x) {                                                   \
    Bits* word = (Bits*)place;                                                                     \
    Bits old = __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);                \
    while (!__hip_atomic_compare_exchange_strong(                                                  \
        word, &old, __builtin_bit_cast(Bits, __builtin_bit_cast(T, old) + x), __ATOMIC_RELAXED,    \
        __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {}                                            \
    return __builtin_bit_cast(T, old);                                                             \
  }                                                                                                \
  __device__ inline T unsafeAtomicAdd(T* place, T x) { return atomicAdd(place, x); }
_ATOMIC_ADD(_ONE, unsigned short)
_ATOMIC_ADD(_TWO, unsigned)

#undef _ONE
#undef _TWO
#undef _FRACTION
#undef _WIDE
#undef _FMA
#undef _TO
#undef _FROM
#undef _PAIR_OF
#undef _LOW
#undef _HIGH
#undef _SPREAD
#undef _JOIN
#undef _AS
#undef _BITS_OF
#undef _NARROWING
#undef _BOTH_WAYS
#undef _EACH_MODE
#undef _ARITHMETIC
#undef _UNARY_OPERATORS
#undef _TERNARY
#undef _PREDICATE
#undef _COMPARISON
#undef _EXTREME
#undef _FUNCTION
#undef _SHUFFLE
#undef _ATOMIC_ADD
