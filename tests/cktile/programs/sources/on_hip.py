"""Kernels of runtime.hip on `ck.Hip`. It is run under `cktile run`."""

import sys

import numpy as np

import cktile as ck

kernels, gpu = ck.load_code_object(sys.argv[1]), ck.Hip()

out = np.zeros(128, np.int32)
reverse = kernels["reverse"].bind(out, block=128, lds_bytes=512)
print(ck.crosscheck(reverse, "compiled", gpu))
assert not out.any()
reverse.run(gpu)
assert out.tolist() == list(reversed(range(128)))
assert "nothing was compared" in str(ck.crosscheck(reverse, "compiled", gpu))

table = np.empty(1, object)
table[0] = out[5:]
kernels["follow"].launch(table, block=1, on=gpu)
assert out[5] == 7

count = kernels["count"].bind(out, block=1)
for expected in (5, 6):  # Variables last from one launch to the next, but not into a crosscheck.
    count.run(gpu)
    assert out[0] == expected
ck.crosscheck(count, "compiled", gpu).assert_equal()

# Whichever block comes last sets `p`, so two schedules must be seen to differ.
racing = kernels["name_last"].bind(out, grid=4, block=1)
result = ck.crosscheck(racing, "compiled", ck.CompiledEmulator(schedule="reverse"))
assert [(each.expected, each.found) for each in result.differences] == [("3", "0")]
