// The keywords of HIP, without its headers.

// Prelude functions have no lines of their own, so an instruction keeps the kernel's line.
#define CK_FN __attribute__((device, always_inline, nodebug)) inline
#define CK_SHARED __attribute__((shared, aligned(16)))
// The symbol is a string, so a kernel may be named like anything in C++.
#define CK_KERNEL(symbol, threads, ...)                                                  \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads))) void \
  cktile_kernel(__VA_ARGS__) __asm(symbol);                                              \
  extern "C" __attribute__((global)) void cktile_kernel(__VA_ARGS__)
