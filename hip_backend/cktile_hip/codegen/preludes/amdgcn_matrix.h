// The matrix instructions that CK_MFMA cannot call: f8f6f4, sparse, and saturating ones.

namespace ck {

// A value in Count registers. The builtins of f8f6f4 take eight, and read those of the format.
template <int Count, class V> CK_FN native<i32, Count> in_registers(const V& v) {
  native<i32, Count> words{};
#pragma unroll
  for (int w = 0; w < words_in<V>; ++w) words[w] = word_at(v, w);
  return words;
}

// The compiler must not see a scale: it takes two constant zeros to mean that there is none.
CK_FN i32 hidden_scale(u8 scale) {
  i32 word = scale;
  asm("" : "+v"(word));
  return word;
}

#define CK_F8F6F4(name, builtin, scale_a, scale_b)                                        \
  same_bytes<C>(__builtin_amdgcn_##builtin(in_registers<8>(a), in_registers<8>(b),        \
                                           same_bytes<name##_c>(c), Cbsz, Blgp, 0, scale_a, 0, scale_b))

#define CK_UNSCALED_MFMA(name, builtin)                              \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C> \
  CK_FN C name(const A& a, const B& b, const C& c) {                 \
    return CK_F8F6F4(name, builtin, 0, 0);                           \
  }

#define CK_SCALED_MFMA(name, builtin)                                              \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C>               \
  CK_FN C name(const A& a, const B& b, const C& c, u8 scale_a, u8 scale_b) {       \
    return CK_F8F6F4(name, builtin, hidden_scale(scale_a), hidden_scale(scale_b)); \
  }

#define CK_SPARSE_MFMA(name, builtin)                                                         \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C>                          \
  CK_FN C name(const A& a, const B& b, const C& c, u32 places) {                              \
    return same_bytes<C>(__builtin_amdgcn_##builtin(same_bytes<name##_a>(a),                  \
                                                    same_bytes<name##_b>(b),                  \
                                                    same_bytes<name##_c>(c), places, 0, 0));  \
  }

// One statement sets MODE's FP16_OVFL bit, runs the instruction and clears the bit, so that nothing
// else sees it. The compiler pads no hazard in there, so each side waits for the longest MFMA.
#define CK_SETTLE "s_nop 15\ns_nop 15\n"
#define CK_SET_FP16_OVFL(bit) "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), " #bit "\n"
#define CK_SATURATING_MFMA(name, text)                                                       \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C>                         \
  CK_FN C name(const A& a, const B& b, const C& c, u32 first = 0, u32 second = 0) {          \
    auto d = in_registers<words_in<C>>(c);                                                   \
    asm volatile(CK_SET_FP16_OVFL(1) CK_SETTLE text "\n" CK_SETTLE CK_SET_FP16_OVFL(0) "s_nop 3" \
                 : "+&v"(d)                                                                  \
                 : "v"(in_registers<words_in<A>>(a)), "v"(in_registers<words_in<B>>(b)),     \
                   "v"(first), "v"(second), "n"(Cbsz), "n"(Abid), "n"(Blgp));                \
    return same_bytes<C>(d);                                                                 \
  }

}  // namespace ck
