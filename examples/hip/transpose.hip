// Transposes a matrix through shared memory, and lacks a barrier. On a GPU it often passes.
//
//   cktile cc examples/hip/transpose.hip -o transpose && cktile run -- ./transpose
//
// Add -DFIXED to put the barrier in.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <numeric>
#include <vector>

constexpr int N = 64, TILE = 16;

__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[TILE][TILE + 1];
  const int x = threadIdx.x, y = threadIdx.y;
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE;
  tile[y][x] = in[(top + y) * N + left + x];
#ifdef FIXED
  __syncthreads();
#endif
  out[(left + y) * N + top + x] = tile[x][y];
}

int main() {
  std::vector<float> matrix(N * N), result(N * N);
  std::iota(matrix.begin(), matrix.end(), 0.0f);
  const size_t bytes = sizeof(float) * N * N;

  float *in, *out;
  if (hipMalloc(&in, bytes) || hipMalloc(&out, bytes)) return 2;
  if (hipMemcpy(in, matrix.data(), bytes, hipMemcpyHostToDevice)) return 2;
  transpose<<<dim3(N / TILE, N / TILE), dim3(TILE, TILE)>>>(in, out);
  if (hipMemcpy(result.data(), out, bytes, hipMemcpyDeviceToHost)) return 2;
  if (hipFree(in) || hipFree(out)) return 2;

  int wrong = 0;
  for (int i = 0; i < N * N; i++) wrong += result[i] != matrix[i % N * N + i / N];
  std::printf("%d of %d elements are wrong\n", wrong, N * N);
  return wrong != 0;
}
