#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE static __attribute__((device))
#define SHARED __attribute__((shared))
#define THREAD int(__builtin_amdgcn_workitem_id_x())
#define BLOCK int(__builtin_amdgcn_workgroup_id_x())
#define BLOCK_SIZE int(__builtin_amdgcn_workgroup_size_x())
#define INDEX (BLOCK * BLOCK_SIZE + THREAD)
#define ATOMIC(name, pointer, value) \
    __hip_atomic_##name(pointer, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long;
using u64 = unsigned long;
using f16 = _Float16;
using f32 = float;
using f64 = double;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));

DEVICE inline void sync() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
