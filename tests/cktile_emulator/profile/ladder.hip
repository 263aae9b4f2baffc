// Five bf16 GEMMs, C = A B^T, after the steps that Thien Tran timed on an MI300X and published in
// gau-nernst/learn-cuda. As there: a block of 2 x 2 waves has 128 x 128 of C, K goes by 64, and the
// MFMA is 16x16x16.
#define DEVICE __attribute__((device, always_inline))
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256)))

using Four = short __attribute__((ext_vector_type(4)));
using Eight = short __attribute__((ext_vector_type(8)));
using Sums = float __attribute__((ext_vector_type(4)));
constexpr int TILE = 128, STEP = 64, PIECES = TILE * STEP / 8 / 256;

DEVICE void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

template <int PADDING, bool SWIZZLES, bool READS_WIDE> struct LdsTile {
  alignas(16) short rows[TILE][STEP + PADDING];

  DEVICE short* at(int row, int k) { return &rows[row][SWIZZLES ? k ^ (row % 8 * 8) : k]; }

  DEVICE void store(const Eight* pieces, int thread) {
    for (int n = 0; n < PIECES; n++) *(Eight*)at(n * 32 + thread / 8, thread % 8 * 8) = pieces[n];
  }

  // A wide read gives a lane other values of k. That is no matter, as A and B agree.
  DEVICE void read(Four (&operands)[4][4], int first_row, int lane) {
    for (int m = 0; m < 4; m++) {
      int row = first_row + m * 16 + lane % 16;
      for (int k = 0; k < 4; k += READS_WIDE ? 2 : 1) {
        if (READS_WIDE) {
          Eight both = *(Eight*)at(row, k * 16 + lane / 16 * 8);  // wide read
          operands[m][k] = both.lo, operands[m][k + 1] = both.hi;
        } else {
          operands[m][k] = *(Four*)at(row, k * 16 + lane / 16 * 4);  // narrow read
        }
      }
    }
  }
};

DEVICE void fetch(Eight* pieces, const short* corner, int depth, int thread) {
  for (int n = 0; n < PIECES; n++)
    pieces[n] = *(const Eight*)(corner + ((n * 32 + thread / 8) * depth + thread % 8 * 8));  // fetch
}

template <class Tile, bool PREFETCHES>
DEVICE void gemm(const short* a, const short* b, __bf16* c, int columns, int depth) {
  __attribute__((shared)) Tile a_tile, b_tile;
  int thread = __builtin_amdgcn_workitem_id_x(), lane = thread % 64;
  int block = __builtin_amdgcn_workgroup_id_x(), across = columns / TILE;
  int top = block / across * TILE, left = block % across * TILE;
  int wave_top = thread / 128 * 64, wave_left = thread / 64 % 2 * 64;
  Eight a_pieces[PIECES], b_pieces[PIECES];
  Sums sums[4][4] = {};
  a += top * depth, b += left * depth;

  auto fetch_next = [&] {
    fetch(a_pieces, a, depth, thread), fetch(b_pieces, b, depth, thread);
    a += STEP, b += STEP;
  };
  auto store = [&] { a_tile.store(a_pieces, thread), b_tile.store(b_pieces, thread); };
  auto multiply = [&] {
    Four x[4][4], y[4][4];
    a_tile.read(x, wave_top, lane), b_tile.read(y, wave_left, lane);
    for (int m = 0; m < 4; m++)
      for (int n = 0; n < 4; n++)
        for (int k = 0; k < 4; k++)
          sums[m][n] = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x[m][k], y[n][k], sums[m][n], 0, 0, 0);
  };

  if (PREFETCHES) {
    fetch_next(), store();
    for (int step = 1; step < depth / STEP; step++) sync(), fetch_next(), multiply(), sync(), store();
    sync(), multiply();
  } else {
    for (int step = 0; step < depth / STEP; step++) sync(), fetch_next(), store(), sync(), multiply();
  }

  c += (top + wave_top + lane / 16 * 4) * columns + left + wave_left + lane % 16;
  for (int m = 0; m < 4; m++)
    for (int n = 0; n < 4; n++)
      for (int row = 0; row < 4; row++) c[(m * 16 + row) * columns + n * 16] = sums[m][n][row];
}

#define STEP_OF_LADDER(name, prefetches, ...)                                     \
  KERNEL void name(const short* a, const short* b, __bf16* c, int columns, int depth) { \
    gemm<LdsTile<__VA_ARGS__>, prefetches>(a, b, c, columns, depth);              \
  }

STEP_OF_LADDER(plain, false, 0, false, false)
STEP_OF_LADDER(padded, false, 8, false, false)
STEP_OF_LADDER(swizzled, false, 0, true, false)
STEP_OF_LADDER(prefetched, true, 0, true, false)
STEP_OF_LADDER(wide, true, 0, true, true)
