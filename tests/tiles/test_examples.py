import importlib

import pytest


@pytest.mark.parametrize("name", ["gemm", "row_softmax", "fp8_gemm", "split_k_gemm"])
def test_example_agrees_with_numpy_and_is_clean(name):
    example = importlib.import_module(f"examples.{name}")
    example.main()
    for call in example.calls():
        for target in ("gfx90a", "gfx942", "gfx950"):
            assert not call.run(f"emulator:{target}").findings
