import pytest

from cktile_common.hardware.targets import TARGETS

COMPILABLE = [target for target in TARGETS.values() if target.compilable]
each_target = pytest.mark.parametrize("target", COMPILABLE, ids=str)
