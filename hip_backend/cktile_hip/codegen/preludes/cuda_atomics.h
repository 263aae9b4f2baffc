// AMD's atomics and fences, on an NVIDIA GPU. The atomics are relaxed: the kernel's body has the fences.

namespace ck {

// PTX has one fence for both directions.
template <order, scope Scope> CK_FN void fence() {
  if constexpr (Scope == scope::block) asm volatile("fence.acq_rel.cta;" ::: "memory");
  else if constexpr (Scope == scope::device) asm volatile("fence.acq_rel.gpu;" ::: "memory");
  else asm volatile("fence.acq_rel.sys;" ::: "memory");
}

// On AMD an atomic store that has been waited for is visible to every block.
template <int Vm, int Lgkm> CK_FN void waitcnt() {
  if constexpr (CK_HAS_ATOMIC_STORES && Vm < 63) fence<order::release, scope::device>();
}

// A plain load may be served by the L1 cache for ever, and a block that polls with one never goes on.
#define CK_SCOPED_WORD(Scope, name, U, bits, kind)                                               \
  template <> CK_FN U load_word<Scope, U>(void* at) {                                            \
    U x;                                                                                         \
    asm volatile("ld.relaxed." name "." bits " %0, [%1];" : "=" kind(x) : "l"(at) : "memory");   \
    return x;                                                                                    \
  }                                                                                              \
  template <> CK_FN void store_word<Scope, U>(void* at, U x) {                                   \
    asm volatile("st.relaxed." name "." bits " [%0], %1;" ::"l"(at), kind(x) : "memory");        \
  }                                                                                              \
  template <> CK_FN U swap_word<Scope, U>(void* at, U expected, U x) {                           \
    asm volatile("atom.relaxed." name ".cas." bits " %0, [%1], %2, %0;"                          \
                 : "+" kind(x) : "l"(at), kind(expected) : "memory");                            \
    return x;                                                                                    \
  }
#define CK_SCOPE(Scope, name) \
  CK_SCOPED_WORD(Scope, name, u32, "b32", "r") CK_SCOPED_WORD(Scope, name, u64, "b64", "l")
template <scope, class U> CK_FN U load_word(void* at);
template <scope, class U> CK_FN void store_word(void* at, U x);
template <scope, class U> CK_FN U swap_word(void* at, U expected, U x);
CK_SCOPE(scope::block, "cta")
CK_SCOPE(scope::device, "gpu")
CK_SCOPE(scope::system, "sys")

template <class V> CK_FN unsigned_of<V> word_of(V x) { return same_bytes<unsigned_of<V>>(x); }

// Rounding a sum to fp32 first does not change its rounding to 16 bits.
template <scope Scope, class V> CK_FN V atomic_add_pair(u32* cell, V x) {
  u32 old = 0, expected;
  do {
    expected = old;
    V sum = bitcast<V>(old);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const f32 wide = scalar::cast<f32>(at(sum, i)) + scalar::cast<f32>(at(x, i));
      set(sum, i, scalar::cast<element_of<V>>(wide));
    }
    old = swap_word<Scope>(cell, expected, word_at(sum, 0));
  } while (old != expected);
  return bitcast<V>(old);
}

// In global memory, AMD's fp32 add flushes subnormal inputs only. NVIDIA's would flush the sum too.
// A term of 2^-102 or more cannot leave a subnormal sum, so only smaller ones need the loop.
template <scope Scope> CK_FN f32 atomic_add_tiny(u32* cell, f32 x) {
  u32 old = 0, expected;
  do {
    expected = old;
    old = swap_word<Scope>(cell, expected, bits(flushed(from_bits(old)) + flushed(x)));
  } while (old != expected);
  return from_bits(old);
}

#define CK_ATOMIC(name) Scope == scope::system ? name##_system(typed, x) : name(typed, x)
template <atomic Kind, scope Scope, class V> CK_FN V apply_atomic(u32* cell, V x) {
  V* typed = reinterpret_cast<V*>(cell);
  asm volatile("" ::: "memory");
  V old;
  if constexpr (length_of<V> == 2) old = atomic_add_pair<Scope>(cell, x);
  else if constexpr (is_same<V, f32>) {
    const bool is_tiny = __isGlobal(cell) && (bits(x) & infinity_bits) < bits(power_of_two(-102));
    old = is_tiny ? atomic_add_tiny<Scope>(cell, x) : (CK_ATOMIC(atomicAdd));
  } else if constexpr (Kind == atomic::add) old = CK_ATOMIC(atomicAdd);
  else if constexpr (Kind == atomic::min) old = CK_ATOMIC(atomicMin);
  else if constexpr (Kind == atomic::max) old = CK_ATOMIC(atomicMax);
  else if constexpr (Kind == atomic::exchange) old = CK_ATOMIC(atomicExch);
  else if constexpr (Kind == atomic::bit_and) old = CK_ATOMIC(atomicAnd);
  else if constexpr (Kind == atomic::bit_or) old = CK_ATOMIC(atomicOr);
  else old = CK_ATOMIC(atomicXor);
  asm volatile("" ::: "memory");
  return old;
}

template <atomic Kind, scope Scope = scope::device, class V> CK_FN V global_atomic(i64 address, V x) {
  return apply_atomic<Kind, Scope>(space::global::pointer(address), x);
}
template <class V, scope Scope = scope::device> CK_FN V global_atomic_load(i64 address) {
  return same_bytes<V>(load_word<Scope, unsigned_of<V>>(space::global::pointer(address)));
}
template <class V, scope Scope = scope::device> CK_FN void global_atomic_store(i64 address, V x) {
  store_word<Scope>(space::global::pointer(address), word_of(x));
}
template <class V, scope Scope = scope::device>
CK_FN V global_atomic_cas(i64 address, V expected, V x) {
  return same_bytes<V>(swap_word<Scope>(space::global::pointer(address), word_of(expected), word_of(x)));
}
template <atomic Kind, class V> CK_FN V buffer_atomic(buffer b, i32 offset, bool valid, V x) {
  return in_range<4>(b, offset, valid) ? global_atomic<Kind>(b.base + u32(offset), x) : V{};
}

// On AMD even a relaxed atomic in LDS can hand data to another wave, so here each has fences around it.
struct lds_cell {
  u32* at;
  CK_FN lds_cell(i32 address) : at(space::shared::pointer(lds_at(address))) {
    fence<order::release, scope::block>();
  }
  CK_FN ~lds_cell() { fence<order::acquire, scope::block>(); }
};
template <atomic Kind, class V> CK_FN V lds_atomic(u8*, i32 address, V x) {
  return apply_atomic<Kind, scope::block>(lds_cell(address).at, x);
}
template <class V> CK_FN V lds_atomic_load(u8*, i32 address) {
  return same_bytes<V>(load_word<scope::block, unsigned_of<V>>(lds_cell(address).at));
}
template <class V> CK_FN void lds_atomic_store(u8*, i32 address, V x) {
  store_word<scope::block>(lds_cell(address).at, word_of(x));
}
template <class V> CK_FN V lds_atomic_cas(u8*, i32 address, V expected, V x) {
  return same_bytes<V>(swap_word<scope::block>(lds_cell(address).at, word_of(expected), word_of(x)));
}

}  // namespace ck
