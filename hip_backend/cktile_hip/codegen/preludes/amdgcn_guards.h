// Keeps clang's AMDGPU back end from patterns that it gets wrong, by hiding a fact that each one
// needs. A function here takes the place of its namesake in `scalar`. The numbers are those of
// SemiAnalysisAI/FuzzX's list. amdgcn_keywords.h turns off the patterns that have a switch.

namespace ck::guarded {

// Whether the compiler can prove this.
#define CK_KNOWN(fact) (__builtin_constant_p(fact) && (fact))

// A constant, whose value the compiler then does not know. It still knows that lanes share it.
template <class T> CK_FN T unknown_constant(T x) {
#if __has_cpp_attribute(clang::noconvergent)
  [[clang::noconvergent]]  // So that it may leave a loop.
#endif
  asm("" : "+s"(x));
  return x;
}
// The same integer, with no known bit and no origin. Unlike `opaque`, it stays uniform if it was.
template <class T> CK_FN T hidden(T x) { return scalar::add(x, unknown_constant(T(0))); }

// Copies of a sign bit are taken for zeros when bytes are packed by v_perm_b32 (m039, m041), and
// the half of its result that v_ashr_pk_u8_i32 leaves alone is taken for zero too.
template <class T> CK_FN T shr(T a, T b) {
  const T shifted = scalar::shr(a, b);
  return CK_KNOWN(a >= 0) || __builtin_constant_p(shifted) ? shifted : hidden(shifted);
}
template <class To, class From> CK_FN To cast(From a) {
  const To result = scalar::cast<To>(a);
  if constexpr (is_same<From, i8> || is_same<From, i16>) return hidden(result);
  else return result;
}

// Operands known to fit 24 bits are divided as floats, and the quotient may be one too large (m024,
// m040, m045). A 32-bit division by a constant is a multiplication, and is safe.
#define CK_GUARDED_DIVISION(name)                                                    \
  template <class T> CK_FN T name(T a, T b) {                                        \
    return scalar::name(sizeof(T) == 4 && __builtin_constant_p(b) ? a : hidden(a), b); \
  }
CK_GUARDED_DIVISION(div_trunc)
CK_GUARDED_DIVISION(rem_trunc)
CK_GUARDED_DIVISION(div_floor)
CK_GUARDED_DIVISION(rem_floor)

// A 64-bit product of operands known to fit 24 bits loses their masks on its way to v_mad_u64_u32
// (m054). One operand is hidden, but for the fact that it fits 32 bits, which saves multiplies.
template <class T> CK_FN bool is_shift(T factor) {
  return __builtin_constant_p(factor) && __builtin_popcountll(factor) <= 1;
}
template <class T> CK_FN T mul(T a, T b) {
  if constexpr (sizeof(T) == 8 && !is_float<T>) {
    if (is_shift(a) || is_shift(b)) return scalar::mul(a, b);
    if (CK_KNOWN(b == T(u32(b)))) return scalar::mul(a, T(hidden(u32(b))));
    return scalar::mul(a, CK_KNOWN(b == T(i32(b))) ? T(hidden(i32(b))) : hidden(b));
  } else {
    return scalar::mul(a, b);
  }
}

// A 64-bit `or` is split late, and a half that then turns out to be `x | -1` becomes x (m031).
template <class T> CK_FN T bit_or(T a, T b) {
  if constexpr (sizeof(T) == 8) {
    return (__builtin_constant_p(a) ? a : hidden(a)) | (__builtin_constant_p(b) ? b : hidden(b));
  } else {
    return scalar::bit_or(a, b);
  }
}

// In `x < K || x > K ? y : K`, the second K is replaced by x, even if that is a NaN (m092).
template <class T> CK_FN T compared(T x) {
  if constexpr (is_float<T>)
    if (__builtin_constant_p(x) && x != 0 && __builtin_isfinite(x)) return unknown_constant(x);
  return x;
}
#define CK_GUARDED_COMPARISON(name) \
  template <class T> CK_FN bool name(T a, T b) { return scalar::name(compared(a), compared(b)); }
CK_GUARDED_COMPARISON(eq)
CK_GUARDED_COMPARISON(ne)
CK_GUARDED_COMPARISON(lt)
CK_GUARDED_COMPARISON(le)

// 0 - x, however it is spelled, becomes -x, which has the wrong sign if x is 0 (m106).
template <class T> CK_FN T summand(T x) {
  if constexpr (is_float<T>)
    if (__builtin_constant_p(x) && x == 0) return unknown_constant(x);
  return x;
}
template <class T> CK_FN T add(T a, T b) { return scalar::add(summand(a), summand(b)); }
template <class T> CK_FN T sub(T a, T b) { return scalar::sub(summand(a), summand(b)); }
template <class T> CK_FN T fma(T a, T b, T c) { return scalar::fma(a, b, summand(c)); }

}  // namespace ck::guarded
