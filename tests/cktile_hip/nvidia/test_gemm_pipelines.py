"""The GEMM's pipelines on an NVIDIA GPU. Without one they only compile."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_hip.nvidia.test_gpu import gpu  # noqa: F401
from tests.cktile_hip.nvidia.test_without_a_gpu import compiler, compiles  # noqa: F401
from tests.support.gemms import PIPELINES

REPEATS = 10


def problem(batch, m, n, k, order, **options):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(np.float16) for shape in ((*batch, m, k), (k, n)))
    out = np.zeros((*batch, m, n), np.float32)
    return out, ck.ops.gemm.bind(a, b.copy(order), out=out, **options)


def test_a_split_and_asynchronous_one_compiles(compiler):  # noqa: F811
    _, call = problem((2,), 32, 32, 128, "F", pipeline="async", split_k=2, block_tile=(32, 32, 32))
    assert compiles(call.launch_for("gfx942").kernel)


@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize(
    ("target", "batch", "order", "split_k"),
    [("gfx942", (), "F", 1), ("gfx942", (3,), "C", 5), ("gfx950", (), "F", 2)],
)
def test_the_emulators_bits_every_time(gpu, pipeline, target, batch, order, split_k):  # noqa: F811
    options = dict(pipeline=pipeline, split_k=split_k, block_tile=(64, 64, 64))
    out, call = problem(batch, 300, 392, 1160, order, **options)
    call.run(ck.Emulator(target))
    expected = out.tobytes()
    backend = ck.Cuda(target)
    for _ in range(REPEATS):
        out[...] = 0
        call.run(backend)
        assert out.tobytes() == expected
