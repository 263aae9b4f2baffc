"""Times a case for each name on stdin; an empty line asks for the names. It suits any release."""

import json
import sys
import time

import numpy as np

import cktile as ck

BLOCK = 256
EMULATOR, COMPILED = ck.Emulator(threads=1), ck.CompiledEmulator(threads=1)


@ck.kernel(block_size=BLOCK)
def add(a: ck.Tensor, b: ck.Tensor, out: ck.Tensor):
    i = ck.get_block_id() * BLOCK + ck.get_thread_id()
    out[i] = a[i] + b[i]


@ck.kernel(block_size=BLOCK)
def row_sums(x: ck.Tensor, sums: ck.Tensor):
    sums.data.atomic_add(ck.get_block_id(), x[ck.get_block_id() * BLOCK + ck.get_thread_id()])


@ck.kernel(block_size=BLOCK)
def histogram(keys: ck.Tensor, bins: ck.Tensor):
    bins.data.atomic_add(keys[ck.get_block_id() * BLOCK + ck.get_thread_id()], 1)


def main():
    x = np.random.default_rng(0).standard_normal(1 << 21, np.float32)
    matrix, blocks = x[: 512 * 512].reshape(512, 512).astype(np.float16), x.size // BLOCK
    adding = add.bind(x, x.copy(), np.zeros_like(x), grid=blocks)
    summing = row_sums.bind(x, np.zeros(blocks, np.float32), grid=blocks)
    keys = np.random.default_rng(1).integers(0, 4096, x.size, np.int32)
    counting = histogram.bind(keys, np.zeros(4096, np.int32), grid=blocks)
    tiny = add.bind(x[:BLOCK], x[BLOCK:][:BLOCK], np.zeros(BLOCK, np.float32), grid=1)
    cases = {
        "add of 2^21 fp32": lambda: adding.run(EMULATOR),
        "the same, compiled": lambda: adding.run(COMPILED),
        "row sums of 2^21 with float atomics": lambda: summing.run(EMULATOR),
        "histogram of 2^21 in 4,096 bins": lambda: counting.run(EMULATOR),
        "GEMM 512^3 fp16": lambda: ck.ops.gemm(matrix, matrix, on=EMULATOR),
        "100 launches of one block": lambda: [tiny.run(EMULATOR) for _ in range(100)],
    }
    for line in sys.stdin:
        answer, start = list(cases), time.process_time()
        if line.strip():
            cases[line.strip()]()
            answer = time.process_time() - start
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
