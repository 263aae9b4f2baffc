"""The search for the first divergence, on programs that nobody wrote for it."""

import random
from dataclasses import dataclass

import numpy as np

import cktile as ck
from cktile._launch.kernel import Call
from cktile._verify.crosscheck.divergence import traced_ops
from cktile_common.ir.ops import OPS
from cktile_common.oracle.random_programs import random_program
from cktile_common.runtime.arguments import DeviceArray
from tests.cktile.verify.faulty import Faulty
from tests.cktile.verify.test_crosscheck import mix, values
from tests.support.hip_stand_in import with_stand_in


@dataclass(frozen=True, repr=False)
class FaultyAt(Faulty):
    like: object = None

    def _is_target(self, op):
        return (op.name, op.type, op.source) == (self.like.name, self.like.type, self.like.source)


def test_random_programs_with_a_planted_fault():
    named = 0
    for seed in range(16):
        launch, choose = random_program(seed, "gfx942", debugging=False), random.Random(seed)
        floats = [op for op in traced_ops(launch.kernel) if op.result.dtype is ck.fp32]
        if not (candidates := [op for op in floats if OPS[op.name].elementwise]):
            continue
        op, thread = choose.choice(candidates), choose.randrange(launch.kernel.block_size)
        faulty = FaultyAt(checks=False, like=op, thread=thread, step=1 << 22)
        result = ck.crosscheck(Call(lambda _, launch=launch: launch), "emulator", faulty)
        if result.differences:
            at = result.divergence
            assert (at.op, at.locations, 64 * at.wave + at.lane) == (op.name, op.source, thread)
            named += 1
    assert named >= 5


@with_stand_in
def test_device_arrays_are_fetched_and_left_alone(runtime):
    hip, host = ck.Hip(), np.concatenate([values(3, 128), np.zeros((3, 128), np.float32)])
    with hip.driver.current(), hip.driver.allocate(host.nbytes) as address:
        hip.driver.upload(address, host.view(np.uint8).reshape(-1))
        x, out = (
            DeviceArray(address + at, (3, 128), (512, 4), host.dtype, "hip", 0, None)
            for at in (0, host.nbytes // 2)
        )
        call = mix.bind(x, out, grid=3)
        assert ck.crosscheck(call, "emulator", hip).exact
        assert (call.record(hip).inputs["x"] == host[:3]).all()
        faulty = Faulty(op="mul", text="scaled =", thread=70, step=64)
        assert ck.crosscheck(call, faulty, hip).divergence.lane == 6
        after = np.ones(host.nbytes, np.uint8)
        hip.driver.download(after, address)
    assert after.tobytes() == host.tobytes()
