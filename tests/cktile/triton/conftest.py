import pytest

import cktile as ck


@pytest.fixture(scope="module")
def installation():
    with ck.triton.install(on_error="collect", threads=1) as installation:
        yield installation


@pytest.fixture
def gpu(installation):
    """The installation, with the findings of this test alone."""
    installation.clear()
    return installation


@pytest.fixture
def clean(gpu):
    """The test must launch something, and have no finding."""
    yield gpu
    assert gpu.launches and not gpu.findings
