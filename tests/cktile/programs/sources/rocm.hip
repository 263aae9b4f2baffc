// What differs in a program from ROCm's compiler: its device library's own heap and grid barrier.
#include "cases.h"

__global__ void allocate(int* sum) {
  int* volatile block = (int*)malloc(4 + 100 * threadIdx.x);
  *block = threadIdx.x;
  atomicAdd(sum, *block);
  free(block);
}

__global__ void rotate(int* slots, int* out) {
  slots[blockIdx.x] = blockIdx.x + 1;
  __ockl_grid_sync();
  out[blockIdx.x] = slots[(blockIdx.x + 1) % gridDim.x];
}

CASE(heap) {
  Zeros<> sum;
  allocate<<<2, 40>>>(sum);
  EXPECT(get<int>(sum) == 40 * 39);
}

CASE(grid) {
  Zeros<> slots, out;
  void* arguments[] = {&slots.data, &out.data};
  OK(hipLaunchCooperativeKernel((void*)rotate, 3, 1, arguments, 0, 0));
  EXPECT(get<int>(out) == 2 && get(out + 2) == 1);
}
