"""What a launch can be given. The expected values are torch's."""

import collections

import pytest

import cktile as ck

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language
Pair = collections.namedtuple("Pair", "source scale")


@triton.jit
def copy(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n), mask=at < n)


@pytest.mark.parametrize(
    "name", ["bool", "int8", "uint16", "int64", "bfloat16", "float64", "float8_e5m2"]
)
def test_dtypes(clean, name):
    values = (torch.arange(300) % 7).to(getattr(torch, name)).cuda()
    out = torch.empty_like(values)
    copy[(2,)](values, out, 300, BLOCK=256)
    assert out.double().tolist() == values.double().tolist()


def test_reinterpreted_tensor(clean):
    bits, out = torch.tensor([0x3C00, 0x4000], dtype=torch.int16), torch.zeros(2)
    copy[(1,)](triton.reinterpret(bits, tl.float16), out, 2, BLOCK=256)
    assert out.tolist() == [1, 2]


@triton.jit
def note_numbers(out, flag, small, large, unsigned, single, double: tl.float64, nothing):
    tl.store(out + 0, flag)
    tl.store(out + 1, small)
    tl.store(out + 2, large)
    tl.store(out + 3, unsigned)
    tl.store(out + 4, single)
    tl.store(out + 5, double)
    tl.store(out + 6, nothing is None)


def test_numbers(clean):
    out, numbers = torch.zeros(7, dtype=torch.float64), [True, -3, -(2**40), 2**63, 0.5, 0.1]
    note_numbers[(1,)](out, *numbers, None)
    assert out.tolist() == [*numbers, 1]


@triton.jit
def weighted(pairs, out):
    at = tl.arange(0, 64)
    first, second = pairs[0], pairs[1]
    total = tl.load(first.source + at) * first.scale + tl.load(second.source + at) * second.scale
    tl.store(out + at, total)


def test_nested_tuples_and_their_names(gpu):
    a, b, out = torch.randn(3, 64, device="cuda")
    weighted[(1,)]((Pair(a, 2.0), Pair(b, 1)), out)  # Triton makes a constant of the 1.
    assert torch.equal(out, 2 * a + b) and not gpu.findings
    weighted[(1,)]((Pair(a, 2.0), Pair(b[:60].clone(), 1)), out)
    assert [finding.buffer for finding in gpu.findings] == ["pairs[1].source"]


@triton.jit
def corner(source, out, rows, columns):
    target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [8, 16])
    target.store([0, 0], source.load([8, 16]) + 1)


def test_tensor_descriptors(clean):
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, out = torch.randn(12, 24, device="cuda"), torch.empty(8, 16, device="cuda")
    corner[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), out, 8, 16)
    assert torch.equal(out, torch.nn.functional.pad(x[8:, 16:], (0, 8, 0, 4)) + 1)


@triton.jit
def follow(tables, out):
    table = tl.load(tables).to(tl.pointer_type(tl.int64))
    row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0) * 64 + tl.arange(0, 64), tl.load(row + tl.arange(0, 64)))


def follow_rows(rows):
    table = torch.tensor([row.data_ptr() for row in rows], device="cuda")
    out = torch.empty(len(rows), 64, device="cuda")
    follow[(len(rows),)](torch.tensor([table.data_ptr()], device="cuda"), out)
    return out


def test_tables_of_pointers(clean):
    rows = [torch.randn(100, device="cuda")[start : start + 64] for start in range(0, 36, 4)]
    assert torch.equal(follow_rows(rows), torch.stack(rows))


def test_a_tensor_behind_a_table_has_its_bounds(gpu):
    follow_rows([torch.ones(63, device="cuda")])
    assert [finding.kind for finding in gpu.findings] == ["out-of-bounds"]


@triton.jit
def peek(address, out):
    tl.store(out, tl.load(address.to(tl.pointer_type(tl.float32))))


def test_an_address_as_a_number(clean):
    x, out = torch.arange(5.0), torch.zeros(1)
    peek[(1,)](x.data_ptr() + 12, out)
    assert out.item() == 3


def test_memory_that_is_no_tensors_is_out_of_reach(gpu):
    array, out = torch.ones(8).numpy().copy(), torch.zeros(1)
    peek[(1,)](array.ctypes.data, out)
    assert out.item() == 0 and [finding.kind for finding in gpu.findings] == ["out-of-bounds"]


def test_views_of_any_shape(clean):
    base, out = torch.arange(64.0), torch.zeros(2)
    for view in (base.expand(3, 64), base.unfold(0, 8, 3), base.as_strided((3, 3, 2), (7, 5, 1))):
        copy[(1,)](view, out.zero_(), 2, BLOCK=256)
        assert out.tolist() == [0, 1]


def test_a_launch_leaves_a_tensor_resizable(clean):
    out = torch.zeros(2)
    copy[(1,)](torch.ones(2), out, 2, BLOCK=256)
    copy[(4,)](torch.ones(999), out.resize_(999), 999, BLOCK=256)
    assert out.sum() == 999


def test_empty_grids_and_tensors(gpu):
    nothing = torch.empty(0, device="cuda")
    copy[(0,)](nothing, nothing, 0, BLOCK=256)
    copy[(1,)](nothing, nothing, 0, BLOCK=256)
    assert gpu.launches == 1 and not gpu.findings


def test_a_tensor_on_another_device_is_refused(gpu):
    with pytest.raises(ck.InputError, match="x is on the device meta"):
        copy[(1,)](torch.empty(2, device="meta"), torch.zeros(2), 2, BLOCK=256)


def test_a_kernel_compiled_ahead(clean):
    x, out = torch.randn(300, device="cuda"), torch.empty(300, device="cuda")
    compiled = copy.warmup(x, out, 300, BLOCK=256, grid=(1,))
    compiled[(2, 1, 1)](x, out, 300, 256)
    assert torch.equal(x, out) and 0 < compiled.n_regs < 32


@pytest.mark.skipif(triton.__version__.startswith("3.5"), reason="its Gluon crashes for AMD")
def test_gluon(clean):
    from tests.cktile.triton.gluon_kernels import transpose

    x, out = torch.randn(32, 32, device="cuda"), torch.empty(32, 32, device="cuda")
    transpose[(1,)](x, out)
    assert torch.equal(out, x.T)
