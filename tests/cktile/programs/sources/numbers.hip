// The headers that `cktile cc` supplies, as kernels whose results numpy can check.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

#define EACH(name, ...) \
  extern "C" __global__ void name(const float* in, float* out) { \
    const int t = blockIdx.x * blockDim.x + threadIdx.x; \
    const float x = in[t], y = in[t ^ 1]; \
    const float results[] = {__VA_ARGS__}; \
    for (int i = 0; i < sizeof results / 4; i++) out[i * gridDim.x * blockDim.x + t] = results[i]; \
  }

EACH(functions, std::exp(x), logf(fabsf(x)), std::sin(x), tanh(x), std::erf(x), std::pow(abs(x), y),
     float(std::cos(double(x))), atan2f(x, y), std::fmod(x, y), rsqrtf(abs(x)), __expf(x),
     float(sqrt(t)), ldexpf(x, 3), max(x, y), float(lroundf(x)), float(std::isnan(sqrtf(x))))

#define NARROW(name, One, Two, to, join) \
  EACH(name##_rounding, __float2##to(x), __float2##to##_rz(x), __float2##to##_rd(x), \
       __float2##to##_ru(x), __double2##to(double(x)), __int2##to##_rz(t * 4099)) \
  EACH(name##_arithmetic, One(x) + One(y), __hsub(One(x), y), __hmul2(join(x, y), join(y, y)).x, \
       One(x) / One(y), __hfma(One(x), y, x), -One(x), float(One(x) < One(y)), __hmax(One(x), y), \
       __hge2(join(y, x), join(x, y)).y, __shfl_xor(One(x), 1), \
       __shfl_xor_sync(~0ull, join(y, x), 1).y, float(__##to##2int_rd(x))) \
  extern "C" __global__ void name##_sums(One* ones, Two* twos) { \
    atomicAdd(ones + threadIdx.x % 3, One(1.0f)); \
    atomicAdd(twos, join(1.0f, 2.0f)); \
  }
NARROW(float16, __half, __half2, half, __halves2half2)
NARROW(bfloat16, __hip_bfloat16, __hip_bfloat162, bfloat16, __halves2bfloat162)
