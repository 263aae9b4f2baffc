import os

import pytest


@pytest.fixture(params=os.environ.get("CKTILE_ISA_TARGETS", "gfx942").split(","))
def isa_target(request):
    """For the long tests. CKTILE_ISA_TARGETS=gfx90a,gfx942,gfx950 runs them for every target."""
    return request.param
