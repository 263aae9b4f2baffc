"""Print the worst error of each portable function, run on the emulator.

`python -m scripts.sweep_elementary [STEP]` tries every STEP-th fp32 pattern; 1 tries them all.
"""

import math
import sys

import numpy as np

import cktile as ck

TRUTH = {
    "exp2": np.exp2,
    "exp": np.exp,
    "log2": np.log2,
    "log": np.log,
    "rcp": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "sin": np.sin,
    "cos": np.cos,
}
BATCH = 1 << 20


@np.errstate(all="ignore")
def ulp_errors(name, x, found):
    """In units of the true value's last place; infinite for a wrong sign or a wrong NaN."""
    true = TRUTH[name](x.astype(np.float64))
    either_nan, both_nan = np.isnan(true) | np.isnan(found), np.isnan(true) & np.isnan(found)
    wrong_sign = np.signbit(true) != np.signbit(found)
    # Infinity stands where the next number after the largest would.
    true, found = (np.clip(a.astype(np.float64), -(2.0**128), 2.0**128) for a in (true, found))
    exponent = np.where(true == 0, -126, np.clip(np.frexp(true)[1] - 1, -126, 127))
    errors = np.abs(found - true) / np.ldexp(1.0, exponent - 23)
    return np.where(both_nan, 0, np.where(either_nan | wrong_sign, np.inf, errors))


@ck.kernel(block_size=256)
def evaluate(x: ck.Tensor, y: ck.Tensor, *, function):
    first = (ck.get_block_id() * 256 + ck.get_thread_id()) * 4
    y.data.store(first, function(x.data.load(first, 4)))


def main(step=61):
    x, y = np.zeros((2, BATCH), np.float32)
    for name in TRUTH:
        call = evaluate.bind(x, y, grid=BATCH // 1024, function=getattr(ck, name))
        worst = (0.0, 0.0)
        for start in range(0, 2**32, BATCH * step):
            x.view(np.uint32)[:] = start + step * np.arange(BATCH)
            call.run(ck.Emulator(checks=False))
            errors = ulp_errors(name, x, y)
            worst = max(worst, (errors.max(), float(x[errors.argmax()])))
        print(f"{name:6} {worst[0]:.3f} ulp at {worst[1].hex()}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
