"""Runs a function of the thread id as a kernel."""

import numpy as np
import pytest

import cktile as ck

THREADS = 96


def per_thread(function, *columns, dtype=np.int32, threads=THREADS):
    """function(t), or function(*row t of the columns), for each thread t."""
    body = ck.device(function)
    threads = len(columns[0]) if columns else threads

    @ck.kernel(block_size=threads)
    def run(out: ck.Tensor, a: ck.Tensor, b: ck.Tensor, c: ck.Tensor):
        t = ck.get_thread_id()
        out[t] = body(*[column[t] for column in (a, b, c)[: len(columns)]] or [t])

    out = np.zeros(threads, dtype)
    run.launch(out, *[*columns, *[np.zeros(1)] * 3][:3])
    return out


def assert_as_in_python(function, dtype=np.int32):
    expected = np.array([function(t) for t in range(THREADS)], dtype)
    np.testing.assert_array_equal(per_thread(function, dtype=dtype), expected)


def refusal(function):
    with pytest.raises(ck.KernelError) as caught:
        per_thread(function)
    return caught.value
