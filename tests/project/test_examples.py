import importlib

import pytest

import cktile as ck


@pytest.mark.parametrize(
    "name", ["gemm", "row_softmax", "fp8_gemm", "split_k_gemm", "layer_norm", "alibi_attention"]
)
def test_example_agrees_with_numpy_and_is_clean(name):
    example = importlib.import_module(f"examples.{name}")
    example.main()
    for call in example.calls():
        for target in ("gfx90a", "gfx942", "gfx950"):
            assert not call.run(f"emulator:{target}").findings


def test_the_hand_written_gemm_refuses_a_k_that_breaks_its_vector_promise():
    call = importlib.import_module("examples.gemm").problem(4, 4, 13)[-1]
    with pytest.raises(ck.KernelError, match=r"vector_length=8.*dimension 1.*13.*vector_length=1"):
        call.run()
