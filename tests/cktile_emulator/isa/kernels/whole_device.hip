// Kernels for the tests of lasting memory and streams. Every parameter has 8 bytes.
__attribute__((device)) int calls;

KERNEL count(int* out) { *out = ++calls; }

KERNEL set(int* p, long value) { p[INDEX] = value; }

KERNEL set_every(int* p, long step) { p[INDEX * step] = 1; }

KERNEL set_both(int* p, int* q) { (THREAD < 64 ? p : q)[THREAD % 64] = THREAD; }

KERNEL copy(int* to, const int* from) {
    int value = from[INDEX];  // load
    to[INDEX] = value;  // store
}

KERNEL broadcast(int* __restrict to, const int* __restrict from) { to[THREAD] = *from; }

KERNEL add_one(int* total) { ATOMIC(fetch_add, total, 1); }

KERNEL remember(int** table, int* p) { *table = p; }

KERNEL set_remembered(int** table, long value) { (*table)[THREAD] = value; }

// Loses the carry out of the address's low half.
KERNEL gather_without_carry(const int* pool, int* out) {
    u64 base = u64(pool);
    out[THREAD] = *(const int*)((base >> 32 << 32) | u32(u32(base) + THREAD * 256));
}

// Stages a padded tile in LDS, and keeps only the part that is valid.
KERNEL reverse_valid(int* to, const int* from, long valid) {
    SHARED int tile[64];
    tile[THREAD] = from[THREAD];
    sync();
    int value = tile[63 - THREAD];
    asm volatile("" : "+v"(value));
    to[THREAD] = 63 - THREAD < valid ? value : 0;
}
