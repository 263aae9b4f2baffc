// Adds each tile's transpose to the output twice, so that a profile that left a trace would show.
#include <hip/hip_runtime.h>

#include <cstdio>

template <int SIDE> __global__ void add_transposed(const float* in, float* out) {
  __shared__ float tile[SIDE][SIDE];
  int at = (blockIdx.x * SIDE + threadIdx.y) * SIDE + threadIdx.x;
  tile[threadIdx.y][threadIdx.x] = in[at];
  __syncthreads();
  out[at] += tile[threadIdx.x][threadIdx.y];  // down a column
  if (at == 0) printf("block %d\n", (int)blockIdx.x);
}

int main() {
  constexpr int COUNT = 2 * 32 * 32;
  float *in, *out;
  if (hipMallocManaged(&in, 4 * COUNT) || hipMallocManaged(&out, 4 * COUNT)) return 2;
  for (int i = 0; i < COUNT; i++) in[i] = i, out[i] = 0;
  for (int pass = 0; pass < 2; pass++) add_transposed<32><<<2, dim3(32, 32)>>>(in, out);
  if (hipDeviceSynchronize()) return 2;
  for (int i = 0; i < COUNT; i++)
    if (out[i] != 2 * (i / 1024 * 1024 + i % 32 * 32 + i / 32 % 32)) return 1;
  puts("passed");
}
