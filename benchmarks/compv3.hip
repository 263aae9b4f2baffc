// CK's compv3 GEMM of fp16, C (M, N) = A (M, K) * B (N, K)^T, behind plain arguments.
// TILE_M, TILE_N, TILE_K, WARP_SIDE, WARP_K and BLOCKS_PER_CU come from the command line.
#include "ck_tile/core.hpp"
#include "ck_tile/ops/epilogue.hpp"
#include "ck_tile/ops/gemm.hpp"

using namespace ck_tile;
using Row = tensor_layout::gemm::RowMajor;
using Column = tensor_layout::gemm::ColumnMajor;

using Shape = TileGemmShape<sequence<TILE_M, TILE_N, TILE_K>, sequence<2, 2, 1>,
                            sequence<WARP_SIDE, WARP_SIDE, WARP_K>>;
using NoPadding = TileGemmUniversalTraits<false, false, false, false, Row, Column, Row>;
// With a hot loop and an odd tail, which takes any number of K steps from 3 up.
using Pipeline = GemmPipelineAgBgCrCompV3<
    UniversalGemmPipelineProblem<half_t, half_t, float, Shape, NoPadding,
                                 GemmPipelineScheduler::Intrawave, true, TailNumber::Odd>>;
using Epilogue = CShuffleEpilogue<CShuffleEpilogueProblem<
    half_t, half_t, tuple<>, float, half_t, tuple<>, Row, element_wise::PassThrough, TILE_M, TILE_N,
    2, 2, WARP_SIDE, WARP_SIDE, WARP_K, false, memory_operation_enum::set>>;
using Gemm = GemmKernel<GemmSpatiallyLocalTilePartitioner<Shape, 8, 4>, Pipeline, Epilogue>;

extern "C" __global__ __launch_bounds__(256, BLOCKS_PER_CU) void compv3(
    const void* a, const void* b, void* c, int m, int n, int k, int split_k) {
  Gemm{}({{a}, {b}, {}, c, m, n, k, {k}, {k}, {}, n, split_k});
}
