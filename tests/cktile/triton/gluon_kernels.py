from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def transpose(x, out):
    """Through shared memory."""
    layout: gl.constexpr = gl.BlockedLayout([1, 4], [8, 8], [4, 1], [1, 0])
    rows = gl.arange(0, 32, gl.SliceLayout(1, layout))[:, None]
    columns = gl.arange(0, 32, gl.SliceLayout(0, layout))[None, :]
    shared = gl.allocate_shared_memory(
        gl.float32, [32, 32], gl.SwizzledSharedLayout(1, 1, 1, [1, 0])
    )
    shared.store(gl.load(x + rows * 32 + columns))
    gl.store(out + rows * 32 + columns, shared.permute((1, 0)).load(layout))
