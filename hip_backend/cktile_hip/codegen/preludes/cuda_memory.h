// AMD's memory instructions, on an NVIDIA GPU.

namespace ck {

using quad = vec<u32, 4>;

template <class V> CK_FN V from_quad(const quad& q) { return bitcast<V>(q); }
template <class V> CK_FN quad to_quad(const V& v) {
  quad q{};
  copy_words(q, 0, v, 0, range<words_in<V>>{});
  return q;
}

// In PTX, so that the compiler assumes nothing from the types by which memory is accessed.
#define CK_ADDRESS_SPACE(name, space, Address, kind)                                            \
  struct name {                                                                                 \
    using address = Address;                                                                    \
    template <int Bytes> static CK_FN quad load(Address at) {                                   \
      u32 a, b = 0, c = 0, d = 0;                                                               \
      if constexpr (Bytes == 1)                                                                 \
        asm volatile("ld." space ".u8 %0, [%1];" : "=r"(a) : kind(at) : "memory");              \
      else if constexpr (Bytes == 2)                                                            \
        asm volatile("ld." space ".u16 %0, [%1];" : "=r"(a) : kind(at) : "memory");             \
      else if constexpr (Bytes == 4)                                                            \
        asm volatile("ld." space ".u32 %0, [%1];" : "=r"(a) : kind(at) : "memory");             \
      else if constexpr (Bytes == 8)                                                            \
        asm volatile("ld." space ".v2.u32 {%0, %1}, [%2];"                                      \
                     : "=r"(a), "=r"(b) : kind(at) : "memory");                                 \
      else                                                                                      \
        asm volatile("ld." space ".v4.u32 {%0, %1, %2, %3}, [%4];"                              \
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : kind(at) : "memory");               \
      return {{a, b, c, d}};                                                                    \
    }                                                                                           \
    template <int Bytes> static CK_FN void store(Address at, const quad& q) {                   \
      const u32 a = q.word[0], b = q.word[1], c = q.word[2], d = q.word[3];                     \
      if constexpr (Bytes == 1)                                                                 \
        asm volatile("st." space ".u8 [%0], %1;" ::kind(at), "r"(a) : "memory");                \
      else if constexpr (Bytes == 2)                                                            \
        asm volatile("st." space ".u16 [%0], %1;" ::kind(at), "r"(a) : "memory");               \
      else if constexpr (Bytes == 4)                                                            \
        asm volatile("st." space ".u32 [%0], %1;" ::kind(at), "r"(a) : "memory");               \
      else if constexpr (Bytes == 8)                                                            \
        asm volatile("st." space ".v2.u32 [%0], {%1, %2};"                                      \
                     ::kind(at), "r"(a), "r"(b) : "memory");                                    \
      else                                                                                      \
        asm volatile("st." space ".v4.u32 [%0], {%1, %2, %3, %4};"                              \
                     ::kind(at), "r"(a), "r"(b), "r"(c), "r"(d) : "memory");                    \
    }                                                                                           \
    static CK_FN u32* pointer(Address at) {                                                     \
      return static_cast<u32*>(__cvta_##name##_to_generic(at));                                 \
    }                                                                                           \
  };
namespace space {
CK_ADDRESS_SPACE(global, "global", i64, "l")
CK_ADDRESS_SPACE(shared, "shared", u32, "r")
}  // namespace space

// NVIDIA faults on an access that is not aligned to its size, and AMD does not. These two also
// serve the accesses that end beyond a buffer.
template <class Space> CK_CALLED quad load_bytes(typename Space::address at, int count) {
  u64 low = 0, high = 0;
#pragma unroll 1
  for (int i = count - 1; i >= 0; --i) {
    high = high << 8 | low >> 56;
    low = low << 8 | Space::template load<1>(at + i).word[0];
  }
  return {{u32(low), u32(low >> 32), u32(high), u32(high >> 32)}};
}
template <class Space> CK_CALLED void store_bytes(typename Space::address at, int count, quad q) {
  u64 low = u64(q.word[1]) << 32 | q.word[0], high = u64(q.word[3]) << 32 | q.word[2];
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    Space::template store<1>(at + i, {{u32(low)}});
    low = low >> 8 | high << 56;
    high >>= 8;
  }
}

// The first `count` of `Bytes` bytes. The others read as zero.
template <class Space, int Bytes> CK_FN quad load(typename Space::address at, int count = Bytes) {
  if (count == Bytes && u32(at) % Bytes == 0) return Space::template load<Bytes>(at);
  return count ? load_bytes<Space>(at, count) : quad{};
}
template <class Space, int Bytes>
CK_FN void store(typename Space::address at, const quad& q, int count = Bytes) {
  if (count == Bytes && u32(at) % Bytes == 0) Space::template store<Bytes>(at, q);
  else if (count) store_bytes<Space>(at, count, q);
}

template <class V, int Cache = 0> CK_FN V global_load(i64 address) {
  return from_quad<V>(load<space::global, bytes_of<V>>(address));
}
template <class V, int Cache = 0> CK_FN void global_store(i64 address, const V& v) {
  store<space::global, bytes_of<V>>(address, to_quad(v));
}

CK_FN u32 lds_at(i32 address) {
  const u32 start = u32(__cvta_generic_to_shared(cktile_shared));
  __builtin_assume(start % 16 == 0);
  return start + wave_count * CK_SCRATCH_BYTES + address;
}
template <class V> CK_FN V lds_load(u8*, i32 address) {
  return from_quad<V>(load<space::shared, bytes_of<V>>(lds_at(address)));
}
template <class V> CK_FN void lds_store(u8*, i32 address, const V& v) {
  store<space::shared, bytes_of<V>>(lds_at(address), to_quad(v));
}
template <class V> CK_FN V lds_load_transpose(u8* lds, i32 address) {
  constexpr int count = length_of<V>, sharers = 16 / count, width = 64 / count;
  const u64* all = publish(lds_load<u64>(lds, address));
  const i32 lane = lane_id(), first = lane / 16 * 16 + lane / count % sharers;
  u64 found = 0;
#pragma unroll
  for (int i = 0; i < count; ++i)
    found |= (all[first + sharers * i] >> lane % count * width & ((1 << width) - 1)) << i * width;
  return bitcast<V>(found);
}

// How many of an access's bytes are in range. Each dword, or smaller access, is in or out whole.
template <int Bytes> CK_FN int in_range(buffer b, i32 offset, bool valid) {
  const u32 room = valid && u32(offset) < u32(b.size) ? u32(b.size) - u32(offset) : 0;
  return room >= Bytes ? Bytes : room & ~3u;
}
template <class V, int Cache = 0> CK_FN V buffer_load(buffer b, i32 offset, bool valid) {
  const int count = in_range<bytes_of<V>>(b, offset, valid);
  return from_quad<V>(load<space::global, bytes_of<V>>(b.base + u32(offset), count));
}
template <class V, int Cache = 0> CK_FN void buffer_store(buffer b, i32 offset, bool valid, const V& v) {
  const int count = in_range<bytes_of<V>>(b, offset, valid);
  store<space::global, bytes_of<V>>(b.base + u32(offset), to_quad(v), count);
}
template <int Bytes, int Cache = 0>
CK_FN void buffer_load_lds(buffer b, i32 offset, bool valid, u8*, i32 address) {
  const i64 from = b.base + u32(offset);
  const u32 to = lds_at(address + lane_id() * (Bytes == 4 ? 4 : 16));
  const int count = in_range<Bytes>(b, offset, valid);
  if constexpr (Bytes == 12) store_bytes<space::shared>(to, 12, load_bytes<space::global>(from, count));
  else store<space::shared, Bytes>(to, load<space::global, Bytes>(from, count));
}

}  // namespace ck
