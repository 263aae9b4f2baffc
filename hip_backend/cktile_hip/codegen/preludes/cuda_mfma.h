// The matrix instructions. Lanes decode their own elements of A and B into the wave's scratch, and
// each then computes its elements of D from there.

namespace ck {

// A line is a row of A or a column of B, counted through all blocks.
template <int Side, int Depth, int Blocks, int Step, class Accumulator> struct mfma_shape {
  static constexpr int depth = Depth, step = Step, lines = Side * Blocks;
  static constexpr int inputs = lines * Depth / 64, outputs = lines * Side / 64;
  static constexpr int outputs_per_block = outputs < Blocks * 4 ? outputs : outputs / Blocks;

  static CK_FN i32 row(int output) {
    constexpr int run = is_same<Accumulator, f64> ? 1 : 4;
    const i32 lane = lane_id();
    if constexpr (run == 1 && Blocks > 1) return lane / 4 % 4 * 4 + lane / 16;
    else return (output / run * (64 / Side) + lane / Side) * run + output % run;
  }
  static CK_FN i32 b_line(int output) {
    return (Blocks > 1 ? row(output) / Side * Side : 0) + lane_id() % Side;
  }
  template <int Cbsz, int Abid> static CK_FN i32 a_line(int output) {
    return Cbsz ? row(output) % Side + ((row(output) / Side >> Cbsz << Cbsz) + Abid) * Side
                : row(output);
  }
};

// Some property of every element of A or B, by line and k.
template <class Shape, class T, int PerItem = 1> struct alignas(16) panel {
  static constexpr int inputs = Shape::inputs / PerItem;
  T item[Shape::lines][Shape::depth / PerItem];

  // Sets this lane's part to f(0), f(1) and so on.
  template <class F> CK_FN void fill(F f) {
    run_of<T, inputs> own;
#pragma unroll
    for (int i = 0; i < inputs; ++i) own.item[i] = f(i);
    const i32 lane = lane_id();
    *reinterpret_cast<decltype(own)*>(&item[lane % Shape::lines][lane / Shape::lines * inputs]) = own;
  }
  template <int Count> CK_FN run_of<T, Count> read(i32 line, int first) const {
    return *reinterpret_cast<const run_of<T, Count>*>(&item[line][first]);
  }
};

CK_FN f32 with_mfma_nan(f32 x) { return x != x ? from_bits(nan_bits) : x; }
CK_FN f64 with_mfma_nan(f64 x) { return x != x ? __hiloint2double(0xfff80000, 0) : x; }

// The arithmetics in which an output is a plain fold over its steps.

struct fma_arithmetic {
  template <class T> using item = T;
  static constexpr int per_item = 1;
  template <class V> static CK_FN auto decode(const V& v, int i) { return at(v, i); }
  template <class T> static CK_FN T enter(T c) { return c; }
  template <class T> static CK_FN T leave(T c) { return with_mfma_nan(c); }
  template <int Step, class T> static CK_FN T step(const T* a, const T* b, T c) {
    return scalar::fma(*a, *b, c);
  }
};

struct integer_arithmetic {
  template <class T> using item = i32;
  static constexpr int per_item = 4;
  template <class V> static CK_FN i32 decode(const V& v, int i) { return word_at(v, i); }
  static CK_FN i32 enter(i32 c) { return c; }
  static CK_FN i32 leave(i32 c) { return c; }
  template <int Step> static CK_FN i32 step(const i32* a, const i32* b, i32 c) {
    return __dp4a(*a, *b, c);
  }
};

struct flushed_tree_arithmetic {
  template <class T> using item = f32;
  static constexpr int per_item = 1;
  template <class T> static CK_FN f32 zero_if_subnormal(f32 x) {
    return fabsf(x) < power_of_two(format<T>::least_exponent) ? 0.0f : x;
  }
  template <class V> static CK_FN f32 decode(const V& v, int i) {
    return zero_if_subnormal<element_of<V>>(scalar::cast<f32>(at(v, i)));
  }
  static CK_FN f32 enter(f32 c) { return zero_if_subnormal<f32>(c); }
  static CK_FN f32 leave(f32 c) { return with_mfma_nan(c); }
  static CK_FN f32 add(f32 a, f32 b) {
    asm("add.rn.ftz.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  }
  template <int Count> static CK_FN f32 tree(const f32* a, const f32* b) {
    constexpr int half = Count / 2;
    if constexpr (half) return add(tree<half>(a, b), tree<half>(a + half, b + half));
    else return *a * *b;  // The addition flushes it.
  }
  template <int Step> static CK_FN f32 step(const f32* a, const f32* b, f32 c) {
    return add(c, tree<Step>(a, b));
  }
};

template <class Shape, int Cbsz, int Abid, class Arithmetic, class A, class B, class C>
CK_FN C multiply(Arithmetic, const A& a, const B& b, const C& c) {
  constexpr int items = Shape::depth / Arithmetic::per_item;
  using Panel = panel<Shape, typename Arithmetic::template item<element_of<A>>, Arithmetic::per_item>;
  auto& panels = scratch<Panel[2]>();
  order_wave();
  panels[0].fill([&](int i) { return Arithmetic::decode(a, i); });
  panels[1].fill([&](int i) { return Arithmetic::decode(b, i); });
  order_wave();
  vec<element_of<C>, Shape::outputs> d{};
#pragma unroll
  for (int i = 0; i < Shape::outputs; ++i) {
    const auto row = panels[0].template read<items>(Shape::template a_line<Cbsz, Abid>(i), 0);
    const auto column = panels[1].template read<items>(Shape::b_line(i), 0);
    auto sum = Arithmetic::enter(at(c, i));
#pragma unroll
    for (int k = 0; k < items; k += Shape::step)
      sum = Arithmetic::template step<Shape::step>(row.item + k, column.item + k, sum);
    set(d, i, Arithmetic::leave(sum));
  }
  return bitcast<C>(d);
}

// The aligned arithmetics. Saturates is MODE's FP16_OVFL bit.

template <int Sets, bool Saturates> struct aligned_sets {};
template <bool Saturates> using aligned_arithmetic = aligned_sets<1, Saturates>;
template <bool Saturates> using aligned_pairs_arithmetic = aligned_sets<2, Saturates>;

template <bool Saturates> CK_FN f32 after_step(f32 x) {
  if (!Saturates || is_finite(x)) return x;
  return x != x ? 0.0f : from_bits(bits(x) - 1);
}

template <class Shape> struct aligned_panel {
  panel<Shape, f32> values;
  panel<Shape, u32, 2> exponent_pairs;

  template <class V> CK_FN void fill(const V& v) {
    using T = element_of<V>;
    const auto value = [&](int i) {
      if constexpr (is_same<T, f32>) return from_bits(word_at(v, i) & ~0x1fffu);  // xf32
      else return scalar::cast<f32>(at(v, i));
    };
    const auto exponent = [&](int i) { return nominal_exponent<T>(value(i)); };
    values.fill(value);
    exponent_pairs.fill([&](int i) {
      if constexpr (sizeof(T) == 2) return nominal_exponents<T>(word_at(v, i));
      else return __byte_perm(exponent(2 * i), exponent(2 * i + 1), 0x5410);
    });
  }
  CK_FN factors<Shape::step> read(i32 line, int k) const {
    return {values.template read<Shape::step>(line, k),
            exponent_pairs.template read<Shape::step / 2>(line, k / 2)};
  }
};

template <class Shape, int Sets> CK_CALLED f32 careful_step(i32 a_line, i32 b_line, int k, f32 c) {
  const auto& panels = scratch<aligned_panel<Shape>[2]>();
  return aligned_step<Sets>(panels[0].read(a_line, k), panels[1].read(b_line, k), c);
}

// How many outputs a lane computes before it asks whether they were ordinary.
constexpr int outputs_at_once = 8;

template <class Shape, int Cbsz, int Abid, int Sets, bool Saturates, class A, class B, class C>
CK_FN C multiply(aligned_sets<Sets, Saturates>, const A& a, const B& b, C c) {
  constexpr bool may_be_tiny = 2 * format<element_of<A>>::least_exponent < lowest_ordinary;
  constexpr int group =
      Shape::outputs_per_block < outputs_at_once ? Shape::outputs_per_block : outputs_at_once;
  auto& panels = scratch<aligned_panel<Shape>[2]>();
  const auto &rows = panels[0], &columns = panels[1];
  order_wave();
  panels[0].fill(a);
  panels[1].fill(b);
  order_wave();
#pragma unroll
  for (int k = 0; k < Shape::depth; k += Shape::step) {
#pragma unroll
    for (int first = 0; first < Shape::outputs; first += group) {
      const i32 b_line = Shape::b_line(first);
      const auto a_line = [&](int i) { return Shape::template a_line<Cbsz, Abid>(first + i); };
      const auto column = columns.read(b_line, k);
      oddities seen;
      f32 d[group];
#pragma unroll
      for (int i = 0; i < group; ++i)
        d[i] = quick_aligned_step<Sets, may_be_tiny>(rows.read(a_line(i), k), column,
                                                     at(c, first + i), seen);
      if (__builtin_expect(seen.any(), 0)) {
#pragma unroll
        for (int i = 0; i < group; ++i)
          d[i] = after_step<Saturates>(
              careful_step<Shape, Sets>(a_line(i), b_line, k, at(c, first + i)));
      }
#pragma unroll
      for (int i = 0; i < group; ++i) set(c, first + i, d[i]);
    }
  }
  return c;
}

// blgp picks the lanes that B is read from or, for fp64, negates operands.
template <class Shape, class Arithmetic, int Cbsz, int Abid, int Blgp, class A, class B, class C>
CK_CALLED C mfma(A a, B b, C c) {
  if constexpr (is_same<element_of<C>, f64>) {
    if constexpr (Blgp & 1) a = -a;
    if constexpr (Blgp & 2) b = -b;
    if constexpr (Blgp & 4) {
      auto negated = same_bytes<vec<f64, length_of<C>>>(c);
#pragma unroll
      for (int i = 0; i < length_of<C>; ++i) set(negated, i, -at(c, i));
      c = bitcast<C>(negated);
    }
  } else if constexpr (Blgp != 0) {
    const i32 lane = lane_id();
    b = publish(b)[Blgp >= 4   ? 16 * (Blgp - 4) + lane % 16
                   : Blgp == 3 ? (lane + 16) % 64
                               : 32 * (Blgp - 1) + lane % 32];
  }
  return multiply<Shape, Cbsz, Abid>(Arithmetic{}, a, b, c);
}

// Not even ptxas can see through this. CUDA 13.0's moves constant arguments into a called function,
// and there turns max(constant - 127, x) into max(127 - constant, x).
template <class V> CK_FN V never_constant(const V& v) {
  u32 zero;
  asm("mov.u32 %0, %%tid.z;" : "=r"(zero));
  vec<u32, words_in<V>> words;
#pragma unroll
  for (int w = 0; w < words_in<V>; ++w) words.word[w] = word_at(v, w) | zero;
  return bitcast<V>(words);
}

#define CK_MFMA(name, arithmetic, side, depth, blocks, step)              \
  template <int Cbsz, int Abid, int Blgp, class A, class B, class C>      \
  CK_FN C name(const A& a, const B& b, const C& c) {                      \
    using Shape = mfma_shape<side, depth, blocks, step, element_of<C>>;   \
    return mfma<Shape, arithmetic, Cbsz, Abid, Blgp>(                     \
        never_constant(a), never_constant(b), never_constant(c));         \
  }

}  // namespace ck
