// Waves of 64 lanes, each made of two warps that meet at a barrier of their own.
// All lanes of a wave reach each of these functions together: lockstep.py sees to that.

// Each wave's scratch, then the kernel's LDS.
extern __shared__ __align__(16) unsigned char cktile_shared[];

namespace ck {

constexpr int wave_count = (CK_BLOCK_SIZE + 63) / 64;
constexpr u32 whole_warp = 0xffffffff;

CK_FN i32 thread_id() {
  __builtin_assume(threadIdx.x < CK_BLOCK_SIZE);
  return threadIdx.x;
}
CK_FN i32 lane_id() { return thread_id() & 63; }
CK_FN i32 warp_id() { return thread_id() >> 6; }
template <int Axis> CK_FN i32 block_id() {
  return Axis == 0 ? blockIdx.x : Axis == 1 ? blockIdx.y : blockIdx.z;
}
CK_FN i32 lanes_in_wave() {
  return CK_BLOCK_SIZE % 64 && warp_id() == wave_count - 1 ? CK_BLOCK_SIZE % 64 : 64;
}

// Where a wave's lanes leave values for each other, between two calls of `order_wave`.
template <class T> CK_FN T& scratch() {
  static_assert(sizeof(T) <= CK_SCRATCH_BYTES);
  return *reinterpret_cast<T*>(cktile_shared + warp_id() * CK_SCRATCH_BYTES);
}

// The hardware has 16 barriers, and the first is the block's.
constexpr int waves_with_a_barrier = 15;
CK_FN void order_wave() {
  __syncwarp();
  if (lanes_in_wave() <= 32) return;
  if (wave_count <= waves_with_a_barrier || warp_id() < waves_with_a_barrier) {
    asm volatile("barrier.sync %0, 64;" ::"r"(warp_id() + 1) : "memory");
  } else if constexpr (wave_count > waves_with_a_barrier) {
    // Two arrivals make a meeting, so the count is even between meetings.
    u32* arrivals = reinterpret_cast<u32*>(cktile_shared + CK_SHARED_BYTES) - 1;
    if (thread_id() % 32 == 0) {
      __threadfence_block();
      const u32 before = atomicAdd(arrivals, 1);
      while (before % 2 == 0 && *static_cast<volatile u32*>(arrivals) == before + 1) {}
      __threadfence_block();
    }
    __syncwarp();
  }
}

// Threads that have finished count as having arrived.
CK_FN void barrier() { asm volatile("barrier.sync 0;" ::: "memory"); }

CK_FN void start_block() {
  if constexpr (wave_count > waves_with_a_barrier) {
    if (thread_id() == 0) reinterpret_cast<u32*>(cktile_shared + CK_SHARED_BYTES)[-1] = 0;
    barrier();
  }
}

// Every lane's value, until the next call.
template <class T> CK_FN const T* publish(T x) {
  auto& all = scratch<T[64]>();
  order_wave();
  all[lane_id()] = x;
  order_wave();
  return all;
}

CK_FN i32 shuffle(i32 x, i32 lane) {
  const i32* all = publish(x);
  return (lane & 63) < lanes_in_wave() ? all[lane & 63] : 0;
}
CK_FN i32 readfirstlane(i32 x) { return shuffle(x, 0); }
CK_FN u64 ballot(bool condition) {
  const u32* all = publish(__ballot_sync(whole_warp, condition));
  return all[0] | u64(lanes_in_wave() > 32 ? all[32] : 0) << 32;
}

// Every access completes where it stands, so there is nothing to pin or count.
CK_FN void pin() {}
CK_FN void order_active_lanes() {}
CK_FN void reconverge() {}
CK_FN bool retest(bool condition) { return condition; }
template <class V> CK_FN void keep_alive(const V&) {}
template <class V> CK_FN void issued(const V&) {}
template <int Mask> CK_FN void sched_barrier() {}
template <int Mask, int Size, int Group> CK_FN void sched_group_barrier() {}
template <int Level> CK_FN void s_setprio() {}

}  // namespace ck
