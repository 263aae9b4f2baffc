// The keywords of CUDA. The facts of the kernel, such as CK_BLOCK_SIZE, are already defined.

#define CK_FN __device__ __forceinline__
// For long or rare code, of which a kernel should hold one copy.
#define CK_CALLED __device__ __noinline__
// Static shared memory ends at 48 KiB, so the body's array is only a name for the dynamic kind.
#define CK_SHARED [[maybe_unused]]
// Room for a dozen waves on a multiprocessor hides more latency than the spills cost.
#define CK_BOUNDS(threads) __launch_bounds__(threads, threads > 768 ? 1 : 12 / ((threads + 63) / 64))
// The driver knows these two symbols.
#define CK_KERNEL(symbol, threads, waves, ...)                              \
  extern "C" { __device__ unsigned cktile_shared_bytes = CK_SHARED_BYTES; } \
  extern "C" __global__ void CK_BOUNDS(threads) cktile_kernel(__VA_ARGS__)
