// Kernels of the kind that people write by hand.

KERNEL reduce(const float* x, float* sums, int n) {
    SHARED float partial[256];
    partial[THREAD] = INDEX < n ? x[INDEX] : 0;
    sync();
    for (int stride = 128; stride >= 64; stride /= 2) {
        if (THREAD < stride) partial[THREAD] += partial[THREAD + stride];
        sync();
    }
    if (THREAD >= 64) return;
    float sum = partial[THREAD];
    for (int step = 32; step; step /= 2) {
        int other = __builtin_amdgcn_ds_bpermute((THREAD ^ step) * 4, __builtin_bit_cast(int, sum));
        sum += __builtin_bit_cast(float, other);
    }
    if (THREAD == 0) sums[BLOCK] = sum;
}

KERNEL scan(const int* x, int* y) {
    extern SHARED int buffers[];
    int *from = buffers, *to = buffers + BLOCK_SIZE;
    from[THREAD] = x[INDEX];
    sync();
    for (int step = 1; step < BLOCK_SIZE; step *= 2) {
        to[THREAD] = from[THREAD] + (THREAD >= step ? from[THREAD - step] : 0);
        sync();
        int* swapped = from;
        from = to;
        to = swapped;
    }
    y[INDEX] = from[THREAD];
}

template <int control, int rows> DEVICE int shifted(int x) {
    return __builtin_amdgcn_update_dpp(0, x, control, rows, 15, false);
}

KERNEL wave_scan(const int* x, int* y) {
    int sum = x[INDEX];
    sum += shifted<0x111, 15>(sum);
    sum += shifted<0x112, 15>(sum);
    sum += shifted<0x114, 15>(sum);
    sum += shifted<0x118, 15>(sum);
    sum += shifted<0x142, 10>(sum);
    sum += shifted<0x143, 12>(sum);
    y[INDEX] = sum;
}

KERNEL histogram(const u8* x, int n, u32* counts, float* total, int* largest) {
    SHARED u32 bins[256];
    for (int bin = THREAD; bin < 256; bin += BLOCK_SIZE) bins[bin] = 0;
    sync();
    for (int i = INDEX; i < n; i += __builtin_amdgcn_grid_size_x()) {
        ATOMIC(fetch_add, &bins[x[i]], 1u);
        ATOMIC(fetch_add, total, float(x[i]));
        ATOMIC(fetch_max, largest, int(x[i]));
    }
    sync();
    for (int bin = THREAD; bin < 256; bin += BLOCK_SIZE) ATOMIC(fetch_add, &counts[bin], bins[bin]);
}

KERNEL multiply_atomically(const int* factors, u64* product) {
    u64 seen = __hip_atomic_load(product, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    while (!__hip_atomic_compare_exchange_strong(product, &seen, seen * factors[INDEX],
        __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)) {}
}

#define DIVIDE(T) \
    KERNEL divide_##T(const T* a, const T* b, T* q) { q[INDEX] = a[INDEX] / b[INDEX]; }
DIVIDE(i32) DIVIDE(u32) DIVIDE(i64) DIVIDE(u64) DIVIDE(f32) DIVIDE(f64)

// Long enough that the compiler leaves the array in scratch memory.
KERNEL sort_rows(short* rows, int length) {
    short row[200];
    for (int i = 0; i < length; ++i) {
        short item = rows[INDEX * length + i];
        int place = i;
        for (; place > 0 && row[place - 1] > item; --place) row[place] = row[place - 1];
        row[place] = item;
    }
    for (int i = 0; i < length; ++i) rows[INDEX * length + i] = row[i];
}

// Short enough that it stays in registers, which are then indexed.
KERNEL pick_from_registers(const vec<int, 16>* rows, const int* places, int* y) {
    vec<int, 16> row = rows[INDEX];
    row[places[INDEX] & 15] = -1;
    y[INDEX] = row[places[INDEX] >> 4];
}

DEVICE __attribute__((noinline)) int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
DEVICE __attribute__((noinline)) int square(int n) { return n * n; }
DEVICE int (*functions[2])(int) = {fibonacci, square};
DEVICE const int primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

KERNEL call_functions(const int* x, int* y) {
    y[INDEX] = functions[THREAD & 1](x[INDEX]) + primes[x[INDEX] & 7];
}

DEVICE __attribute__((noinline)) void add_through(int* place, int amount) { *place += amount; }

// One flat instruction reaches global memory, LDS or scratch, according to its lane.
KERNEL any_address_space(int* x) {
    SHARED int in_lds[64];
    int in_scratch = 200;
    in_lds[THREAD] = 100;
    int* places[3] = {&x[THREAD], &in_lds[THREAD], &in_scratch};
    add_through(places[THREAD % 3], THREAD);
    x[THREAD] += in_lds[THREAD] * 1000 + in_scratch * 1000000;
}

struct Scaling {
    char sign;
    const float* x;
    struct { double offset; float* y; } to;
    short n;
};

KERNEL scale(Scaling s, float factor) {
    if (INDEX < s.n) s.to.y[INDEX] = s.sign * factor * s.x[INDEX] + s.to.offset;
}

KERNEL gather_rows(const int* const* rows, int* y) { y[INDEX] = rows[BLOCK][THREAD]; }

KERNEL coordinates(int (*out)[6]) {
    int x = THREAD, y = __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workitem_id_z();
    int by = __builtin_amdgcn_workgroup_id_y(), bz = __builtin_amdgcn_workgroup_id_z();
    int height = __builtin_amdgcn_workgroup_size_y(), depth = __builtin_amdgcn_workgroup_size_z();
    int columns = __builtin_amdgcn_grid_size_x() / BLOCK_SIZE;
    int block = (bz * (__builtin_amdgcn_grid_size_y() / height) + by) * columns + BLOCK;
    int* mine = out[((block * depth + z) * height + y) * BLOCK_SIZE + x];
    mine[0] = bz, mine[1] = by, mine[2] = BLOCK, mine[3] = z, mine[4] = y, mine[5] = x;
}

DEVICE int launches_seen = 40;

KERNEL count_launch(int* y) { *y = ++launches_seen; }

KERNEL mfma(const vec<f16, 4>* a, const vec<f16, 4>* b, vec<float, 16>* d) {
    d[THREAD] = __builtin_amdgcn_mfma_f32_32x32x8f16(a[THREAD], b[THREAD], {}, 0, 0, 0);
}
