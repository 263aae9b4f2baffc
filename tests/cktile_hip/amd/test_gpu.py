"""Tests that need an AMD GPU. Without one they are skipped."""

import pytest

import cktile as ck
from tests.support.device_scenarios import SCENARIOS, axpy


@pytest.fixture(scope="module")
def gpu():
    backend = ck.Hip()
    try:
        assert backend.target
    except ck.BackendError as error:
        pytest.skip(f"needs an AMD GPU: {error}")
    return backend


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(gpu, scenario):
    scenario(gpu)


def test_torch_tensors_on_the_device(gpu):
    torch = pytest.importorskip("torch")
    if not torch.version.hip:
        pytest.skip("needs an AMD GPU and the ROCm build of torch")
    x = torch.arange(300.0, device="cuda").reshape(100, 3).T
    y = torch.ones(3, 100, device="cuda")
    axpy.launch(x, y, 2.0, grid=3, on=gpu)
    assert torch.equal(y, 2 * x + 1)
