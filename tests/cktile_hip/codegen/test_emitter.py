import numpy as np
import pytest

import cktile as ck
from cktile_common.code_object import read_code_object
from cktile_common.ir.ops import OPS
from cktile_hip.amd.compilers import compile_hip
from cktile_hip.codegen.statements import WRITERS


def test_every_op_has_a_way_to_be_written():
    by_rule = {name for name, spec in OPS.items() if spec.elementwise or spec.effect == "control"}
    assert set(WRITERS) == set(OPS) - by_rule


def _named(name, buffer="lds"):
    def function(x: ck.Tensor):
        lds = ck.shared(ck.int32, 64, name=buffer)
        lds[ck.get_thread_id()] = 7
        x[ck.get_thread_id()] = lds[ck.get_thread_id() ^ 1]

    function.__name__ = function.__qualname__ = name
    return ck.kernel(block_size=64)(function).bind(np.zeros(64, np.int32))


@pytest.mark.parametrize(
    "name", ["int", "main", "add", "memcpy", "v0", "exec", "true", "null", "y", "_Z1fv", "CK_FN"]
)
def test_a_kernel_keeps_a_name_that_means_something_else_to_the_compiler(name):
    assert list(read_code_object(_named(name, buffer=name).code_object()).kernels) == [name]


@pytest.mark.parametrize(
    "name", ["矩阵", "<lambda>", '"\n#error injected\n', "*/ ??/", "ends in \\"]
)
def test_any_other_name_stays_text(name):
    assert len(read_code_object(_named(name, buffer=name).code_object()).kernels) == 1


def test_awkward_parameters_files_and_lines(tmp_path):
    path = tmp_path / '核 "a\\b??/'.replace("/", "") / "k.py"
    path.parent.mkdir()
    path.write_text(
        "@ck.kernel(block_size=64)\n"
        "def k(矩阵: ck.Tensor, float: ck.int32, lds: ck.int32, v0: ck.int32):\n"
        "    矩阵[ck.get_thread_id()] = float + \\\n"
        "        lds * v0  # */ ends in a backslash \\\n",
        "utf-8",
    )
    names = {"ck": ck}
    exec(compile(path.read_text("utf-8"), path, "exec"), names)
    call = names["k"].bind(np.zeros(64, np.int32), 1, 2, 3)
    compile_hip(call.hip_source(), "gfx942")
    assert str(path.parent).encode() in call.code_object()


def test_the_source_is_header_free_and_shows_the_python():
    source = _named("k").hip_source("gfx90a")
    assert "#include" not in source and "#line" not in source
    assert "x[ck.get_thread_id()] = lds[ck.get_thread_id() ^ 1]" in source
    assert read_code_object(compile_hip(source, "gfx90a")).kernel("k").max_block_size == 64


def test_an_op_that_the_target_lacks_is_refused_at_its_line():
    @ck.kernel(block_size=64)
    def wide_copy(x: ck.Tensor):
        ck.Buffer(x.data, 256).load_to_lds(ck.shared(ck.fp32, 256), ck.get_thread_id() * 4, 4)

    call = wide_copy.bind(np.zeros(256, np.float32))
    assert call.code_object("gfx950")
    with pytest.raises(ck.KernelError, match="gfx942 has no 16-byte direct-to-LDS") as raised:
        call.hip_source("gfx942")
    assert "load_to_lds" in raised.value.locations[0].text
