// Ways in which real code waits. Block b waits for later blocks, so out[0] ends as n.
#define ACQUIRE(p) __hip_atomic_load(p, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)
#define RELEASE(p, v) __hip_atomic_store(p, v, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT)
#define IS_LAST (BLOCK == n - 1)

DEVICE void count(int* out, int n) { out[BLOCK] = IS_LAST ? 1 : out[BLOCK + 1] + 1; }

KERNEL backing_off(int* flags, int* out, int n) {
    if (THREAD) return;
    for (int delay = 1; !IS_LAST && !ACQUIRE(flags + BLOCK + 1); delay = delay < 64 ? 2 * delay : 64)
        for (int i = 0; i < delay; i++) __builtin_amdgcn_s_sleep(1);
    count(out, n);
    RELEASE(flags + BLOCK, 1);
}

KERNEL watching_the_clock(int* flags, int* out, int n) {
    if (THREAD) return;
    long start = __builtin_readcyclecounter();
    while (!IS_LAST && !ACQUIRE(flags + BLOCK + 1))
        if (__builtin_readcyclecounter() - start > 1L << 40) __builtin_trap();
    count(out, n);
    RELEASE(flags + BLOCK, 1);
}

KERNEL taking_turns(int* turn, int* out, int n) {
    if (THREAD) return;
    while (ACQUIRE(turn) != n - 1 - BLOCK) {}
    count(out, n);
    RELEASE(turn, n - BLOCK);
}

KERNEL on_a_byte(u8* flags, int* out, int n) {
    if (THREAD) return;
    while (!IS_LAST && !ACQUIRE(flags + BLOCK + 1)) {}
    count(out, n);
    RELEASE(flags + BLOCK, 1);
}

KERNEL on_a_volatile(volatile int* flags, volatile int* out, int n) {
    if (THREAD) return;
    while (!IS_LAST && !flags[BLOCK + 1]) {}
    out[BLOCK] = IS_LAST ? 1 : out[BLOCK + 1] + 1;
    flags[BLOCK] = 1;
}

KERNEL on_a_flag_for_each_lane(int* flags, int* out, int n) {
    int other = BLOCK + 1 + THREAD % 64;
    while (other < n && !ACQUIRE(flags + other)) {}
    sync();
    if (THREAD) return;
    count(out, n);
    RELEASE(flags + BLOCK, 1);
}
