"""Where a launch puts its arrays, and what else of the host's it lets a kernel reach."""

import numpy as np
import pytest

import cktile as ck
from tests.cktile_emulator.isa.building import build
from tests.support.findings import ints

COLLECT = ck.CompiledEmulator(on_error="collect")


@pytest.fixture
def kernels():
    return ck.load_code_object(build("whole_device"))


def kinds(kernel, *arguments, on=COLLECT, block=64, **options):
    run = kernel.launch(*arguments, block=block, on=on, **options)
    return [(finding.kind, finding.severity) for finding in run.findings]


def addresses(*arrays):
    return np.int64([array.ctypes.data for array in arrays])


def test_a_host_address_in_an_array_reaches_what_the_launch_was_given(kernels):
    target, stranger, launch = ints(64), ints(64), kernels["set_remembered"]
    assert not kinds(launch, addresses(target), 5, arrays=[target])
    assert kinds(launch, addresses(stranger), 5, arrays=[target]) == [("out-of-bounds", "error")]
    assert (target == 5).all() and not stranger.any()


@ck.kernel(block_size=64)
def follow(table: ck.Tensor, first: ck.Tensor, second: ck.Tensor):
    ck.Pointer(ck.int32, table[ck.get_block_id()])[ck.get_thread_id()] = ck.get_block_id() + 1


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
def test_a_python_kernel_may_follow_a_table_of_host_addresses(backend):
    a, b = ints(64), ints(64)
    assert not follow.launch(addresses(b, a), a, b, grid=2, on=backend()).findings
    assert (a == 2).all() and (b == 1).all()


def test_a_host_address_reaches_only_the_elements_of_views(kernels):
    base, launch = ints(64), kernels["set_remembered"]
    assert kinds(launch, addresses(base), 1, arrays=[base[::4], base[1::4]])
    assert base.tolist() == [1, 1, 0, 0] * 16
    assert not kinds(launch, addresses(base), 2, arrays=[base[::2], base[1::2]])


def test_a_launch_may_have_thousands_of_arrays(kernels):
    many = [ints(64) for _ in range(3000)]
    table = np.empty(1, object)
    table[0] = many[-1]
    assert not kinds(kernels["set_remembered"], table, 3, arrays=many)
    assert not kinds(kernels["set_remembered"], addresses(many[2000]), 4, arrays=many)
    assert [(n, array[0]) for n, array in enumerate(many) if array.any()] == [(2000, 4), (2999, 3)]


def test_leaving_a_view_but_not_its_allocation_is_done_with_a_warning(kernels):
    whole = ints(70)
    assert kinds(kernels["set"], whole[4:12], 1, arrays=[whole]) == [("out-of-bounds", "warning")]
    assert whole.tolist() == [0] * 4 + [1] * 64 + [0] * 2
    assert ("out-of-bounds", "error") in kinds(kernels["set"], whole[8:12], 2, arrays=[whole])


def test_foreign_code_may_leave_the_ends_of_an_array_but_not_holes(kernels):
    whole = ints(100)
    assert not kinds(kernels["set"], whole[9:].ctypes.data, 1, arrays=[whole])
    assert not kinds(kernels["set"], ints((10, 10)), 1)
    assert kinds(kernels["set_every"], ints(128), 2) == [("unwritten-output", "warning")]


def test_straddling_shows_a_lost_carry(kernels):
    pool, out = np.arange(4096, dtype=np.int32), ints(64)
    assert not kinds(kernels["gather_without_carry"], pool, out)
    straddle = ck.CompiledEmulator(on_error="collect", placement="straddle")
    assert kinds(kernels["gather_without_carry"], pool, out, on=straddle)
    assert not kinds(kernels["copy"], out, pool, on=straddle) and (out == pool[:64]).all()


@ck.kernel(block_size=1)
def ends_of(x: ck.Tensor, out: ck.Tensor):
    out[0], out[1] = x.data.address, (x.data + (x.lengths[0] - 1)).address


@pytest.mark.parametrize("backend", [ck.Emulator, ck.CompiledEmulator])
@pytest.mark.parametrize("size", [32, 100, 512, 70_000])
def test_every_array_straddles_a_line(backend, size):
    out = np.zeros(2, np.int64)
    ends_of.launch(np.zeros(size, np.uint8), out, on=backend(placement="straddle"))
    assert out[0] >> 32 != out[1] >> 32 and out[0] % (256 if size >= 512 else 16) == 0


@ck.kernel(block_size=128)
def racy_overrun(out: ck.Tensor):
    t, lds = ck.get_thread_id(), ck.shared(ck.int32, 128)
    lds[t] = t
    out.data[ck.get_block_id() * 128 + t] = lds[127 - t]


def test_ignored_kinds_neither_show_nor_stop_the_launch():
    racy_overrun.launch(out := ints(256), grid=2, on=ck.Emulator(ignore=["lds-race"]))
    assert out[128:].any()
    with pytest.raises(ck.CheckError) as raised:
        racy_overrun.launch(ints(255), grid=2, on=ck.Emulator(ignore="lds-race"))
    assert [finding.kind for finding in raised.value.findings] == ["out-of-bounds"]
