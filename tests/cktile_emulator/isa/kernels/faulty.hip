// Each kernel has one fault, which its last argument switches off. Tests find lines by their marks.

KERNEL reverse(int* x, int mended) {
    SHARED int staged[128];
    staged[THREAD] = x[THREAD];  // race: write
    if (mended) sync();
    x[THREAD] = staged[127 - THREAD];  // race: read
}

DEVICE inline int element(const int* x, int i) {
    return x[i];  // overrun: load
}

KERNEL shift(int* x, int mended) {
    x[THREAD] = element(x, THREAD + !mended);  // overrun: call
}

KERNEL vector_load(int* x, int mended) {
    int value;
    asm volatile("global_load_dword %0, %1, off" : "=&v"(value) : "v"(x + THREAD));  // vector: load
    if (mended) asm volatile("s_waitcnt vmcnt(0)");
    asm volatile("v_add_u32 %0, 1, %0" : "+v"(value));  // vector: use
    x[THREAD] = value;
}

// Scalar loads return out of order, so a count above zero proves nothing about the first.
KERNEL scalar_load(int* x, int mended) {
    int first, second;
    asm volatile("s_cmp_eq_u32 %3, 0\n s_load_dword %0, %2, 0\n s_load_dword %1, %2, 4\n"
                 "s_waitcnt lgkmcnt(1)\n s_cbranch_scc1 1\n s_waitcnt lgkmcnt(0)"
                 : "=&s"(first), "=&s"(second) : "s"(x), "s"(mended) : "scc");
    asm volatile("s_add_u32 %0, %0, 1\n s_waitcnt lgkmcnt(0)" : "+s"(first) : "s"(second) : "scc");  // scalar: use
    sync();
    x[THREAD] = first;
}

KERNEL direct_to_lds(int* x, int mended) {
    SHARED int staged[128];
    int wave = __builtin_amdgcn_readfirstlane(THREAD & 64);
    __builtin_amdgcn_global_load_lds(x + THREAD, staged + wave, 4, 0, 0);
    if (mended) __builtin_amdgcn_s_waitcnt(0x0F70);
    int value;
    asm volatile("ds_read_b32 %0, %1\n s_waitcnt lgkmcnt(0)" : "=v"(value) : "v"(THREAD * 4));  // direct: read
    x[THREAD] = value;
}

KERNEL stale_lds(int* x, int mended) {
    SHARED int staged[128];
    if (mended || THREAD < 100) staged[THREAD] = THREAD;
    sync();
    x[THREAD] = staged[127 - THREAD];  // stale: read
}

KERNEL local_overrun(int* x, int mended) {
    volatile int local[100];
    local[x[0] + (mended ? 99 : 5000)] = 1;  // local: write
}

KERNEL spin(volatile int* x, int mended) {
    while (x[0] == 0 && !mended) {}  // spin: loop
}

KERNEL trap(int* x, int mended) {
    if (!mended) __builtin_trap();  // trap: call
}

KERNEL wild_call(int* x, int mended) {
    if (!mended) reinterpret_cast<void (*)()>(x)();  // wild: call
}
