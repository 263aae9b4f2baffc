// The matrix instructions whose products cuda_mfma.h cannot pair up or sum: the sparse ones, and
// gfx950's on floats of 8 bits or fewer. Lanes leave their elements in the wave's scratch as they
// are. Each output then gathers its own, and applies the rules as they are stated.

namespace ck {

template <> struct format<fp6> : format_of<6, 3, 1, 0x1f, false> {};
template <> struct format<bf6> : format_of<6, 2, 3, 0x1f, false> {};
template <> struct format<fp4> : format_of<4, 1, 1, 0x7, false> {};
template <class T>
constexpr int packed_bits = is_same<T, fp4> ? 4 : is_same<T, fp6> || is_same<T, bf6> ? 6 : bits_of<T>;

// What the cbsz or blgp of an f8f6f4 instruction stands for.
template <int Code>
using format_with_code = either<Code == 0, fp8_ocp,
                         either<Code == 1, bf8_ocp,
                         either<Code == 2, fp6, either<Code == 3, bf6, fp4>>>>;

// Field i of a lane's registers, which are one little-endian string of bits.
template <int Bits, class V> CK_FN u32 field_at(const V& v, int i) {
  const int word = i * Bits / 32, shift = i * Bits % 32;
  u32 field = word_at(v, word) >> shift;
  if (shift + Bits > 32) field |= word_at(v, word + 1) << (32 - shift);
  return field & ((1u << Bits) - 1);
}

// The fields of an operand, by line and k. Groups of lanes take turns along k, a run at a time.
template <int Side, int Depth, int Bits> struct code_panel {
  static constexpr int count = Side * Depth / 64, groups = 64 / Side;
  static constexpr int run = Bits < 8 || count * Bits < 128 ? count : 128 / Bits;
  either<(Bits > 8), u16, u8> code[Depth][Side];

  template <class V> CK_FN void fill(const V& v) {
    const i32 line = lane_id() % Side, group = lane_id() / Side;
#pragma unroll
    for (int i = 0; i < count; ++i)
      code[(i / run * groups + group) * run + i % run][line] = field_at<Bits>(v, i);
  }
};

template <class T> CK_FN f32 value_of_code(u32 code) {
  if constexpr (packed_bits<T> >= 8) return scalar::cast<f32>(T(code));
  else {
    using F = format<T>;
    const u32 sign = (code & F::sign) << (32 - packed_bits<T>), size = code & (F::sign - 1);
    return from_bits(sign | size << (23 - F::fraction)) * power_of_two(127 - F::bias);
  }
}

// Count codes from a function of k.
template <class T, int Count, class F> CK_FN factors<Count> factors_of(F code_at) {
  factors<Count> found{};
#pragma unroll
  for (int k = 0; k < Count; ++k) {
    const f32 value = found.values.item[k] = value_of_code<T>(code_at(k));
    found.exponent_pairs.item[k / 2] |= u32(u16(nominal_exponent<T>(value))) << k % 2 * 16;
  }
  return found;
}

// One issue of an instruction. Products is Depth, or half of it if A is sparse.
template <int Side, int Depth, int Products, int Step, class A, class B> struct gathered_issue {
  static constexpr bool is_sparse = Products < Depth;
  static constexpr int side = Side, products = Products, step = Step;
  using a_type = A;
  using b_type = B;

  code_panel<Side, Products, packed_bits<A>> a;
  code_panel<Side, Depth, packed_bits<B>> b;
  // A sparse A's places within their groups of four. Or else each lane's two scales.
  either<is_sparse, code_panel<Side, Products, 2>, u8[2][64]> extras;

  CK_FN void leave_extras(u32 places) { extras.fill(places); }
  CK_FN void leave_extras(u8 scale_a, u8 scale_b) {
    extras[0][lane_id()] = scale_a;
    extras[1][lane_id()] = scale_b;
  }
  CK_FN void leave_extras() { leave_extras(u8(127), u8(127)); }

  // The factors of product j.
  CK_FN u32 a_code(i32 row, i32 j) const { return a.code[j][row]; }
  CK_FN u32 b_code(i32 row, i32 column, i32 j) const {
    if constexpr (is_sparse) return b.code[j / 2 * 4 + extras.code[j][row]][column];
    else return b.code[j][column];
  }
  // The scale byte of a row (operand 0) or a column (1) at product j.
  CK_FN i32 scale(int operand, i32 line, i32 j) const {
    if constexpr (is_sparse) return 127;
    else return extras[operand][j / 32 * Side + line];
  }
  template <int Count> CK_FN factors<Count> a_factors(i32 row, i32 first) const {
    return factors_of<A, Count>([&](int k) { return a_code(row, first + k); });
  }
  template <int Count> CK_FN factors<Count> b_factors(i32 row, i32 column, i32 first) const {
    return factors_of<B, Count>([&](int k) { return b_code(row, column, first + k); });
  }
};

template <class Issue>
CK_FN i32 gathered_step(integer_arithmetic, const Issue& in, i32 row, i32 column, i32 j, i32 c) {
  return u32(c) + u32(i8(in.a_code(row, j)) * i8(in.b_code(row, column, j)));
}

template <int Sets, bool Saturates, class Issue>
CK_FN f32 gathered_step(aligned_sets<Sets, Saturates>, const Issue& in, i32 row, i32 column,
                        i32 first, f32 c) {
  const auto a = in.template a_factors<Issue::step>(row, first);
  const auto b = in.template b_factors<Issue::step>(row, column, first);
  return after_step<Saturates>(aligned_step<Sets>(a, b, c));
}

// Each eight products are cut to 13 bits below their largest exponent. Their sums are joined in
// order, in units of 2^(top - 24). No product of these types overflows an fp32 or is rounded.
template <bool Saturates> struct aligned_chunks_arithmetic {};
template <bool Saturates, class Issue>
CK_FN f32 gathered_step(aligned_chunks_arithmetic<Saturates>, const Issue& in, i32 row, i32 column,
                        i32 first, f32 c) {
  const i32 scale_a = in.scale(0, row, first), scale_b = in.scale(1, column, first);
  f32 special = scale_a == 0xff || scale_b == 0xff ? from_bits(nan_bits) : is_finite(c) ? 0 : c;
  i32 top = no_product;
  i64 sum = 0;
#pragma unroll 1
  for (int chunk = first; chunk < first + Issue::step; chunk += 8) {
    const auto a = in.template a_factors<8>(row, chunk);
    const auto b = in.template b_factors<8>(row, column, chunk);
    i32 largest = no_product;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      if (const f32 product = a[k] * b[k]; !is_finite(product)) special += product;
      largest = scalar::max(largest, a.exponent(k) + b.exponent(k));
    }
    if (special != 0 || largest == no_product) continue;
    const i64 units = i32(sum_in_units<0, 1>(a, b, largest + (24 - 13)));
    const i32 joined = scalar::max(top, largest);
    sum = shift_down(sum, joined - top) + shift_down(units * (1 << (24 - 13)), joined - largest);
    top = joined;
  }
  if (special != 0) return after_step<Saturates>(with_mfma_nan(special));
  return after_step<Saturates>(add_aligned<true>(c, sum, top + scale_a + scale_b - 2 * 127));
}

template <class Issue, class Arithmetic, class T> CK_CALLED T gathered_output(i32 row, T c) {
  const auto& in = scratch<Issue>();
#pragma unroll 1
  for (int first = 0; first < Issue::products; first += Issue::step)
    c = gathered_step(Arithmetic{}, in, row, lane_id() % Issue::side, first, c);
  return c;
}

template <class Issue, class Arithmetic, class A, class B, class C, class... Extras>
CK_CALLED C gathered_mfma(A a, B b, C c, Extras... extras) {
  using Shape = mfma_shape<Issue::side, Issue::products, 1, Issue::step, element_of<C>>;
  auto& in = scratch<Issue>();
  order_wave();
  in.a.fill(a);
  in.b.fill(b);
  in.leave_extras(extras...);
  order_wave();
#pragma unroll
  for (int i = 0; i < Shape::outputs; ++i)
    set(c, i, gathered_output<Issue, Arithmetic>(Shape::row(i), at(c, i)));
  return c;
}

// a_type, b_type and step may depend on Cbsz and Blgp.
#define CK_GATHERED_MFMA(name, arithmetic, side, depth, products, step, a_type, b_type)         \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C, class... Extras>           \
  CK_FN C name(const A& a, const B& b, const C& c, Extras... extras) {                          \
    using Issue = gathered_issue<side, depth, products, step, a_type, b_type>;                  \
    return gathered_mfma<Issue, arithmetic>(                                                    \
        never_constant(a), never_constant(b), never_constant(c), never_constant(extras)...);    \
  }

}  // namespace ck
